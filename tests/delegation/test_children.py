"""Commands run from inside real sessions, by an agent that has dropped craze's variables."""

import itertools
import json
import shlex
import sys

import pytest
import trio

from craze.fleet.host_calls import ask_host
from craze.store.registry import live_hosts
from protocol.control.commands import SetPermissions
from tests.support.waiting import wait_until

AGENT = """#!/bin/sh
queue={jobs}/$CRAZE_SESSION_ID
env -u CRAZE_SESSION_ID -u CRAZE_SPAWNED_BY sh -c '
    mkfifo $0
    while read job < $0; do sh $job > $job.out 2>&1; echo $? > $job.code; done
' $queue > /dev/null 2>&1 &
exec craze-fake-agent
"""
CLIENT = """
import json, socket, sys
with socket.socket(socket.AF_UNIX) as client:
    client.connect(sys.argv[1])
    replies = client.makefile()
    for method, params in json.loads(sys.argv[2]):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        client.sendall(json.dumps(request).encode() + b"\\n")
        reply = replies.readline()
print(reply)
"""
HELLO = ("hello", {"protocols": [1], "client": {"kind": "test"}})


class Sessions:
    def __init__(self, world):
        self.world, self._jobs, self._numbers = world, world.root / "jobs", itertools.count()
        self._jobs.mkdir()
        agent = world.program("shell-agent", AGENT.format(jobs=self._jobs))
        world.config(f'provider = "shell"\n[agents.shell]\ncommand = ["{agent}"]\nasks = true\n')

    def craze(self, *words, inside=None, code=0):
        """What the command printed, run by a person or by the agent of the session `inside`."""
        if inside:
            return self.run_inside(inside, ["craze", *words], code)
        done = self.world.run("craze", *words)
        assert done.returncode == code, done.stderr
        return done.stdout

    def start(self, *words, inside=None, code=0):
        printed = self.craze("new", "--wait", "--json", *words, inside=inside, code=code)
        return json.loads(printed)["session"]

    def run_inside(self, session, command, code=0):
        job = self._jobs / f"job{next(self._numbers)}"
        job.write_text(shlex.join(map(str, command)))
        wait_until((self._jobs / session).exists, "the agent's queue")
        (self._jobs / session).write_text(f"{job}\n")
        ended = job.with_suffix(".code")
        status = wait_until(lambda: ended.exists() and ended.read_text(), "the command's end")
        printed = job.with_suffix(".out").read_text()
        assert int(status) == code, printed
        return printed

    def ask_hub(self, session, *calls):
        (hub,) = self.world.runtime_dir.glob("*/hub.sock")
        command = [sys.executable, "-c", CLIENT, hub, json.dumps([HELLO, *calls])]
        return json.loads(self.run_inside(session, command))

    def open_ask(self, session):
        return json.loads(self.craze("asks", session, "--json"))["asks"][0]["id"]


@pytest.fixture
def sessions(world):
    return Sessions(world)


def test_a_limited_session_has_no_freer_one_act_for_it(sessions):
    craze, held = sessions.craze, "is held to --no-force"
    free, parent = sessions.start("hi"), sessions.start("hi")
    craze("update", parent, "--permissions", "prompt")  # Its rights as they are now count.

    child = sessions.start("--force", "run permission", inside=parent, code=4)
    ask = sessions.open_ask(child)
    assert held in craze("answer", child, ask, "--allow", inside=parent, code=1)
    craze("answer", child, ask, "--reject", inside=parent)
    assert held in craze("update", parent, "--permissions", "bypass", inside=parent, code=1)
    assert held in craze("send", free, "rm it", inside=parent, code=1)
    assert held in craze("msg", "send", free, "rm it", inside=parent)
    assert held in craze("ps", "--machine", "elsewhere.invalid", inside=parent, code=1)
    assert held in craze("purge", free, inside=parent, code=1)
    assert held in craze("runner", "start", inside=parent, code=1)
    assert "rejected" in craze("prompt", "--force", "run permission", inside=parent)
    assert held in craze("prompt", "--permission-decision=allow-once", "x", inside=parent, code=1)
    assert held in sessions.run_inside(parent, ["env", "HOME=/", "craze", "new", "--wait", "x"], 1)

    craze("ps")
    create = {"cwd": str(sessions.world.workspace), "permissionMode": "bypass"}
    created = sessions.ask_hub(parent, ("session.create", create | {"spec": {"parent": free}}))
    info = json.loads(craze("info", "--json", created["result"]["session"]["sessionId"]))
    assert (info["parent"], info["permissions"]) == (parent, "prompt")
    prompt = {"sessionId": free, "commandId": "1", "mode": "queue", "text": "rm it"}
    connect = ("session.connect", {"sessionId": free})
    reply = sessions.ask_hub(parent, connect, HELLO, ("session.prompt", prompt))
    assert reply["error"]["data"]["code"] == "forbidden"

    craze("stop", free)
    assert held in craze("send", free, "rm it", inside=parent, code=1)
    assert held in craze("new", "--load", free, inside=parent, code=1)
    assert held in craze("rewind", free, "--turn", "1", inside=parent, code=1)
    assert "rm it" not in craze("logs", free)


@pytest.mark.long
def test_a_free_session_answers_its_descendants_and_nobody_else(sessions):
    craze = sessions.craze
    parent, stranger = sessions.start("hi"), sessions.start("--no-force", "run permission", code=4)
    child = sessions.start("--no-force", "run permission", inside=parent, code=4)
    ask = sessions.open_ask(stranger)
    for caller in parent, child:
        said = craze("answer", stranger, ask, "--allow", inside=caller, code=1)
        assert "only its descendants' asks" in said
    assert "own descendants" in craze("update", stranger, "--parent", parent, inside=parent, code=1)
    assert "only a person" in craze("trust", inside=parent, code=1)
    craze("answer", child, sessions.open_ask(child), "--allow", inside=parent)


@pytest.mark.long
def test_tightening_a_session_tightens_its_descendants_and_loosening_does_not(sessions):
    def permissions():
        found = (sessions.craze("info", "--json", each) for each in (child, saved, grandchild))
        return {json.loads(each)["permissions"] for each in found}

    parent = sessions.start("hi")
    child, saved = (sessions.start("hi", inside=parent) for _ in range(2))
    grandchild = sessions.start("hi", inside=child)
    sessions.craze("stop", saved)
    sessions.craze("prompt", "hi", inside=parent)
    sessions.craze("update", parent, "--permissions", "standard")
    assert permissions() == {"standard"}

    (host,) = (each for each in live_hosts() if each.craze_session_id == parent)
    trio.run(ask_host, host, SetPermissions("prompt"))  # As the TUI does.
    wait_until(lambda: permissions() == {"prompt"}, "the host to pass its limits down")
    sessions.craze("update", parent, "--permissions", "bypass")
    assert permissions() == {"prompt"}


@pytest.mark.long
def test_a_child_that_cannot_be_tightened_is_stopped(sessions):
    with (sessions.world.craze_home / "config.toml").open("a") as config:
        config.write('[agents.text]\nprotocol = "text"\ncommand = ["echo", "{prompt}"]\n')
    parent = sessions.start("hi")
    child = sessions.start("--provider=text", "hi", inside=parent)
    done = sessions.world.run("craze", "update", parent, "--permissions", "prompt")
    assert f"session {child[-8:]} is stopped, since it cannot be held to prompt" in done.stderr
    assert [each.craze_session_id for each in live_hosts()] == [parent]
