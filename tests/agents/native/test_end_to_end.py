"""The native agent as a user runs it: real processes, against a strict model service."""

import json
import re
import sys
from itertools import pairwise

import pytest

from tests.support.model_server import APIS, KEY, Call, ModelServer, Refuse, Reply
from tests.support.stored_files import files_with
from tests.support.waiting import wait_until

TEST = f"{sys.executable} -BS test_calc.py"
SUMMARY = "The goal is to make the test pass. " * 20


@pytest.fixture
def server():
    with ModelServer() as started:
        yield started


def calls(name, thinking="", **arguments):
    return Reply(calls=[Call(name, arguments)], thinking=thinking)


def craze(world, *words):
    done = world.run("craze", *words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def only_session(world):
    (row,) = (world.craze_home / "sessions.jsonl").read_text().splitlines()
    return json.loads(row)["crazeId"]


def files_with_the_key(world):
    return [path.name for path in files_with(KEY, world.home)]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.long
def test_it_fixes_a_failing_test_is_stopped_and_resumes(world, server, api):
    world.env |= server.configure(world.craze_home, api)
    world.run("git", "init", "-q")
    (world.workspace / "calc.py").write_text(f"# {KEY}\ndef add(a, b):\n    return a - b\n")
    (world.workspace / "test_calc.py").write_text("import calc\nassert calc.add(2, 3) == 5\n")
    server.script(
        calls("bash", "See it fail.", command=TEST),
        calls("read", "Find the cause.", filePath="calc.py"),
        calls("edit", filePath="calc.py", oldString="a - b", newString="a + b"),
        calls("bash", command=f"{TEST} && cat calc.py && echo passed"),
        Reply("Fixed.", thinking="It passes."),
        Reply("A sign."),
    )
    assert "Fixed." in craze(world, "new", "--wait", "--provider", "native", f"Fix it. {KEY}")
    assert world.run(*TEST.split()).returncode == 0
    craze(world, "stop", session := only_session(world))
    world.wait_for_no_processes("serve")
    assert "A sign." in craze(world, "send", "--wait", session, "What was wrong?")

    *first_run, resumed = server.requests
    assert all(later.extends(earlier) for earlier, later in pairwise(first_run))
    assert resumed.parts[: len(first_run[-1].parts)] == first_run[-1].parts
    failed, _, _, passed = resumed.texts("result")
    assert ("AssertionError" in failed, passed.endswith("passed")) == (True, True)
    assert resumed.texts("thinking") == ["See it fail.", "Find the cause.", "It passes."]
    assert (KEY.encode() in resumed.raw, files_with_the_key(world)) == (False, ["providers.toml"])


def test_a_host_killed_in_its_first_tool_remembers_it_and_does_not_run_it_again(world, server):
    world.env |= server.configure(world.craze_home, "anthropic")
    runs = world.workspace / "runs"
    server.script(
        calls("bash", "First.", command="echo run >> runs; sleep 6001"),
        Reply("Back."),
    )
    waiting = world.start("craze", "new", "--wait", "--provider", "native", "Go.")
    wait_until(lambda: runs.exists() and world.processes("sleep 6001"), "the command to run")
    (host,) = world.processes(" serve ")
    host.kill()
    waiting.finish()
    assert "Back." in craze(world, "send", "--wait", only_session(world), "Well?")
    resumed = server.requests[-1]
    assert (resumed.texts("user"), resumed.texts("thinking")) == (["Go.", "Well?"], ["First."])
    assert "interrupted" in resumed.texts("result")[0]
    assert runs.read_text() == "run\n"
    world.wait_for_no_processes("sleep 6001")


def test_an_unattended_plan_is_the_result_and_is_not_carried_out(world, server):
    world.env |= server.configure(world.craze_home)

    def write_plan(seen):
        path = re.search(r"/\S+\.plan\.md", "\n".join(seen.texts("user")))[0]
        return calls("write", filePath=path, content="# Split core.py")

    server.script(
        write_plan, Reply(calls=[Call("exit_plan_mode"), Call("bash", {"command": "touch a"})])
    )
    result = json.loads(
        craze(world, "new", "--wait", "--plan", "--json", "--provider", "native", "How?")
    )
    assert (result["status"], result["stopReason"]) == ("completed", "end_turn")
    assert ("# Split core.py" in str(result["plan"]), list(world.workspace.iterdir())) == (True, [])


def test_signed_thinking_survives_a_compaction_and_a_400_is_not_retried(world, server):
    world.env |= server.configure(world.craze_home, "anthropic")
    server.script(
        calls("read", "Removed.", filePath="."),
        calls("glob", "Kept.", pattern="*"),
        Reply("Done."),
        Reply(SUMMARY),
        Refuse(400, f"no, {KEY}"),
    )
    follow_ups = ("--follow-up", "/compact", "--follow-up", "More.")
    done = world.run("craze", "prompt", "--provider", "native", *follow_ups, "Go.")
    assert (done.returncode, len(server.requests)) == (1, 5)
    assert server.requests[3].extends(server.requests[2])
    assert server.requests[4].texts("thinking") == ["Kept."]
    assert ("HTTP 400" in done.stderr, KEY in done.stderr) == (True, False)
    assert files_with_the_key(world) == ["providers.toml"]
