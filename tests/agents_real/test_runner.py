"""A real agent does an assignment, against the mock of GitHub."""

import pytest

from tests.runner.github import GitHub
from tests.runner.office import Office, pushed_in


@pytest.mark.parametrize("name", ["opencode", "claude"])
def test_an_issue_becomes_a_pull_request_and_a_comment_finds_its_context(
    world, lab, tmp_path, name
):
    lab.configure(name)
    with GitHub(tmp_path) as github:
        office = Office(world, github)
        office.connect("--provider", name, "--no-sandbox")  # The lab has namespaces of its own.
        number = office.assign("RUN: echo made-$((6 * 7)) > answer")
        assert office.start("--once").process.wait() == 0, office.runner.stderr
        assert github.read(pushed_in(github.posts(number)[-1]), "answer") == "made-42"

        (session,) = world.craze_home.glob("worktrees/sessions/*.json")
        assert office.craze("stop", session.stem).returncode == 0
        github.comment("member", number, "RECALL:")
        assert office.start("--once").process.wait() == 0, office.runner.stderr
        assert "You are assigned issue" in github.posts(number)[-1]
        assert office.files_with(github.token) == ["profile.json"]
