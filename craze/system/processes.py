"""Telling a process from a later one that was given the same id."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

SPAWNER_VARIABLE = "CRAZE_SPAWNED_BY"
"""Set on every child group, so that its members can be recognised once its leader has gone."""


class _Status(NamedTuple):
    start: int
    running: bool


def start_time(pid: int) -> int | None:
    """When `pid` started, in a unit that is good for comparing only. None if it does not exist."""
    status = _status(pid)
    return status.start if status else None


def is_running(pid: int) -> bool:
    """Whether `pid` exists and has not exited. A zombie has exited."""
    status = _status(pid)
    return status is not None and status.running


def is_same_process(pid: int, start: int | None) -> bool:
    """Whether the process that had this id and `start_time` is still running."""
    return _status(pid) == (start, True)


def start_token(pid: int) -> str:
    """Like `start_time`, and also distinct across boots and containers. Empty if unknown."""
    start, scope = start_time(pid), pid_scope()
    return f"st1/{scope}/{start}" if scope and start is not None else ""


def pid_scope() -> str:
    """Names the boot and the namespace in which process ids have their meaning."""
    if sys.platform != "linux":
        return "0/0"  # There are no namespaces, and start times are wall-clock times.
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return ""


def spawner_mark() -> str:
    """The value that this process gives to `SPAWNER_VARIABLE`."""
    return f"{os.getpid()}@{start_time(os.getpid())}"


def spawner_of(pid: int) -> str:
    """The mark that `pid` inherited, if it has one that can be read."""
    import psutil

    try:
        return psutil.Process(pid).environ().get(SPAWNER_VARIABLE, "")
    except (psutil.Error, OSError):
        return ""


def signal_group(pgid: int, number: int) -> bool:
    """Signal a process group, and say whether anything was there to receive it."""
    if pgid <= 1:  # To `killpg` these mean our own group, or every process.
        raise ValueError(f"{pgid} is not the id of a child's group")
    try:
        os.killpg(pgid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def group_members(pgid: int) -> list[int]:
    """The running processes of a group."""
    if not signal_group(pgid, 0):
        return []
    return [pid for pid in _all_pids() if _group_of(pid) == pgid and is_running(pid)]


def _group_of(pid: int) -> int | None:
    with suppress(OSError):
        return os.getpgid(pid)
    return None


if sys.platform == "linux":

    def _all_pids() -> list[int]:
        return [int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()]

    def _status(pid: int) -> _Status | None:
        # psutil turns the start into a wall-clock time, which moves when the clock is set.
        try:
            after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            return _Status(int(after_name[19]), after_name[0] not in (b"Z", b"X"))
        except (OSError, IndexError):
            return None

else:

    def _all_pids() -> list[int]:
        import psutil

        return psutil.pids()

    def _status(pid: int) -> _Status | None:
        import psutil

        try:
            process = psutil.Process(pid)
            running = process.status() != psutil.STATUS_ZOMBIE
            return _Status(round(process.create_time() * 1e6), running)
        except (psutil.Error, ValueError, OverflowError):
            return None
