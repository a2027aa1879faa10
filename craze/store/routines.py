"""`routines/NAME.json`: a routine, and its latest runs. No routine holds an environment or key."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypeAlias

from craze.errors import Failure, UsageError
from craze.store.paths import craze_dir
from craze.store.private_records import read_private, write_private
from protocol.codec import Open, leftovers, member
from protocol.control.launch import LaunchSpec
from protocol.control.results import Check
from protocol.frozen import frozen
from protocol.times import Time

VERSION = 1
_NAME = re.compile(r"(?=.{1,40}\Z)[a-z0-9]+([_-][a-z0-9]+)*")

RoutineState: TypeAlias = Literal["active", "paused", "proposed"]
RunStatus: TypeAlias = Literal["starting", "started", "skipped", "failed"]


@frozen(kw_only=True)
class RoutineRun:
    """One occurrence. Once it has started, its session's result says how it went."""

    at: Time
    due_at: Time = ""
    """The time that the schedule named. Empty for a run by hand."""
    status: Open[RunStatus] = member("starting", always=True)
    session_id: str = ""
    note: str = ""
    """Why it was skipped or failed, or what became of its pull request."""
    unknown: Mapping[str, object] = leftovers()


@frozen(kw_only=True)
class Routine:
    version: int = member(VERSION, always=True)
    name: str
    state: Open[RoutineState] = member("active", always=True)
    proposed_by: str = ""
    """The session that added it, if a person did not."""
    cron: str
    zone: str = ""
    """Empty for the machine's."""
    directory: str
    spec: LaunchSpec
    prompt: str
    check: Check | None = None
    precheck: str = ""
    opens_pull: bool = False
    settled_until: Time = ""
    """No time up to this one is due any more. It never goes back, though the clock may."""
    runs: tuple[RoutineRun, ...] = ()
    """Oldest first."""
    unknown: Mapping[str, object] = leftovers()


def routines_dir() -> Path:
    return craze_dir() / "routines"


def routine_path(name: str) -> Path:
    """Raises `UsageError`. The name goes into branches' names too."""
    if not _NAME.fullmatch(name):
        raise UsageError(
            "a routine's name is up to 40 lower-case letters and digits, with - or _ between them"
        )
    return routines_dir() / f"{name}.json"


def routine_names() -> list[str]:
    paths = routines_dir().glob("*.json")
    return sorted(path.stem for path in paths if _NAME.fullmatch(path.stem))


def find_routine(name: str) -> Routine | None:
    """Raises `Failure` if its file cannot be used."""
    return read_private(Routine, routine_path(name), VERSION)


def read_routine(name: str) -> Routine:
    if routine := find_routine(name):
        return routine
    raise no_such_routine(name)


def no_such_routine(name: str) -> Failure:
    return Failure(f"there is no routine {name}; craze routine list shows them")


def save_routine(routine: Routine) -> None:
    write_private(routine_path(routine.name), routine)
