"""The memory that lets a command be sent again without running again."""

import hashlib
from typing import Any, TypeAlias

from protocol.codec import encode
from protocol.control.calls import Command
from protocol.control.errors import Refusal
from protocol.control.session_info import RetryHorizon
from protocol.frozen import frozen

MAX_RUNNING = 64
HORIZON = RetryHorizon()

Key: TypeAlias = tuple[str, int]
"""A client id and a command id."""


@frozen
class CommandReceipt:
    digest: bytes
    outcome: Any
    """The result, or the `Refusal`."""
    finished_at: float


def digest_of(call: Command[Any]) -> bytes:
    return hashlib.sha256(call.METHOD.encode() + encode(call)).digest()


class Receipts:
    def __init__(self) -> None:
        self._running: dict[Key, bytes] = {}
        self._finished: dict[Key, CommandReceipt] = {}  # Oldest first.
        self._highest_evicted: dict[str, int] = {}

    def find(self, key: Key, digest: bytes, now: float) -> CommandReceipt | None:
        """The earlier answer, or None if the command may run. Otherwise raises `Refusal`."""
        self._expire(now)
        receipt = self._finished.get(key)
        if (known := receipt.digest if receipt else self._running.get(key)) not in (None, digest):
            raise Refusal("bad_request", f"command {key[1]} was already sent, with other arguments")
        if receipt:
            return receipt
        if known:
            raise Refusal("in_progress", f"command {key[1]} is still running")
        if key[1] <= self._highest_evicted.get(key[0], 0):
            raise Refusal("unknown_command", f"command {key[1]} is too old to be sent again")
        if len(self._running) >= MAX_RUNNING:
            raise Refusal("busy", f"{MAX_RUNNING} commands are already running")
        return None

    def begin(self, key: Key, digest: bytes) -> None:
        self._running[key] = digest

    def finish(self, key: Key, outcome: object, now: float) -> None:
        digest = self._running.pop(key)
        if not (isinstance(outcome, Refusal) and outcome.nothing_ran):
            self._finished[key] = CommandReceipt(digest, outcome, now)
        self._expire(now)

    def forget(self, client_id: str) -> None:
        """For a client that can no longer resume."""
        self._highest_evicted.pop(client_id, None)

    def _expire(self, now: float) -> None:
        while self._finished:
            key, oldest = next(iter(self._finished.items()))
            if (
                len(self._finished) <= HORIZON.commands
                and now - oldest.finished_at <= HORIZON.age_ms / 1000
            ):
                return
            del self._finished[key]
            self._highest_evicted[key[0]] = max(key[1], self._highest_evicted.get(key[0], 0))
