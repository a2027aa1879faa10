"""A relay in front of the forge, which can kill the runner at an exact request."""

import re
import signal
import threading

import httpx2

from tests.support.loopback import Loopback

_OF_ONE_HOP = ("host", "connection", "content-length", "transfer-encoding", "date", "server")


class Tripwire(Loopback):
    def __init__(self, target):
        super().__init__()
        self._target, self._armed = target, None
        self._http = httpx2.Client(trust_env=False, timeout=60)
        self._pattern, self._barrier = None, None

    def __exit__(self, *_):
        super().__exit__()
        self._http.close()

    def kill_at(self, pattern, when, victim):
        """`before` the forge hears the request, or `after` it has acted and before it is heard."""
        self._armed = pattern, when, victim

    def hold_for_two(self, pattern):
        """The first such request waits for the second, so that they reach the forge together."""
        self._pattern, self._barrier = pattern, threading.Barrier(2, timeout=60)

    def serve(self, exchange):
        line = f"{exchange.command} {exchange.path}"
        is_real = "authorization" in exchange.headers
        if self._pattern and is_real and re.search(self._pattern, line):
            self._barrier.wait()
            self._pattern = None
        if is_real and self._trips(line, "before"):
            return exchange.answer(502, b"")  # git outlives the runner, and retries a hang-up.
        headers = {k: v for k, v in exchange.headers.items() if k.lower() not in _OF_ONE_HOP}
        url = self._target + exchange.path
        with self._http.stream(
            exchange.command, url, headers=headers, content=exchange.body
        ) as reply:
            body = b"".join(reply.iter_raw())
        if is_real and self._trips(line, "after"):
            return exchange.answer(502, b"")
        kept = {k: v for k, v in reply.headers.items() if k not in _OF_ONE_HOP}
        exchange.answer(reply.status_code, body, kept)

    def _trips(self, line, now):
        pattern, when, victim = self._armed or ("", "never", None)
        if trips := when == now and re.search(pattern, line):
            self._armed = None
            victim().signal(signal.SIGKILL)
        return trips
