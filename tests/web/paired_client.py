"""`craze web` and a paired device, which speaks the page's side of the WebSocket."""

import html
import json
import re
import socket
import time
from contextlib import ExitStack

from wsproto import ConnectionType, WSConnection, events

from tests.support.waiting import DEADLINE, wait_until
from tests.web.server import LINK


class Web:
    """The server starts when a page needs it, always on the port where the device was paired."""

    def __init__(self, world):
        self._world, self.server, self._token = world, None, ""
        self._sockets = ExitStack()
        # This socket never listens. It keeps the port from others while the server is down.
        reservation = self._sockets.enter_context(socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        self._port = reservation.getsockname()[1]

    def open(self, session):
        if not self.server or self.server.process.poll() is not None:
            self.server = self._world.start("craze", "web", "--port", self._port)
            self.server.wait_for("#pair=")
        code = wait_until(lambda: LINK.search(self.server.stdout), "the whole link")[2]
        link = socket.create_connection(("127.0.0.1", self._port), DEADLINE)
        self._sockets.enter_context(link)
        page = Page(link, {"token": self._token} if self._token else {"code": code}, session)
        self._token = self._token or page.latest["paired"]["token"]
        return page

    def close(self):
        self._sockets.close()


class Page:
    """One connection, which shows one session."""

    def __init__(self, link, greeting, session):
        self.url, self.latest, self.parts = f"/s/{session}", {}, {}
        self._socket, (_, port) = link, link.getpeername()
        self._protocol, self._text = WSConnection(ConnectionType.CLIENT), ""
        origin = [("origin", f"http://127.0.0.1:{port}")]
        self._send(events.Request(f"127.0.0.1:{port}", "/ws", extra_headers=origin))
        self.read_until(lambda: "accepted" in self.latest, "the handshake")
        self.send(greeting)
        self.read_until(lambda: "pong" in self.latest, "the server's id")
        self.send({"type": "show", "visit": 1, "url": self.url})
        self.read_until(lambda: "main/bookmark" in self.parts, "the session's screen")

    @property
    def transcript(self):
        return "".join(text for name, text in self.parts.items() if name.startswith("main/"))

    def prompt_action(self, text):
        bookmark = html.unescape(re.search(r'value="(.*?)"', self.parts["main/bookmark"])[1])
        return {
            "type": "act",
            "id": text,
            "pane": "main",
            "url": self.url,
            "name": "prompt",
            "fields": [["text", text], ["bookmark", bookmark]],
            "server": self.latest["pong"]["server"],
        }

    def answer_to(self, action):
        self.send(action)
        self.read_until(lambda: "acted" in self.latest, "the action's answer")
        return self.latest.pop("acted")

    def send(self, message):
        self._send(events.TextMessage(json.dumps(message)))

    def read_until(self, condition, what):
        give_up = time.monotonic() + DEADLINE
        while not condition():
            data = self._socket.recv(1 << 16)
            assert data, f"the server hung up before {what}: {self.latest.get('closed')}"
            assert time.monotonic() < give_up, f"waited {DEADLINE} s for {what}"
            self._protocol.receive_data(data)
            for event in self._protocol.events():
                self._on_event(event)

    def _on_event(self, event):
        match event:
            case events.AcceptConnection():
                self.latest["accepted"] = event
            case events.CloseConnection():
                self.latest["closed"] = event
            case events.TextMessage(text, message_finished=False):
                self._text += text
            case events.TextMessage(text):
                message, self._text = json.loads(self._text + text), ""
                self.latest[message["type"]] = message
                self.parts |= {name: part[1] for name, part in message.get("parts", {}).items()}

    def _send(self, event):
        self._socket.sendall(self._protocol.send(event))

    def close(self):
        self._socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
