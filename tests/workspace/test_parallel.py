"""Worktrees, rewinds, checks and the sandbox together, as real commands."""

from pathlib import Path

import pytest

from craze.workspace.worktrees.record import worktree_of
from tests.delegation.delegator import Delegator
from tests.support.model_server import KEY, Call, ModelServer, Reply
from tests.support.repository import contents, git, write
from tests.workspace.parallel import work_in_parallel


@pytest.mark.long
def test_three_agents_at_once(world, bubblewrap):
    user = Delegator(world)
    user.short = work_in_parallel(world, ["fake"] * 3, "sh")["short"]
    user.send("go on")
    assert all(word in user.prompts[-1] for word in ("rewound", "shared.txt", "go on"))


def test_an_ended_session_is_rewound_and_counts_its_turns_on_when_loaded(user):
    world, before = user.world, contents(user.world.workspace)
    user.new("sh echo changed > a.txt")
    assert user.json("wait", user.short)["files"] == ["a.txt"]
    user.stop()
    write(world.workspace, {"a.txt": "by hand\n"})
    refused = world.run("craze", "rewind", user.short, "--turn", "1")
    assert (refused.returncode, "a.txt" in refused.stderr) == (1, True)
    assert world.run("craze", "rewind", user.short, "--turn", "1", "--force").returncode == 0
    assert contents(world.workspace) == before
    result = user.send("sh rm b.txt")
    assert (result["turn"], result["checkpoint"], result["files"]) == ("turn-1", 2, ["b.txt"])
    assert "a.txt" in user.prompts[-1]


def test_checkpoints_can_be_turned_off_and_a_failed_setup_leaves_nothing(user):
    world = user.world
    user.configure(settings="checkpoints = false\n[worktree]\nsetup = 'echo no $NPM_TOKEN; exit 4'")
    assert "checkpoint" not in user.new("sh touch made")
    assert not (world.craze_home / "checkpoints").exists()
    world.env["NPM_TOKEN"] = "npm_0123456789"
    done = world.run("craze", "new", "--wait", "--worktree", "--", "task")
    assert (done.returncode, done.stderr, git(world.workspace, "branch")) == (
        1,
        "craze new: the worktree's setup command failed with exit status 4: "
        "no [craze:redacted-credential]\n",
        "* main",
    )


@pytest.mark.long
def test_natives_tools_work_inside_the_sandbox_and_a_load_keeps_it(user, bubblewrap):
    world, outside = user.world, user.world.home / "outside"
    write(world.home, {"outside": "mine", ".ssh/key": "secret", ".craze/private": "secret"})
    links = "ln -s ~/outside out; ln -s ~/.ssh/key key"
    calls = [
        Call("bash", {"command": f"{links}; cat ~/.craze/native/providers.toml; env; craze ps"}),
        Call("write", {"filePath": "new/file", "content": "made"}),
        Call("edit", {"filePath": "a.txt", "oldString": "one", "newString": "uno"}),
        Call("read", {"filePath": "a.txt"}),
        Call("write", {"filePath": "out", "content": "theirs"}),
        Call("write", {"filePath": "~/planted", "content": "theirs"}),
        Call("read", {"filePath": "key"}),
        Call("grep", {"pattern": "secre[t]", "path": "~"}),
    ]
    with ModelServer() as server:
        world.env |= server.configure(world.craze_home)
        server.script(*(Reply(calls=[call]) for call in calls), Reply("Done."))
        server.script(Reply(calls=[Call("bash", {"command": "echo x > out"})]), Reply("Done."))
        result = user.new("--provider", "native", "--worktree", "--sandbox", "Work.")
        user.stop()
        user.send("Again.")
    shell, _, _, read, _, _, key, found, _ = server.requests[-1].texts("result")
    assert "craze's sessions and keys are out of reach" in shell
    assert f"CRAZE_SESSION_ID={result['session']}" in shell
    assert "uno" in read
    assert not any(word in shell + key + found for word in ("secret", KEY, "api_key"))
    assert (Path(worktree_of(result["session"]).path) / "new/file").read_text() == "made"
    assert (outside.read_text(), (world.home / "planted").exists()) == ("mine", False)
