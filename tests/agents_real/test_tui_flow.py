"""The TUI in tmux with real agents: approve a command, lose the terminal, come back, resume."""

import pytest

from tests.tui.flow import outlive_the_terminal


@pytest.mark.parametrize("name", ["opencode", "claude"])
def test_a_session_outlives_its_terminal(world, tmux, lab, name):
    lab.configure(name)
    outlive_the_terminal(
        world,
        tmux,
        ask="ASK: touch x && echo made-$((6*7))",
        output="made-42",
        slow="SLOW: 5",
        finish=lambda: None,
        ending="tick 19",
    )
