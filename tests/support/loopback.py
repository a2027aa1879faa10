"""An HTTP server on a free loopback port, in threads, for sync and Trio tests alike."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler


class Exchange(BaseHTTPRequestHandler):
    """One request, and the ways to answer it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        size = int(self.headers.get("content-length", 0))
        self.body = self.rfile.read(size)
        if len(self.body) == size:
            self.server.serve(self)

    def do_POST(self):
        self.do_GET()

    def do_PATCH(self):
        self.do_GET()

    def do_DELETE(self):
        self.do_GET()

    def log_message(self, *_):
        pass

    def answer(self, status, document, headers=None):
        """JSON, unless `document` is bytes."""
        body = document if isinstance(document, bytes) else json.dumps(document).encode()
        plain = {"content-type": "application/json", "content-length": len(body)}
        self.begin(status, plain | (headers or {}))
        self.wfile.write(body)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def chunk(self, data):
        """One piece of a chunked body. An empty one ends it."""
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))


class Loopback:
    """A context manager. A subclass gives it `serve(exchange)`."""

    def __init__(self):
        self.connections = []
        self.closing = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=64)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._acceptor = threading.Thread(target=self._accept)
        self._threads = []

    def __enter__(self):
        self._acceptor.start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        with socket.create_connection(self._listener.getsockname()):
            self._acceptor.join()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        self._listener.close()

    def _accept(self):
        while not self.closing.is_set():
            connection, peer = self._listener.accept()
            self.connections.append(connection)
            self._threads.append(threading.Thread(target=self._talk, args=(connection, peer)))
            self._threads[-1].start()

    def _talk(self, connection, peer):
        with connection, suppress(OSError):  # The client may hang up, as a cancelled one does.
            Exchange(connection, peer, self)
