"""How the TUI and the browser send a prompt that should not wait."""

from dataclasses import replace

import pytest

from craze.client.prompting import mode_for_now
from protocol.control.session_info import Capabilities
from protocol.transcript.model import SessionModel


@pytest.mark.parametrize(
    ("text", "can_interject", "turn_id", "expected"),
    [
        ("and the docs", True, "t1", "interject"),
        ("", True, "t1", "interject"),
        ("/compact now", True, "t1", "queue"),
        ("and the docs", True, "", "queue"),
        ("and the docs", False, "t1", "send_now"),
    ],
)
def test_the_mode_of_a_prompt_that_should_not_wait(text, can_interject, turn_id, expected):
    model = SessionModel()
    model.turn = replace(model.turn, id=turn_id)
    assert mode_for_now(text, Capabilities(interject=can_interject), model) == expected
