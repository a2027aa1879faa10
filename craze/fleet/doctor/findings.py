"""What a check is, and what it hands back."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, TypeAlias

from protocol.frozen import frozen

Level: TypeAlias = Literal["warning", "error"]


@frozen
class DoctorFinding:
    text: str
    fix: str
    """What a person should do; with a `repair`, what that does, as in `remove it`."""
    level: Level = "warning"
    """`error` if something that the user relies on does not work."""
    repair: Callable[[], Awaitable[object]] | None = None
    """Only where it loses nothing. Raises `Failure` or `OSError`."""


@frozen
class CheckReport:
    summary: str
    """What was looked at, in a few words."""
    findings: Sequence[DoctorFinding] = ()


Check: TypeAlias = Callable[[], Awaitable[CheckReport]]
"""It only looks. A `Failure` or an `OSError` that it raises becomes a finding."""
