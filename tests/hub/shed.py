"""A client as strict as shed, the phone and desktop app. Where shed hangs up, this fails."""

import itertools
import json
import os
import select
import subprocess

from tests.schemas.checking import Traffic
from tests.support.waiting import DEADLINE

LINE_LIMIT = 16 * 2**20
UNREAD_LIMIT = 1024


class Refused(Exception):
    pass


class Link:
    """One run of `craze bridge --hub`. Every line in either direction must pass the schemas."""

    def __init__(self, world):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            ["craze", "bridge", "--hub"],
            stdin=pipe,
            stdout=pipe,
            bufsize=0,
            env=world.environment(),
        )
        self._ids, self._traffic, self._buffer = itertools.count(1), Traffic("hub"), b""
        self._replies, self.unread = {}, []
        self.hub = self.greeted(self.send_hello(), "hub")
        assert self.hub["capabilities"]["rosterSubscribe"]
        assert self.hub["capabilities"]["connect"]

    def close(self):
        with self.process:
            self.process.kill()

    def send_hello(self):
        return self.send("hello", protocols=[1], client={"kind": "shed", "name": "shed"})

    def greeted(self, request_id, kind):
        welcome = self.result(request_id)
        assert (welcome["protocol"], welcome["codecs"]) == (1, {"event": 1, "snapshot": 1})
        assert welcome["endpoint"]["kind"] == kind
        return welcome

    def send(self, method, **params):
        request = {"jsonrpc": "2.0", "id": str(next(self._ids)), "method": method, "params": params}
        faults = self._traffic.sent(request)
        assert not faults, faults
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        return request["id"]

    def result(self, request_id):
        while request_id not in self._replies:
            self._read()
        if "error" in (reply := self._replies.pop(request_id)):
            raise Refused(reply["error"]["data"]["code"])
        return reply["result"]

    def call(self, method, **params):
        return self.result(self.send(method, **params))

    def notification(self):
        while not self.unread:
            self._read()
        return self.unread.pop(0)

    def _read(self):
        while b"\n" not in self._buffer:
            assert select.select([self.process.stdout], [], [], DEADLINE)[0], "silence"
            data = os.read(self.process.stdout.fileno(), 1 << 20)
            assert data, "the bridge ended"
            self._buffer += data
        line, _, self._buffer = self._buffer.partition(b"\n")
        message = json.loads(line)
        assert len(line) <= LINE_LIMIT
        assert message["jsonrpc"] == "2.0"
        assert sum(key in message for key in ("result", "error", "method")) == 1
        assert ("id" in message) != ("method" in message)
        faults = self._traffic.received(message)
        assert not faults, faults
        _check_values(message)
        if "id" in message:
            self._replies[message["id"]] = message
        else:
            self.unread.append((message["method"], message["params"]))
            assert len(self.unread) <= UNREAD_LIMIT


def _check_values(value):
    """No null, no float (which a schema's `integer` lets by), and no lone surrogate."""
    assert not isinstance(value, float | None)
    if isinstance(value, str):
        value.encode()
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_values(inner)


class Source:
    """The roster of a machine."""

    def __init__(self, link):
        self._link = link
        reply = link.call("sessions.subscribe")
        self._subscription, self.rows = reply["subscription"], {}
        self._take(reply, reply["sessions"], ())

    def wait_for(self, holds):
        while not holds(self.rows):
            method, told = self._link.notification()
            assert (method, told["subscription"]) == ("roster", self._subscription)
            self._take(told, told["upserts"], told["removes"])

    def wait_for_row(self, host_id, **facts):
        self.wait_for(lambda rows: facts.items() <= rows.get(host_id, {}).get("row", {}).items())

    def _take(self, told, upserts, removes):
        assert told["epoch"] == self._link.hub["endpoint"]["hostId"]
        assert all(row["hostId"] and row["sessionId"] for row in upserts)
        self.rows |= {row["hostId"]: row for row in upserts}
        for host_id in removes:
            del self.rows[host_id]


class Lane:
    """One open session. Its command ids carry on from connection to connection."""

    def __init__(self, link, host_id, *, after=None):
        self.link = link
        self._command_ids = after._command_ids if after else itertools.count(1)
        connect, hello = link.send("session.connect", sessionId=host_id), link.send_hello()
        assert link.result(connect) == {}
        assert link.greeted(hello, "host")["endpoint"]["hostId"] == host_id
        (self.row,) = link.call("sessions.list")["sessions"]
        assert self.row["hostId"] == host_id
        self.attached = self.ask("session.attach", **({"cursor": after.cursor} if after else {}))
        self.cursor, self.events, self._synchronized = self.attached["after"].copy(), [], False
        listed = self.ask("asks.list")["asks"]
        self.asks = [self.ask("asks.get", askId=each["id"])["ask"] for each in listed]
        fence = self.ask("session.sync")["seq"]
        while not self._synchronized or self.cursor["seq"] < fence:
            self.next()

    def ask(self, method, **params):
        return self.link.call(method, sessionId=self.row["sessionId"], **params)

    def act(self, method, **params):
        return self.ask(method, commandId=str(next(self._command_ids)), **params)

    def next(self):
        method, told = self.link.notification()
        assert told["subscription"] == self.attached["subscription"]
        if method == "event":
            self.cursor["seq"] += 1
            assert told["seq"] == self.cursor["seq"]
            self.events.append(told["event"])
        elif method == "synchronized":
            assert (told["seq"], self._synchronized) == (self.cursor["seq"], False)
            self._synchronized = True
        return method, told

    def until(self, kind):
        """The next event of that type. It and all before it are used up."""
        while not any(event["type"] == kind for event in self.events):
            self.next()
        place = [event["type"] for event in self.events].index(kind)
        self.passed, self.events = self.events[: place + 1], self.events[place + 1 :]
        return self.passed[-1]

    def finish_turn(self):
        """The rest of the reply, and how the turn ended."""
        text = ""
        while True:
            turn = self.until("turn")["turn"]
            text += "".join(each["text"] for each in self.passed if each["type"] == "text")
            if turn["phase"] == "ended":
                return text, turn["stopReason"]
