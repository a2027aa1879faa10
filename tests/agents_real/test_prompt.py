"""`craze prompt` with real agents."""

import json
import signal

import pytest

pytestmark = pytest.mark.parametrize("name", ["opencode", "claude"])


def lines(done, kind):
    return [line for line in map(json.loads, done.stdout.splitlines()) if line["type"] == kind]


def test_a_command_and_a_follow_up(world, lab, name):
    lab.configure(name)
    words = ("--json", "--follow-up", "SAY: and more", "RUN: echo $((6 * 7))")
    done = world.run("craze", "prompt", *words)
    assert (done.returncode, done.stderr) == (0, "")
    assert [line["stopReason"] for line in lines(done, "done")] == ["end_turn", "end_turn"]
    assert lines(done, "tool")[-1]["status"] == "completed"
    said = "".join(line["text"] for line in lines(done, "text"))
    assert "42" in said
    assert said.endswith("and more")
    assert not world.processes()


def test_decisions_reach_the_agent(world, lab, name):
    lab.configure(name)
    words = ("--permission-decision", "allow-once", "--follow-up", "ASK: touch rejected")
    done = world.run("craze", "prompt", "--json", "--no-force", *words, "ASK: touch allowed")
    assert len(lines(done, "permission")) == 2
    assert (world.workspace / "allowed").exists()
    assert not (world.workspace / "rejected").exists()


def test_ctrl_c_in_mid_stream(world, lab, name):
    lab.configure(name)
    command = world.start("craze", "prompt", "--json", "SLOW: 600")
    command.wait_for('"type":"text"')
    command.signal(signal.SIGINT)
    done = command.finish()
    assert (done.returncode, done.stderr) == (1, "craze prompt: interrupted\n")
    assert lines(done, "done")[0]["stopReason"] == "cancelled"
    assert not world.processes()
