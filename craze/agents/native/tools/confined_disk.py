"""File access from inside the sandbox, through a worker process for each access.

The kernel so decides at the moment of the access. A check of our own could be fooled by a link that
is swapped afterwards.
"""

import errno
import os
import socket
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from craze.agents.native.tools.disk import Disk
from craze.system.interpreter import module_command

_WORKER = module_command(Disk.__module__)


class ConfinedDisk(Disk):
    def __init__(self, confine: Callable[[Sequence[str]], list[str]]) -> None:
        self._confine = confine

    def open(self, path: Path) -> int:
        with self._worker("open", path) as worker:
            _, descriptors, _, _ = socket.recv_fds(worker, 1, 1)
        os.set_inheritable(descriptors[0], False)
        return descriptors[0]

    def store(self, path: Path, content: bytes, *, is_new: bool) -> None:
        with self._worker("create" if is_new else "replace", path) as worker, suppress(OSError):
            worker.sendall(b"%d\n%s" % (len(content), content))

    @contextmanager
    def _worker(self, operation: str, path: Path) -> Iterator[socket.socket]:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                process = subprocess.Popen(
                    self._confine([*_WORKER, operation, str(path)]),
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    cwd="/",
                    env={},
                    start_new_session=True,
                )
            yield ours
        complaint = process.communicate()[1].decode(errors="replace").strip()
        if process.returncode and complaint:
            raise OSError(errno.EIO, f"the sandbox failed: {complaint.splitlines()[-1]}", str(path))
        if process.returncode:
            number = process.returncode
            raise OSError(number, f"{os.strerror(number)} (in craze's sandbox)", str(path))
