"""Handles: strings that name a turn or a queued prompt, and the event to follow it from."""

import base64
import re

from protocol.control.queries import Cursor
from protocol.control.results import ResultQuery, TurnResult
from protocol.frozen import frozen

_HANDLE = re.compile(r"(?P<incarnation>[\w-]{1,128})\.(?P<seq>\d{1,18})\.(?P<target>.+)", re.ASCII)
_TARGET = re.compile(
    r"(?P<turn>turn-\d+)(?:\.row-(?P<turns_row>[\w-]+))?"
    r"|row-(?P<row>[\w-]+)"
    r"|foreign-(?P<foreign>[\w-]*)",
    re.ASCII,
)


@frozen
class Handle:
    incarnation: str
    seq: int
    turn: str = ""
    row: str = ""
    foreign: str | None = None
    """The id, perhaps empty, of a turn that the agent began by itself."""

    @classmethod
    def of(cls, result: TurnResult) -> "Handle":
        if result.foreign:
            return cls(result.incarnation, result.seq, foreign=result.turn)
        return cls(result.incarnation, result.seq, result.turn)

    @property
    def query(self) -> ResultQuery:
        """The query that finds this turn or prompt among a session's stored results."""
        turn = self.turn or self.foreign or ""
        return ResultQuery(incarnation=self.incarnation, turn=turn, row=self.row)

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.incarnation, self.seq)

    @property
    def has_target(self) -> bool:
        """Whether it names a turn or a prompt. If not, it stands for the latest turn."""
        return bool(self.turn or self.row) or self.foreign is not None

    def __str__(self) -> str:
        parts = [self.incarnation, str(self.seq), self.turn, self.row and f"row-{self.row}"]
        if self.foreign is not None:
            parts.append("foreign-" + _encoded(self.foreign))
        return ".".join(filter(None, parts))


def parse_handle(text: str) -> Handle:
    """Read a handle. Raises `ValueError`, which never quotes `text`: that may be a secret."""
    parts = _HANDLE.fullmatch(text.strip())
    if parts is None or not (target := _TARGET.fullmatch(parts["target"])):
        raise ValueError("not a handle")
    foreign = target["foreign"]
    return Handle(
        parts["incarnation"],
        int(parts["seq"]),
        target["turn"] or "",
        target["row"] or target["turns_row"] or "",
        None if foreign is None else _decoded(foreign),
    )


def _encoded(text: str) -> str:
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def _decoded(text: str) -> str:
    return base64.urlsafe_b64decode(text + "=" * (-len(text) % 4)).decode()
