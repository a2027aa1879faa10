"""The type of a doctor's check, and of what it reports."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, TypeAlias

from protocol.frozen import frozen

Level: TypeAlias = Literal["warning", "error"]


@frozen
class DoctorFinding:
    text: str
    fix: str
    """What the user should do, or what `repair` does, as in `remove it`."""
    level: Level = "warning"
    """`error` if something that the user relies on does not work."""
    repair: Callable[[], Awaitable[object]] | None = None
    """What `--autofix` calls. It must lose nothing, and may raise `Failure` or `OSError`."""


@frozen
class DoctorReport:
    summary: str
    """What was looked at, in a few words."""
    findings: Sequence[DoctorFinding] = ()


DoctorCheck: TypeAlias = Callable[[], Awaitable[DoctorReport]]
"""A check changes nothing. A `Failure` or an `OSError` that it raises becomes a finding."""
