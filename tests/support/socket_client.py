"""A blocking client of a real host's or hub's socket, which costs no process."""

import itertools
import json
import socket

from tests.support.waiting import DEADLINE


class SocketClient:
    def __init__(self, path, *, patience=DEADLINE):
        self.socket = socket.socket(socket.AF_UNIX)
        self._lines = self.socket.makefile("rb")
        self._ids = itertools.count(1)
        self.heard = []
        """The notifications that have been read so far."""
        try:
            self.socket.settimeout(patience)
            self.socket.connect(str(path))
            self.call("hello", protocols=[1], client={"kind": "test"})
        except BaseException:
            self.close()
            raise

    def read(self):
        """The next whole line. The end of the stream is a `ConnectionError`."""
        if not (line := self._lines.readline()).endswith(b"\n"):
            raise ConnectionResetError("the connection has closed")
        message = json.loads(line)
        if "id" not in message:
            self.heard.append(message)
        return message

    def exchange(self, line):
        """Send these bytes as a line, and return the next reply."""
        self.socket.sendall(line + b"\n")
        while "id" not in (reply := self.read()):
            pass
        return reply

    def call(self, method, **params):
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        reply = self.exchange(json.dumps(request).encode())
        assert "result" in reply, f"{method} was refused: {reply['error']}"
        return reply["result"]

    def close(self):
        self._lines.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
