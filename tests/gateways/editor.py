"""An editor for tests of `craze acp`, and the check of what it is sent against ACP's schema."""

import json
from itertools import count

import trio

from tests.agents.acp.schema import validator
from tests.support.waiting import DEADLINE

PARAMS = {
    "session/update": "SessionNotification",
    "session/request_permission": "RequestPermissionRequest",
    "elicitation/create": "CreateElicitationRequest",
    "$/cancel_request": "CancelRequestNotification",
}
RESULTS = {
    "initialize": "InitializeResponse",
    "session/new": "NewSessionResponse",
    "session/load": "LoadSessionResponse",
    "session/list": "ListSessionsResponse",
    "session/prompt": "PromptResponse",
    "session/set_mode": "SetSessionModeResponse",
    "session/set_config_option": "SetSessionConfigOptionResponse",
}


def hold_to_schema(received, methods):
    """`methods` has the method of each request that the editor made, by its id."""
    assert received
    for message in received:
        if "method" in message:
            validator(PARAMS[message["method"]]).validate(message["params"])
        elif "error" in message:
            validator("Error").validate(message["error"])
        else:
            validator(RESULTS[methods[message["id"]]]).validate(message["result"])


class Editor:
    def __init__(self, stream):
        self.stream, self.received, self.methods = stream, [], {}
        self.session_id = ""
        self._ids, self._partial, self._taken = count(1), b"", []

    async def write(self, **message):
        await self.stream.send_all(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def send(self, method, **params):
        self.methods[request_id := next(self._ids)] = method
        await self.write(
            id=request_id, method=method, params={"sessionId": self.session_id} | params
        )
        return request_id

    async def until(self, holds):
        while not (found := holds()):
            data = b""
            with trio.move_on_after(DEADLINE):
                data = await self.stream.receive_some()
            assert data, f"nothing more came after: {self.text()!r} and {self.received[-2:]}"
            *lines, self._partial = (self._partial + data).split(b"\n")
            self.received += map(json.loads, lines)
        return found

    async def reply(self, request_id):
        """The result, or else the error."""
        (message,) = await self.until(
            lambda: [m for m in self.received if "method" not in m and m["id"] == request_id]
        )
        return message.get("result", message.get("error"))

    async def call(self, method, **params):
        return await self.reply(await self.send(method, **params))

    async def new(self, cwd="/work", servers=()):
        result = await self.call("session/new", cwd=str(cwd), mcpServers=servers)
        self.session_id = result["sessionId"]
        return result

    async def load(self, session_id, cwd="/work", servers=()):
        self.session_id = session_id
        return await self.call("session/load", cwd=str(cwd), mcpServers=servers)

    async def prompt(self, text, *blocks):
        return await self.send("session/prompt", prompt=[{"type": "text", "text": text}, *blocks])

    async def turn(self, text, *blocks):
        return await self.reply(await self.prompt(text, *blocks))

    async def cancel(self):
        await self.write(method="session/cancel", params={"sessionId": self.session_id})

    async def next(self, method="session/request_permission"):
        """The first message of this method that has not been taken yet."""
        message, *_ = await self.until(
            lambda: [m for m in self.received if m.get("method") == method and m not in self._taken]
        )
        self._taken.append(message)
        return message

    async def choose(self, request, option_id):
        outcome = {"outcome": "selected", "optionId": option_id}
        await self.write(id=request["id"], result={"outcome": outcome})

    def updates(self, kind):
        sent = (m["params"]["update"] for m in self.received if m.get("method") == "session/update")
        return [update for update in sent if update["sessionUpdate"] == kind]

    def text(self, who="agent"):
        return "".join(each["content"]["text"] for each in self.updates(f"{who}_message_chunk"))

    async def sees(self, text, who="agent"):
        await self.until(lambda: text in self.text(who))
