"""How the sessions of one checkout tell each other which tool calls they are running.

Each turn writes a file of JSON lines in a shared folder, and holds a lock while it runs. The file
is removed once no running turn overlaps it, so the folder stays small.
"""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from craze.system.directories import make_directories
from craze.system.locks import is_held, try_lock
from craze.workspace.checkpoints.authorship import TurnActivity, TurnChanges, whole_turn
from craze.workspace.checkpoints.changes import FileChange
from craze.workspace.checkpoints.store import CheckpointStore
from craze.workspace.checkpoints.tool_calls import CallSpan
from protocol.codec import DecodeError, decode, encode
from protocol.frozen import frozen
from protocol.text import KIB, head


@frozen
class _Opened:
    TAG = ("type", "opened")
    prompt: str = ""
    reports_calls: bool = False


@frozen
class _Called:
    TAG = ("type", "called")
    call: CallSpan


@frozen
class _Closed:
    TAG = ("type", "closed")
    own: tuple[FileChange, ...] = ()
    unsure: tuple[str, ...] = ()


_Line: TypeAlias = _Opened | _Called | _Closed


class ActivityFolder:
    """A checkout's shared folder, as one session reads it. Its files are `SESSION.START.jsonl`."""

    def __init__(self, store: CheckpointStore, root: Path, session_id: str) -> None:
        self.folder = store.activity / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        self.session_id = session_id

    def other_turns(self, since: float) -> list[TurnActivity]:
        """The other sessions' turns that are running, or ended after `since`."""
        found = []
        for path in self._files():
            with suppress(OSError):
                is_recent = _is_open(path) or path.stat().st_mtime >= since
                if is_recent and not path.name.startswith(f"{self.session_id}."):
                    found.append(_read(path))
        return found

    def running_turn(self) -> tuple[TurnActivity, float] | None:
        """This session's running turn and its start time, for a process other than its host."""
        for path in self._files():
            with suppress(OSError):
                if path.name.startswith(f"{self.session_id}.") and _is_open(path):
                    return _read(path), _start_of(path)
        return None

    def remove_finished(self) -> None:
        """Remove the files of finished turns that no running turn overlaps."""
        files = {path: _is_open(path) for path in self._files()}
        starts = [_start_of(path) for path, is_open in files.items() if is_open]
        for path, is_open in files.items():
            with suppress(FileNotFoundError):
                if not is_open and all(path.stat().st_mtime < start for start in starts):
                    path.unlink()
                    path.with_suffix(".lock").unlink()

    def _files(self) -> Iterator[Path]:
        return self.folder.glob("*.*.jsonl")


class ActivityFile:
    """The file that a running turn writes.

    Only the constructor raises `OSError`. Later errors are ignored, so that the turn goes on.
    """

    def __init__(
        self, activity_folder: ActivityFolder, prompt: str, *, reports_calls: bool
    ) -> None:
        self._activity_folder, started = activity_folder, time.time_ns()
        self._opened = _Opened(head(prompt, 4 * KIB), reports_calls)
        self._path = activity_folder.folder / f"{activity_folder.session_id}.{started}.jsonl"
        self.start = started / 1e9
        make_directories(activity_folder.folder)
        self._lock = try_lock(self._path.with_suffix(".lock"))
        self._append(self._opened)

    def add(self, call: CallSpan) -> None:
        self._append(_Called(call))

    def turn_activity(self, calls: Iterable[CallSpan], *, reports_calls: bool) -> TurnActivity:
        return TurnActivity(
            calls if reports_calls else [whole_turn(self.start, None, self._opened.prompt)]
        )

    def close(self, own: Iterable[FileChange] = (), unsure: Iterable[str] = ()) -> None:
        """End the turn, and publish which changes were its own and which may have been."""
        self._append(_Closed((*own,), (*unsure,)))
        self.abandon()

    def abandon(self) -> None:
        """End the turn without publishing its changes, as if its host had died."""
        with suppress(OSError):
            if self._lock:
                self._lock.release()
            self._activity_folder.remove_finished()

    def _append(self, line: _Line) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        with suppress(OSError), os.fdopen(os.open(self._path, flags, 0o600), "ab") as file:
            file.write(encode(line) + b"\n")


def remove_activity(store: CheckpointStore, session_id: str) -> None:
    for path in store.activity.glob(f"*/{session_id}.*"):
        path.unlink(missing_ok=True)


def _is_open(path: Path) -> bool:
    return is_held(path.with_suffix(".lock"))


def _start_of(path: Path) -> float:
    digits = path.stem.rpartition(".")[2]
    return int(digits) / 1e9 if digits.isdecimal() else 0


def _read(path: Path) -> TurnActivity:
    end = None if _is_open(path) else path.stat().st_mtime
    opened, outcome = _Opened(), None
    calls: dict[int, CallSpan] = {}
    for text in path.read_bytes().splitlines():
        with suppress(DecodeError):  # The last line may be half written.
            match decode(_Line, text):
                case _Opened() as opened:
                    pass
                case _Called(call):
                    calls[call.number] = replace(call, end=call.end or end)
                case _Closed(own, unsure):
                    outcome = TurnChanges({each.path: each.new for each in own}, frozenset(unsure))
    if not (calls or opened.reports_calls):
        return TurnActivity([whole_turn(_start_of(path), end, opened.prompt)], outcome)
    return TurnActivity(calls.values(), outcome)
