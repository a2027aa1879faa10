"""Examining processes: whether one runs, who started it, and which are in a group.

The kernel reuses process ids, so a process is identified by its id and its start time. A process
that cannot be examined, as when we have no file descriptor left, counts as running.
"""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MAX_PID = 2**31 - 1
SPAWNER_VARIABLE = "CRAZE_SPAWNED_BY"
"""Set on every child group, so that its members can be recognised once its leader has gone."""
_caller = 0


class _Status(NamedTuple):
    start: int | None
    running: bool


def exists(pid: int) -> bool:
    """Whether a process, or a zombie, has this id. This check needs no file descriptor."""
    if not 0 < pid <= MAX_PID:
        return False
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def start_time(pid: int) -> int | None:
    """When `pid` started, as a number that does not change when the clock is set.

    It is only good for comparing. None if there is no such process, or it cannot be examined.
    """
    return _status(pid).start


def is_running(pid: int) -> bool:
    """Whether `pid` runs. False only if it is known to have exited, as a zombie has."""
    return _status(pid).running


def may_still_run(pid: int, start: int | None) -> bool:
    """Whether the process with this id and `start_time` may be running.

    False only if it is known to have exited.
    """
    status = _status(pid)
    return status.running and (start is None or status.start in (start, None))


def start_token(pid: int) -> str:
    """Like `start_time`, but also distinct across boots and containers. Empty if unknown."""
    start, scope = start_time(pid), pid_scope()
    return f"st1/{scope}/{start}" if scope and start is not None else ""


def pid_scope() -> str:
    """A name for the current boot and PID namespace. Process ids are only valid within one."""
    if sys.platform != "linux":
        return "0/0"  # There are no namespaces, and start times differ from boot to boot.
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return ""


def set_caller(caller: int) -> None:
    """Note that the warm starter forked this process for `caller`, which is the shell's job."""
    global _caller
    _caller = caller


def parent_pid() -> int:
    """The process that ran this command."""
    return _parent_of(_caller) if _caller else os.getppid()


def is_foreground(terminal: int) -> bool:
    """Whether this command is the terminal's foreground job. Raises `OSError`."""
    if not _caller:
        return os.tcgetpgrp(terminal) == os.getpgrp()
    group, _, device, foreground = map(int, stat_fields(_caller)[2:6])
    return (device, foreground) == (os.fstat(terminal).st_rdev, group)


def stat_fields(pid: int) -> list[bytes]:
    """The fields of Linux's `/proc/PID/stat` that follow the name. Raises `OSError`."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def spawner_mark() -> str:
    """The value that this process gives to `SPAWNER_VARIABLE`."""
    return f"{os.getpid()}@{start_time(os.getpid())}"


def spawner_of(pid: int) -> str:
    """The value of `SPAWNER_VARIABLE` that `pid` inherited, or `""` if it cannot be read."""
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
    """The ids of a group's running processes, or `[pgid]` if they cannot be listed."""
    if not signal_group(pgid, 0):
        return []
    try:
        return [pid for pid in _all_pids() if _group_of(pid) == pgid and is_running(pid)]
    except OSError:
        return [pgid]


def _group_of(pid: int) -> int | None:
    with suppress(OSError):
        return os.getpgid(pid)
    return None


if sys.platform == "linux":

    def _all_pids() -> list[int]:
        return [int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()]

    def _status(pid: int) -> _Status:
        # psutil turns the start into a wall-clock time, which moves when the clock is set.
        try:
            after_name = stat_fields(pid)
            return _Status(int(after_name[19]), after_name[0] not in (b"Z", b"X"))
        except (OSError, IndexError):
            return _Status(None, exists(pid))

else:

    def _all_pids() -> list[int]:
        import psutil

        return psutil.pids()

    def _status(pid: int) -> _Status:
        import psutil

        try:
            process = psutil.Process(pid)
            running = process.status() != psutil.STATUS_ZOMBIE
            # `create_time()` moves when the clock is set. The hash is of the kernel's own value.
            return _Status(hash(process) % 2**53, running)
        except psutil.ZombieProcess:
            return _Status(None, False)
        except (psutil.Error, OSError, ValueError, OverflowError):
            return _Status(None, exists(pid))


_ANCESTOR_VARIABLES = ("CRAZE_SESSION_ID", "HOME")


class Ancestor(NamedTuple):
    """One process in the chain from a process up to those that started it."""

    pid: int
    leader: int
    """The leader of its POSIX session, which it keeps when it is orphaned."""
    environ: Mapping[str, str]
    """Its `CRAZE_SESSION_ID` and `HOME`, as they were when it started."""


def ancestry(pid: int) -> list[Ancestor]:
    """`pid`, its parent, and so on, until a process cannot be examined.

    The list is empty if `pid` itself cannot be.
    """
    found: dict[int, Ancestor] = {}
    while pid > 0 and pid not in found:
        try:
            parent, leader = _parent_of(pid), os.getsid(pid)
        except OSError:
            break
        environ = _environ_of(pid)
        found[pid] = Ancestor(
            pid, leader, {k: environ[k] for k in _ANCESTOR_VARIABLES if k in environ}
        )
        pid = parent
    return list(found.values())


if sys.platform == "linux":  # Importing psutil would add to every command's start.

    def _parent_of(pid: int) -> int:
        after_name = stat_fields(pid)
        if not after_name or after_name[0] in (b"Z", b"X"):
            raise ProcessLookupError
        return int(after_name[1])

    def _environ_of(pid: int) -> Mapping[str, str]:
        try:
            entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
        except OSError:
            return {}
        return {name: value for name, _, value in (entry.partition("=") for entry in entries)}

else:

    def _parent_of(pid: int) -> int:
        import psutil

        try:
            return psutil.Process(pid).ppid()
        except psutil.Error:
            raise ProcessLookupError from None

    def _environ_of(pid: int) -> Mapping[str, str]:
        import psutil

        try:
            return psutil.Process(pid).environ()
        except (psutil.Error, OSError):
            return {}
