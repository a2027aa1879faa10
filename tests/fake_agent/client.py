"""The least ACP client that can drive an agent as a real process."""

import json
import subprocess
from itertools import count

ANSWERS = {
    "session/request_permission": {"outcome": {"outcome": "selected", "optionId": "allow-once"}},
    "elicitation/create": {"action": "decline"},
}


class Client:
    """`heard` has every message from the agent, and `methods` the method of each request sent."""

    def __init__(self, world, *command, env=None):
        self._world, self._ids = world, count(100)
        self.heard, self.methods = [], {}
        self.session = None
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=world.environment(env),
            cwd=world.workspace,
        )

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def begin(self, method, **params):
        """Send a request about the open session, and return its id."""
        self.methods[request_id := next(self._ids)] = method
        session = {"sessionId": self.session} if self.session else {}
        self.send(id=request_id, method=method, params=session | params)
        return request_id

    def read_until(self, wanted):
        """Read, answering the agent's requests, up to the first message that is wanted."""
        for line in self.process.stdout:
            if b'"jsonrpc"' not in line:
                continue
            self.heard.append(message := json.loads(line))
            if "id" in message and "method" in message:
                self.send(id=message["id"], result=ANSWERS.get(message["method"], {}))
            if wanted(message):
                return message
        raise EOFError

    def read_past(self, text):
        return self.read_until(lambda message: text in json.dumps(message))

    def response(self, request_id):
        reply = self.read_until(lambda m: m.get("id") == request_id and "method" not in m)
        return reply["result"] if "result" in reply else reply["error"]

    def call(self, method, **params):
        return self.response(self.begin(method, **params))

    def open(self, session=None, method="session/load"):
        self.call("initialize", protocolVersion=1)
        self.session = session
        place = {"cwd": str(self._world.workspace), "mcpServers": []}
        result = self.call(method if session else "session/new", **place)
        self.session = result.get("sessionId", session)
        return result

    def prompt(self, text):
        return self.begin("session/prompt", prompt=[{"type": "text", "text": text}])

    def cancel(self):
        self.send(method="session/cancel", params={"sessionId": self.session})

    def turn(self, text="hi"):
        """Play a turn to its end, and return what the agent said in it."""
        start = len(self.heard)
        self.response(self.prompt(text))
        return self.text(since=start)

    def updates(self, kind, since=0):
        about_us = [m.get("params", {}) for m in self.heard[since:]]
        updates = [
            p["update"] for p in about_us if "update" in p and p["sessionId"] == self.session
        ]
        return [update for update in updates if update["sessionUpdate"] == kind]

    def text(self, kind="agent_message_chunk", since=0):
        return "".join(update["content"]["text"] for update in self.updates(kind, since))

    def close(self):
        with self.process:
            self.process.kill()
