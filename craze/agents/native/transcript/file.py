"""A transcript's file: locked while it is open, and only ever appended to."""

import fcntl
import os
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from craze.agents.native.transcript.entries import (
    Entry,
    MessageEntry,
    TranscriptHeader,
    encode_line,
    redacted,
)
from craze.agents.native.transcript.parsing import ParsedTranscript, UnreadableTranscript, parse
from craze.errors import Failure
from craze.llm.api.messages import ChatMessage, ToolResult
from craze.store.paths import display_path, slug
from craze.system.directories import make_directories
from craze.system.files import os_error_text
from craze.system.ids import is_session_id
from craze.system.redaction import NO_KEYS, Redactor

_STAMP = "%Y%m%dT%H%M%SZ"
_FLAGS = os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW
_INTERRUPTED = (
    "This call was interrupted: craze ended before it had the result. The call may have run "
    "wholly, in part or not at all, so check before you repeat it."
)


def transcript_path(native_dir: Path, workspace: Path, session_id: str) -> Path:
    """Find a session's transcript, even if its workspace has moved, or else name a new one."""
    if not is_session_id(session_id):
        raise Failure(f"{session_id[:80]!r} is not the id of a native session")
    sessions, name = native_dir / "sessions", f"{'?' * 16}_{session_id}.jsonl"
    home = sessions / slug(workspace)
    found = next(home.glob(name), None) or next(sessions.glob(f"*/{name}"), None)
    return found or new_transcript_path(native_dir, workspace, session_id)


def new_transcript_path(native_dir: Path, workspace: Path, session_id: str) -> Path:
    name = f"{datetime.now(UTC):{_STAMP}}_{session_id}.jsonl"
    return native_dir / "sessions" / slug(workspace) / name


class TranscriptFile:
    """The first append creates the file, so a session that said nothing leaves none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.torn: Path | None = None
        """The file to which `load` moved an unfinished last line, if there was one."""
        self._descriptor: int | None = None
        self._size = 0
        self._unwritten = b""
        self._last_id: str | None = None

    @property
    def is_begun(self) -> bool:
        return bool(self._size or self._unwritten)

    def beside(self, suffix: str) -> Path:
        """The path of a file that goes with this transcript, such as its plan."""
        return self.path.with_name(self.path.stem + suffix)

    def load(self) -> list[Entry]:
        """Lock and read the file, if there is one. Raises `Failure`.

        An unfinished last line is set aside, and calls that a killed host left open get a result.
        """
        try:
            parsed = self._read(self._lock(_FLAGS))
        except FileNotFoundError:
            return []
        except BlockingIOError:
            raise self._failure("is open in another craze process") from None
        except UnreadableTranscript as error:
            raise self._failure(str(error)) from None
        except OSError as error:
            raise self._failure(f"cannot be opened: {os_error_text(error)}") from None
        self._size, self._last_id = parsed.whole, parsed.entries[-1].id if parsed.entries else None
        if not parsed.unanswered:
            return parsed.entries
        results = tuple(ToolResult(each, _INTERRUPTED, True) for each in parsed.unanswered)
        closing = MessageEntry(message=ChatMessage("tool", results), interrupted=True)
        return [*parsed.entries, self.buffer(closing, NO_KEYS)]

    def begin(self, header: TranscriptHeader) -> None:
        """Buffer the header, unless the file has one."""
        if not self.is_begun:
            self._unwritten = encode_line(replace(header, timestamp=_now()))

    def buffer(self, entry: Entry, keys: Redactor) -> Entry:
        """Give an entry its id and time, and hold it for `flush`.

        Only the file's copy is redacted.
        """
        parent, self._last_id = self._last_id, os.urandom(4).hex()
        stamped = replace(entry, id=self._last_id, parent_id=parent, timestamp=_now())
        self._unwritten += encode_line(redacted(stamped, keys))
        return stamped

    def flush(self) -> None:
        """Append what is buffered.

        If that fails the file is unchanged, and the next flush retries.
        """
        try:
            if self._descriptor is None:
                make_directories(self.path.parent)
                self._lock(_FLAGS | os.O_CREAT | os.O_EXCL)
            self._append()
        except OSError as error:
            raise self._failure(f"cannot be written: {os_error_text(error)}") from None

    def close(self) -> None:
        if self._unwritten:
            with suppress(Failure):  # The turn that failed to write has reported this.
                self.flush()
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            # A child between fork and exec shares the lock, so closing is not enough.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def _lock(self, flags: int) -> int:
        self._descriptor = os.open(self.path, flags, 0o600)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return self._descriptor

    def _append(self) -> None:
        assert self._descriptor is not None
        rest = memoryview(self._unwritten)
        try:
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
        except OSError:
            os.ftruncate(self._descriptor, self._size)
            raise
        self._size, self._unwritten = self._size + len(self._unwritten), b""

    def _read(self, descriptor: int) -> ParsedTranscript:
        with open(descriptor, "rb", closefd=False) as file:
            data = file.read()
        parsed = parse(data)
        if parsed.header and parsed.header.parent_session:
            raise UnreadableTranscript("is a sub-agent's, and cannot be resumed")
        if (tail := data[parsed.whole :]).strip():
            self.torn = self._set_aside(tail)
        if tail:
            os.ftruncate(descriptor, parsed.whole)
        return parsed

    def _set_aside(self, tail: bytes) -> Path:
        """Copy `tail` to a new file, and sync it before the caller truncates the original."""
        stem = f".torn-{datetime.now(UTC):{_STAMP}}"
        names = (self.beside(f"{stem}-{n}" if n else stem) for n in count())
        copy = next(name for name in names if not name.exists())
        with open(copy, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(tail)
            file.flush()
            os.fsync(file.fileno())
        folder = os.open(copy.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        return copy

    def _failure(self, fault: str) -> Failure:
        return Failure(f"the transcript {display_path(self.path)} {fault}")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
