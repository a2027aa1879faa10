"""A real agent's session in a detached host, driven by craze's commands and its client."""

import json

import trio

from craze.client.find import find_running
from craze.client.session import open_session
from craze.client.transport import socket_dialer
from protocol.control.asks import Answer
from protocol.control.commands import AnswerAsk
from protocol.control.queries import GetAsk, GetSnapshot
from tests.support.waiting import wait_until

PATIENCE = 300  # On a busy machine, a real agent's start alone can take a minute.


class Hosted:
    """Each method that waits for a turn returns its `--json` result."""

    def __init__(self, world, beside=()):
        """`beside` starts each command line that may start the agent."""
        self._world, self._beside = world, beside
        self.id = None

    def new(self, prompt, *flags):
        result = self._json("new", "--wait", *flags, prompt)
        self.id = result.get("session")
        return result

    def send(self, prompt):
        return self._json("send", "--wait", self.id, prompt)

    def wait(self):
        return self._json("wait", self.id)

    def command(self, name, *words):
        done = self._world.run("craze", name, self.id, *words)
        assert done.returncode == 0, done.stderr

    def call(self, call):
        async def over_the_socket():
            async with open_session(socket_dialer(find_running(self.id).socket), "test") as session:
                return await session.call(call)

        return trio.run(over_the_socket)

    def ask_of(self, result):
        assert result["status"] == "needs_input", result
        return self.call(GetAsk(result["ask"]["id"])).ask.body.ask

    def answer(self, ask, answer):
        self.call(AnswerAsk(ask.id, answer))
        return self.wait()

    def decide(self, result, kind):
        """Answer the permission request that `result` is blocked on."""
        ask = self.ask_of(result)
        return self.answer(ask, Answer(option_id=ask.option_of_kind(kind).option_id))

    @property
    def snapshot(self):
        return self.call(GetSnapshot()).snapshot

    @property
    def tools(self):
        return [entry.tool for entry in self.snapshot.main.entries if entry.tool]

    def _json(self, name, *words):
        command = self._world.start(*self._beside, "craze", name, "--json", *words)
        wait_until(lambda: command.process.poll() is not None, f"craze {name}", within=PATIENCE)
        done = command.finish()
        assert done.stdout, done.stderr
        return json.loads(done.stdout)
