"""A process and those that started it, as the kernel reports them."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

_KEPT = ("CRAZE_SESSION_ID", "HOME")


class Process(NamedTuple):
    pid: int
    leader: int
    """The leader of its POSIX session, which it keeps when it is orphaned."""
    environ: Mapping[str, str]
    """`CRAZE_SESSION_ID` and `HOME` as it was started with them."""


def ancestry(pid: int) -> list[Process]:
    """`pid` first, then its parent, up to the first that cannot be examined. Empty if `pid` is."""
    found: dict[int, Process] = {}
    while pid > 0 and pid not in found:
        try:
            parent, leader = _parent_of(pid), os.getsid(pid)
        except OSError:
            break
        environ = _environ_of(pid)
        found[pid] = Process(pid, leader, {k: environ[k] for k in _KEPT if k in environ})
        pid = parent
    return list(found.values())


if sys.platform == "linux":  # Importing psutil would add to every command's start.

    def _parent_of(pid: int) -> int:
        after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        if not after_name or after_name[0] in (b"Z", b"X"):
            raise ProcessLookupError
        return int(after_name[1])

    def _environ_of(pid: int) -> Mapping[str, str]:
        try:
            entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
        except OSError:
            return {}
        return dict(entry.partition("=")[::2] for entry in entries)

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
