"""Search, logs and counts over a real agent's session that is loaded again."""

import json

import pytest

from tests.delegation.delegator import Delegator
from tests.support.repository import repository


@pytest.mark.parametrize("name", ["opencode", "claude"])
def test_a_reloaded_session_is_read_and_counted_once(world, lab, name):
    def craze(*words):
        done = world.run("craze", *words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def kinds_with(text):
        return sorted(hit["kind"] for hit in json.loads(craze("search", "--json", text))["results"])

    user = Delegator(world)
    lab.configure(name)
    user.new("RUN: echo made-$((6 * 7))")
    first = json.loads(craze("info", "--json", user.short))
    output = "MADE-42"
    assert kinds_with(output) == ["assistant", "tool"]

    craze("stop", user.short)
    user.send("Say hello.")
    assert kinds_with(output) == ["assistant", "tool"]
    assert craze("logs", user.short).count("user   RUN: echo") == 1
    second = json.loads(craze("info", "--json", user.short))
    assert second["tokens"]["total"] > first["tokens"]["total"]
    if name == "claude":  # Its cost after a load is the whole session's. A sum of runs is 3 times.
        assert second["cost"]["usd"] < 2.9 * first["cost"]["usd"]
    assert "2 journals" in craze("purge", user.short)


@pytest.mark.parametrize("name", ["opencode", "claude", "codex"])
def test_an_agent_goes_on_in_a_renamed_folder(world, lab, name):
    lab.configure(name)
    old = repository(world.workspace / "shop", {"a": "1"})
    started = world.run("craze", "new", "--wait", "--json", "-C", old, "Say hello.")
    new, session = old.rename(world.workspace / "store"), json.loads(started.stdout)["session"]
    done = world.run("craze", "send", "--wait", session, "-C", new, "RUN: touch here")
    assert (done.returncode, (new / "here").exists()) == (0, True), done.stdout + done.stderr
    assert world.run("craze", "logs", session).stdout.count("user   Say hello.") == 1
    assert (
        "Say hello."
        in (world.workspace.parent / f"{name}-model.ndjson")
        .read_text()
        .rpartition("RUN: touch here")[0]
        .splitlines()[-1]
    )
