"""The fake agent's verbs, history, variables and command line."""

import json
import signal
import subprocess
import sys

import pytest

from craze.fake_agent import history, updates
from craze.fake_agent.history import FakeHistory
from tests.support.waiting import wait_until


def test_verbs(fake):
    agent = fake("echo")
    agent.open()
    assert agent.turn("context\nflood 1000") == "".join(f"{n}\n" for n in range(1000))
    assert agent.turn("alternate 4") == "0\n2\n"
    assert agent.text("agent_thought_chunk") == "1\n3\n"
    assert agent.turn("markdown 50").endswith("DONE-MARK\n")
    assert [line.split()[1] for line in agent.turn("tick 2 1").splitlines()] == ["0", "1"]
    assert agent.turn("sleep 0.01") == "slept"
    assert agent.turn("run permission") == "permission: allow-once"
    assert agent.response(agent.prompt("run turnfail"))["code"] == -32000
    for no_verb in ("run the tests", "run echo", "flood -1", "hold on", ""):
        assert agent.turn(no_verb) == f"echo: {no_verb}"


def test_hold_waits_for_a_byte_or_a_cancel(world, fake):
    agent, fifo = fake("echo"), world.fifo()
    agent.open()
    prompt = agent.prompt(f"hold {fifo}")
    agent.cancel()
    assert agent.response(prompt) == {"stopReason": "cancelled"}
    prompt = agent.prompt(f"hold {fifo}")
    world.release(fifo)
    assert agent.response(prompt) == {"stopReason": "end_turn"}
    assert agent.text() == f"echo: hold {fifo}"


def test_a_cancel_ends_a_shell_command_with_its_children(world, fake):
    agent = fake("echo")
    agent.open()
    prompt = agent.prompt("sh sh -c 'sleep 4711; true'; true")
    wait_until(lambda: len(world.processes("sleep 4711")) == 3, "both shells and the sleep")
    agent.cancel()
    assert agent.response(prompt) == {"stopReason": "cancelled"}
    wait_until(lambda: not world.processes("sleep 4711"), "the command to end")


def test_a_second_prompt_cancels_the_first(fake):
    agent = fake("echo")
    agent.open()
    first, second = agent.prompt("run hang"), agent.prompt("hi")
    assert [agent.response(n)["stopReason"] for n in (first, second)] == ["cancelled", "end_turn"]


def test_a_later_process_replays_all_but_floods(fake):
    first, second = fake("echo"), fake("echo")
    first.open()
    for prompt in ("one", "flood 10", "run tool"):
        first.turn(prompt)
    second.open(first.session)
    assert second.text("user_message_chunk") == "oneflood 10run tool"
    assert second.text() == "echo: onetool done"
    second.turn("run tool")
    assert [call["toolCallId"] for call in second.updates("tool_call")] == ["tool-3", "tool-4"]


def test_history_is_bounded(home, monkeypatch):
    monkeypatch.setattr(history, "MAX_SESSIONS", 3)
    for n in range(5):
        kept = FakeHistory(f"../{n}", enabled=True)
        kept.begin()
        for size in [30_000] * 20 + [40_000, 1]:
            kept.keep(updates.message("x" * size))
    files = list((home / ".cache/craze/fake-sessions").iterdir())
    assert len(files) == 3
    assert all(file.stat().st_size <= history.MAX_FILE_BYTES for file in files)
    assert [len(update["content"]["text"]) for update in kept.updates()[-2:]] == [30_000, 1]


@pytest.mark.parametrize(("arguments", "asks"), [((), 1), (("--force",), 0)])
def test_the_demo_asks_unless_forced_and_changes_no_file(world, fake, arguments, asks):
    agent = fake("demo", *arguments, STEP="0ms", SESSION_ID=None)
    assert agent.open()["sessionId"].startswith("demo-")
    agent.turn()
    assert json.dumps(agent.heard).count("request_permission") == asks
    assert list(world.workspace.iterdir()) == []


@pytest.mark.parametrize(("given", "used"), [(None, "fake-session-1"), ("s-{dir}", "s-workspace")])
def test_session_ids(fake, given, used):
    assert fake("echo", SESSION_ID=given).open()["sessionId"] == used


def test_what_it_was_given_is_recorded(fake, tmp_path):
    files = {f"DUMP_{name}": tmp_path / name for name in ("ARGV", "CALLS", "PROMPTS")}
    agent = fake("echo", "acp", STDERR="a line", **files)
    agent.open()
    agent.turn()
    argv, calls, prompts = (path.read_text().splitlines() for path in files.values())
    assert argv == ["-script", "echo", "acp"]
    assert [json.loads(call)["method"] for call in calls] == list(agent.methods.values())
    assert prompts == ['[{"type": "text", "text": "hi"}]']
    assert agent.process.communicate()[1] == b"a line\n" * 2


def test_a_change_of_option_can_be_refused_or_held(world, fake):
    agent = fake("effort", SET_REFUSE="fast", SET_GATE=(gate := world.fifo()), LATE_CATALOG=1)
    agent.open()
    assert agent.call("session/set_config_option", configId="fast", value="true")["code"] == -32602
    change = agent.begin("session/set_config_option", configId="effort", value="high")
    assert agent.updates("available_commands_update") == []
    assert "effort=medium" in agent.turn("run settings")
    assert len(agent.updates("available_commands_update")) == 1
    world.release(gate)
    assert agent.response(change)["configOptions"][0]["currentValue"] == "high"


def test_a_stubborn_agent_outlives_stdin_and_sigterm(fake):
    agent = fake("echo", STUBBORN=1)
    agent.open()
    agent.process.stdin.close()
    agent.process.send_signal(signal.SIGTERM)
    with pytest.raises(subprocess.TimeoutExpired):
        agent.process.wait(0.2)


def test_bad_lines_get_errors_and_the_end_of_input_ends_it(world):
    lines = '{\n\n[]\n{"id":1,"method":"what"}\n{"id":2,"method":"session/prompt"}\n'
    done = world.run(sys.executable, "-P", "-m", "craze.fake_agent", stdin=lines)
    codes = [json.loads(line)["error"]["code"] for line in done.stdout.splitlines()]
    assert (codes, done.returncode) == ([-32700, -32600, -32601, -32602], 0)


@pytest.mark.parametrize(
    ("arguments", "variable", "cause"),
    [
        ((), "SCRIPT", "unknown script 'nonsense'"),
        (("--script=other",), "SCRIPT", "unknown script 'other'"),
        ((), "STEP", "CRAZE_FAKE_STEP"),
        ((), "GATE", "CRAZE_FAKE_GATE"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(world, arguments, variable, cause):
    done = world.run("craze-fake-agent", *arguments, env={f"CRAZE_FAKE_{variable}": "nonsense"})
    [line] = done.stderr.splitlines()
    assert (done.returncode, cause in line) == (2, True)


def test_echo_imports_nothing_heavy(world):
    done = world.run("craze-fake-agent", env={"PYTHONPROFILEIMPORTTIME": 1})
    lines = done.stderr.partition("| site\n")[2].splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "json" in imported
    assert not imported & {"trio", "cattrs", "dataclasses", "typing", "pathlib", "subprocess"}
