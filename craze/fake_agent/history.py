"""A session's earlier updates, kept on disk so that a later process can replay them."""
# Importing pathlib would slow the start.
# ruff: noqa: PTH103, PTH105, PTH108, PTH111, PTH120, PTH123, PTH208

import json
import os
from contextlib import suppress

from craze.fake_agent.wire import Json

MAX_SESSIONS = 200
MAX_FILE_BYTES = 512 * 1024
MAX_UPDATE_BYTES = 32 * 1024


class FakeHistory:
    """A session's saved updates. Old and large ones are dropped, and disk errors are ignored."""

    def __init__(self, session_id: str, *, enabled: bool) -> None:
        self._enabled = enabled
        self._folder = os.path.expanduser("~/.cache/craze/fake-sessions")
        name = "".join(c if c.isascii() and (c.isalnum() or c == "-") else "_" for c in session_id)
        self._path = f"{self._folder}/{name[:200]}.ndjson"
        kinds = [update.get("sessionUpdate") for update in self.updates()]
        self.earlier_turns = kinds.count("user_message_chunk")

    def begin(self) -> None:
        """Forget any earlier session of this id, and make room for one more."""
        self.earlier_turns = 0
        if self._enabled:
            with suppress(OSError):
                os.unlink(self._path)
            with suppress(OSError):
                self._drop_old_sessions()

    def updates(self) -> list[Json]:
        found = []
        for line in self._lines():
            with suppress(ValueError):
                found.append(json.loads(line))
        return found

    def keep(self, update: Json) -> None:
        if self._enabled and len(line := json.dumps(update)) <= MAX_UPDATE_BYTES:
            with suppress(OSError):
                self._append(f"{line}\n".encode())

    def _append(self, line: bytes) -> None:
        # `makedirs` gives the mode only to the last folder, so each gets its own call.
        for folder in (os.path.dirname(self._folder), self._folder):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        with open(self._path, "ab") as file:
            file.write(line)
            full = file.tell() > MAX_FILE_BYTES
        if full:
            self._drop_older_half()

    def _lines(self) -> list[bytes]:
        if self._enabled:
            with suppress(OSError), open(self._path, "rb") as file:
                return file.readlines()
        return []

    def _drop_older_half(self) -> None:
        newer = b"".join(self._lines())[-MAX_FILE_BYTES // 2 :].partition(b"\n")[2]
        with open(f"{self._path}.new", "wb") as file:
            file.write(newer)
        os.replace(f"{self._path}.new", self._path)

    def _drop_old_sessions(self) -> None:
        paths = [f"{self._folder}/{name}" for name in os.listdir(self._folder)]
        if len(paths) >= MAX_SESSIONS:
            for path in sorted(paths, key=os.path.getmtime, reverse=True)[MAX_SESSIONS - 1 :]:
                os.unlink(path)
