"""What a Linux process passes on to its children, and a child cannot choose for itself.

One process may run another's work only if their contexts are equal. Every command imports this
before it asks the warm starter, so it imports nothing but `os`.
"""

import os

_STATUS_LINES = (
    *(b"Uid:", b"Gid:", b"Groups:", b"Cap"),
    *(b"NoNewPrivs:", b"Seccomp", b"TracerPid:", b"Cpus_allowed:", b"Mems_allowed:"),
)
_FILES = ("cgroup", "sessionid", "attr/current", "oom_score_adj", "personality")
# Landlock shows only as `NoNewPrivs`, so two such processes may be in different sandboxes.
_UNCONFINED = (b"NoNewPrivs:\t0", b"TracerPid:\t0")


def context_of(pid: int) -> bytes | None:
    """The user, namespaces, root, cgroup, login and priority of `pid`, as bytes to compare.

    Returns None if it may be in a sandbox or under a debugger, or cannot be examined.
    """
    try:
        status = [line for line in status_lines(pid) if line.startswith(_STATUS_LINES)]
        folder = f"/proc/{pid}/ns"
        namespaces = [os.readlink(f"{folder}/{kind}") for kind in sorted(os.listdir(folder))]
        root = os.stat(f"/proc/{pid}/root")
        priority = os.getpriority(os.PRIO_PROCESS, pid), os.sched_getscheduler(pid)
        if os.readlink("/proc/self") != str(os.getpid()):  # It shows another PID namespace.
            return None
    except OSError:
        return None
    if not all(line in status for line in _UNCONFINED):
        return None
    files = [_read_if_supported(f"/proc/{pid}/{name}") for name in _FILES]
    return repr((status, namespaces, root.st_dev, root.st_ino, priority, files)).encode()


def status_lines(pid: int) -> list[bytes]:
    """The lines of the kernel's status file for `pid`. Raises `OSError`."""
    return _read(f"/proc/{pid}/status").split(b"\n")


def _read_if_supported(path: str) -> bytes | int | None:
    """The file, or the error's number: a kernel without the feature gives all the same error."""
    try:
        return _read(path)
    except OSError as error:
        return error.errno


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
