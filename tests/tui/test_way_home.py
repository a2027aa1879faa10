"""Review, land and purge, with the fake agent and the mock of GitHub."""

from tests.forge.github import GitHub
from tests.tui.way_home import bring_five_home


def test_five_sessions_are_reviewed_landed_and_purged(world, tmux, tmp_path):
    with GitHub(tmp_path) as github:
        bring_five_home(world, tmux, github, providers=["demo"] * 5, verb="sh")
