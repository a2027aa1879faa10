"""A client that sends exactly what it is told to, and sees every line as plain JSON."""

import itertools
import json

import trio
import trio.testing

COMMANDS = (
    "workspace.rewind",
    "session.prompt",
    "session.cancel",
    "session.disarm",
    "session.recover",
    "session.queue.",
    "session.set",
    "session.subagent.cancel",
    "session.stop",
    "asks.answer",
)
PATIENCE = 3600  # Virtual seconds: a line that never comes fails the test at once.


class LineClient:
    def __init__(self, stream, session_id=""):
        self.stream, self.session_id = stream, session_id
        self.heard = []
        """The notifications that have been read so far."""
        self.welcome = None
        self._replies = {}
        self._buffer = bytearray()
        self._ids, self._command_ids = itertools.count(1), itertools.count(1)

    async def write(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        await self.stream.send_all(line + b"\n")

    async def read(self):
        """The next line, or None at the end of the stream."""
        with trio.fail_after(PATIENCE):
            while (end := self._buffer.find(b"\n")) < 0:
                if not (data := await self.stream.receive_some(1 << 20)):
                    return None
                self._buffer += data
        message = json.loads(self._buffer[:end])
        del self._buffer[: end + 1]
        if "id" in message:
            self._replies[message["id"]] = message
        else:
            self.heard.append(message)
        return message

    async def send(self, method, **params):
        """Write a request, with the ids that it needs, and return its id."""
        if method.startswith(("session.", "asks.", "workspace.")):
            params.setdefault("sessionId", self.session_id)
        if method.startswith(COMMANDS):
            params.setdefault("commandId", str(next(self._command_ids)))
        request_id = str(next(self._ids))
        await self.write({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        return request_id

    async def answer(self, request_id):
        """The result, or for a refusal its reason. The whole error is then `self.error`."""
        while request_id not in self._replies:
            assert await self.read(), "the connection closed with a reply owed"
        reply = self._replies.pop(request_id)
        self.error = reply.get("error")
        return self.error["data"]["reason"] if self.error else reply["result"]

    async def call(self, method, **params):
        return await self.answer(await self.send(method, **params))

    async def hello(self, **params):
        self.welcome = await self.call("hello", protocols=[1], client={"kind": "test"}, **params)
        return self.welcome

    async def prompt(self, text="", mode="queue", **params):
        return await self.call("session.prompt", text=text, mode=mode, **params)

    async def read_rest(self):
        """The lines that come before the host has nothing more to do."""
        rest = []
        await trio.testing.wait_all_tasks_blocked()
        with trio.move_on_after(0.001):
            while message := await self.read():
                rest.append(message)
        return rest

    async def news(self):
        """The notifications since the last call."""
        await self.read_rest()
        news, self.heard = self.heard, []
        return news

    async def events(self):
        return [each["params"]["event"] for each in await self.news() if each["method"] == "event"]

    async def story(self):
        """The news in a few words each, such as `turn started` or `reset session_closed`."""
        return [_told(each["method"], each["params"]) for each in await self.news()]


def _told(method, params):
    if method != "event":
        return f"{method} {params.get('reason', params.get('attached', ''))}".strip()
    event = params["event"]
    detail = {
        "turn": lambda: f"{event['turn']['phase']} {event['turn'].get('text', '')}",
        "queue": lambda: f"{event['queueChange']} {event['queue']['text']}",
        "ask": lambda: f"{event['ask']['outcome']} by {event['ask']['by']}",
        "done": lambda: event["stopReason"],
        "meta": lambda: event["state"].get("reason") or " ".join(event["state"]),
        "subagent": lambda: f"{event['subagentChange']} {event['subagent']['status']}",
        "tool": lambda: event["tool"]["status"],
    }.get(event["type"], lambda: event.get("text", ""))()
    return f"{event['type']} {detail}".strip()
