"""The same commands against real hosts. Only those that start or follow one are processes."""

import json
import sys

import pytest

from tests.support.model_server import Call, ModelServer, Reply
from tests.support.waiting import wait_until


@pytest.fixture
def world(world, monkeypatch):
    """Hosts that the test's own process spawns are the world's too."""
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(world.workspace)
    return world


def started(world, *words):
    done = world.run("craze", "new", "--json", *words)
    assert done.returncode == 0, done.stderr
    told = json.loads(done.stdout)["session"]
    return told if isinstance(told, str) else told["sessionId"]


@pytest.mark.long
def test_a_family_of_running_sessions(world, craze):
    task = "sh craze new --provider demo --title Child && craze status two of us now"
    lead = started(world, "--wait", "--provider", "demo", "--label", "Release", task)
    (child,) = craze("ps", "-q", "--children", lead, "--label", "release").split()
    tree = craze("ls").splitlines()
    assert (tree[1].endswith("two of us now"), tree[2][:11]) == (True, f"└─ {child[-8:]}")

    follower = world.start("craze", "logs", "-f", child[-8:])
    fifo = world.fifo()
    assert craze.json("type", child, f"hold {fifo}")["status"] == "started"
    assert craze.json("type", child, "run usage")["status"] == "queued"
    follower.wait_for(f"user   hold {fifo}\n")
    world.release(fifo)
    wait_until(lambda: craze.json("info", child)["tokens"], "the child's count of tokens")
    assert craze.json("update", child, "--title", "Renamed")["name"] == "Renamed"
    listed = craze.json("ps", "--children", lead)["sessions"][0]
    assert not listed["row"].get("attached")
    assert (listed["sessionId"], listed["tokens"]["total"]) == (child, 132)
    assert craze.snippets("run usage", "--state", "active", "--kind", "user") == ["run usage"]

    craze("delete", "--children", lead)
    assert (follower.finish().returncode, follower.stdout) == (0, craze("logs", child))
    assert "is deleted" in world.run("craze", "send", child, "hello").stderr
    craze("restore", child)
    assert world.run("craze", "send", "--wait", child, "run usage").returncode == 0
    assert craze.json("info", child)["tokens"]["total"] == 264
    craze("purge", "--children", lead)
    world.wait_for_no_processes("serve")
    assert (craze("ps", "--all", "-q", "--no-hub"), [*world.home.rglob("journal/*/*")]) == ("", [])


def test_the_native_agent_takes_interjections_and_keeps_count(world, craze):
    fifo = world.fifo()
    with ModelServer() as server:
        world.env |= server.configure(world.craze_home, "anthropic")
        command = f"echo I am $CRAZE_SESSION_ID; craze delete $CRAZE_SESSION_ID; cat {fifo}"
        server.script(Reply(calls=[Call("bash", {"command": command})]), Reply("A"), Reply("B"))
        waiting = world.start("craze", "new", "--wait", "--provider", "native", "Go.")
        wait_until(lambda: world.processes(f"cat {fifo}"), "the tool to start")
        (session,) = craze("ps", "-q", "--no-hub").split()
        assert craze("type", session, "Mind the gap.") == f"interjected in session {session[-8:]}\n"
        world.release(fifo)
        assert waiting.finish().returncode == 0
        one_turn = craze.json("info", session)["tokens"]
        assert "Mind the gap." in server.requests[-1].raw.decode()
        world.run("craze", "stop", session)
        world.wait_for_no_processes("serve")
        assert world.run("craze", "new", "--load", session).returncode == 0
    assert craze.json("info", session)["tokens"]["total"] == one_turn["total"]
    assert "cannot remove itself" in craze.snippets(f"I am {session}")[0]
    assert craze.snippets("mind the gap") == ["Mind the gap."]
    assert craze.json("purge", session)["removed"] == ["2 journals", "1 native transcript"]


def test_a_session_with_no_journal_is_asked(world, craze):
    world.config("journal = false\n")
    session = started(world, "--wait", "--provider", "demo", "run usage")
    assert craze("logs", session).startswith("user   run usage\nagent  echo:")
    assert craze.json("info", session)["cost"] == {"usd": 0.25, "partial": False}


def test_a_plain_ps_imports_only_what_it_uses(world):
    code = "import sys, craze.cli.run_command, craze.cli.commands.ps.command; print(*sys.modules)"
    imported = world.run(sys.executable, "-P", "-c", code).stdout.split()
    assert "craze.cli.commands.ps.command" in imported
    assert not {"sqlite3", "craze.fleet", "craze.workspace"} & set(imported)
