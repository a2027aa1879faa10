"""`ledger.jsonl`: the list of a session's snapshots and changes, as JSON lines.

Each turn or rewind has a `Began` line and an `Ended` line. Only the holder of the session's claim
appends.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from craze.errors import Failure
from craze.store.paths import craze_dir, display_path
from craze.system.directories import make_directories
from craze.system.files import os_error_text
from craze.workspace.checkpoints.changes import FileChange, Step, TurnFindings
from protocol.codec import DecodeError, decode, encode, member
from protocol.frozen import frozen
from protocol.times import Time

VERSION = 1


@frozen
class TreeSnapshot:
    """The checkout at one moment, as objects in the store."""

    tree: str
    unrecorded: str
    """The id of a blob that lists the paths which the tree leaves out: ignored and skipped ones."""
    skipped: tuple[str, ...] = ()


@frozen(kw_only=True)
class LogHeader:
    TAG = ("type", "header")
    version: int = member(VERSION, always=True)
    root: str
    store: str
    inside: str = "."
    """The session's directory, relative to the checkout's root."""


@frozen(kw_only=True)
class Began:
    TAG = ("type", "began")
    turn: int
    rewind: bool = False
    prompt: str = ""
    snapshot: TreeSnapshot


@frozen(kw_only=True)
class Ended:
    TAG = ("type", "ended")
    snapshot: TreeSnapshot
    changes: tuple[FileChange, ...] = ()
    unsure: bool = False
    """The step was cut off, so its changes include whatever else changed before this line."""
    told: bool = False
    """The turn's prompt told the agent of the rewinds before it."""
    findings: TurnFindings | None = None
    stacking: int = 1
    head: str = ""
    """The commit that was checked out as a turn ended. A fork from that turn starts there."""
    at: Time = ""
    """When that was, which tells the turn's part of the conversation from the next one's."""


@frozen
class UnknownLine:
    TAG = ("type", "")


LogLine: TypeAlias = LogHeader | Began | Ended | UnknownLine


@dataclass
class CheckpointLog:
    """The log as it has been read, kept up to date by `append`."""

    session_id: str
    header: LogHeader | None = None
    steps: list[Step] = field(default_factory=list)
    open: Began | None = None
    """The step that has begun and not ended."""
    turn_ends: dict[int, Ended] = field(default_factory=dict)
    """The last line of each turn that has ended."""
    unreported_rewinds: list[Step] = field(default_factory=list)
    """The rewinds that the agent has not been told of."""

    @property
    def last_turn(self) -> int:
        return max([self.open.turn if self.open else 0, *(step.turn for step in self.steps)])

    def append(self, line: LogLine) -> None:
        """Write a line and apply it. Raises `OSError`.

        If the last line was only half written, it is first closed with a NUL, which readers skip.
        """
        path = checkpoint_log_path(self.session_id)
        make_directories(path.parent)
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            end = file.seek(0, os.SEEK_END)
            is_torn = end and os.pread(file.fileno(), 1, end - 1) != b"\n"
            file.write((b"\0\n" if is_torn else b"") + encode(line) + b"\n")
        self.apply(line)

    def apply(self, line: LogLine) -> None:
        match line:
            case LogHeader():
                self.header = line
            case Began():
                self.open = line
            case Ended() if self.open:
                step, self.open = step_of(self.open, line), None
                self.steps.append(step)
                if not step.is_rewind:
                    self.turn_ends[step.turn] = line
                if line.told:
                    self.unreported_rewinds = []
                if step.is_rewind and step.changes:
                    self.unreported_rewinds.append(step)


def step_of(began: Began, ended: Ended) -> Step:
    return Step(
        turn=began.turn,
        is_rewind=began.rewind,
        prompt=began.prompt,
        changes=ended.changes,
        skipped=tuple(sorted({*began.snapshot.skipped, *ended.snapshot.skipped})),
        is_unsure=ended.unsure,
        findings=ended.findings,
        unrecorded_before=began.snapshot.unrecorded,
        stacking=ended.stacking,
    )


def checkpoints_dir() -> Path:
    return craze_dir() / "checkpoints"


def session_dir(session_id: str) -> Path:
    return checkpoints_dir() / "sessions" / session_id


def checkpoint_log_path(session_id: str) -> Path:
    return session_dir(session_id) / "ledger.jsonl"


def saved_header(session_id: str) -> LogHeader | None:
    """The log's last header, read without decoding the other lines. None if there is none."""
    with (
        suppress(OSError, DecodeError, IndexError),
        checkpoint_log_path(session_id).open("rb") as file,
    ):
        return decode(
            LogHeader, [line for line in file if line.startswith(b'{"type":"header"')][-1]
        )
    return None


def read_checkpoint_log(session_id: str) -> CheckpointLog:
    """Read a session's log, which is empty if it has no file. Raises `Failure`."""
    log, path = CheckpointLog(session_id), checkpoint_log_path(session_id)
    try:
        for line in path.read_bytes().split(b"\n")[:-1]:
            if line.strip() and not line.endswith(b"\0"):
                log.apply(decode(LogLine, line))
            if log.header and log.header.version > VERSION:
                raise Failure(f"{display_path(path)} was written by a newer craze")
    except FileNotFoundError:
        pass
    except (OSError, DecodeError) as error:
        cause = os_error_text(error) if isinstance(error, OSError) else error
        raise Failure(f"cannot read {display_path(path)}: {cause}") from None
    return log
