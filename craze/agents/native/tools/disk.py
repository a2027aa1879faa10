"""Opening and storing files for the tools. Run as a program, this is `ConfinedDisk`'s worker.

The worker's stdin is a socket. `open PATH` hands the open file back over it, and `create PATH`
and `replace PATH` read the content from it. Its exit status is the `errno`.
"""

import errno
import os
import socket
import sys
from pathlib import Path

from craze.system.user_files import change_content


class Disk:
    """Direct access to the disk. The methods block, and raise `OSError`."""

    def open(self, path: Path) -> int:
        """Open a file or directory for reading.

        It does not block, so a named pipe cannot hang it.
        """
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)

    def store(self, path: Path, content: bytes, *, is_new: bool) -> None:
        if is_new:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(exist_ok=False)  # Created in place, so that the user's umask applies.
            try:
                path.write_bytes(content)
            except OSError:
                path.unlink()
                raise
        elif os.access(path, os.W_OK):
            change_content(path, content)
        else:
            raise PermissionError(errno.EACCES, "it is read-only", str(path))


def work(operation: str, path: Path) -> int:
    try:
        with socket.socket(fileno=0) as craze:
            if operation == "open":
                socket.send_fds(craze, [b"."], [Disk().open(path)])
                return 0
            with craze.makefile("rb") as stream:
                size, content = int(stream.readline()), stream.read()
        if len(content) != size:  # craze died while sending, and half a file is worse than none.
            return errno.EIO
        Disk().store(path, content, is_new=operation == "create")
    except OSError as error:
        return error.errno or errno.EIO
    return 0


if __name__ == "__main__":
    sys.exit(work(sys.argv[1], Path(sys.argv[2])))
