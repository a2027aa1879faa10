"""Asking the warm starter to run a command, and standing in for that command until it ends.

`craze/starter/__init__.py` explains the exchange. This module is most of what a quick command
imports, so it does without `socket`, `enum`, `pathlib` and `typing`, which would double its time.
"""

import _socket
import fcntl
import marshal
import os
import sys
import zlib

from craze.system.process_context import context_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # The same functions, without the enums.

HELLO, READY, GO = b"H", b"R", b"G"
ANSWER_SECONDS = 2
MOST_DESCRIPTORS = 250  # Linux passes 253 in one message.
CLAIM_SUFFIX = ".claim"
"""A file with this in place of `.sock` means that a starter is loading, or has failed to."""
LOADER_PREFIXES = ("LD_", "OPENSSL_")
"""Variables that act when a library is loaded, so each set of them needs a starter of its own."""


def socket_path(env: dict[str, str]) -> str | None:
    """The socket of the starter that suits this process and `env`, or None if none may serve it."""
    is_plain_python = not (sys.warnoptions or sys._xoptions or sys.flags.optimize)
    if sys.platform != "linux" or not is_plain_python or sys.getfilesystemencoding() != "utf-8":
        return None
    if env.get("CRAZE_STARTER") == "0" or "CRAZE_SESSION_ID" in os.environ:
        return None
    if (context := context_of(os.getpid())) is None:
        return None
    libraries = sys.path if sys.flags.safe_path else sys.path[1:]
    loader = sorted(item for item in env.items() if item[0].startswith(LOADER_PREFIXES))
    python = sys.prefix, os.path.realpath(sys.executable)
    key = zlib.crc32(ascii((context, python, __file__, libraries, loader)).encode())
    login = env.get("XDG_RUNTIME_DIR", "")
    usual = f"{login}/craze" if login.startswith("/") else f"/tmp/craze-{os.geteuid()}"
    base = env.get("CRAZE_RUNTIME_DIR") or usual
    return f"{base}/starter-{key:08x}.sock" if base.startswith("/") else None


def run_in_starter() -> list[int]:
    """Have the starter run this command line, and end this process as the command ends.

    It returns only if the command has not begun, and never will there. All signals are then
    blocked, so that none is lost on the way, and the result has those that were blocked before.
    """
    mask = [int(each) for each in signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())]
    _try_starter(mask)
    return mask


def _try_starter(mask: list[int]) -> None:
    env = dict(os.environ)
    if not (path := socket_path(env)) or None in (sys.stdin, sys.stdout, sys.stderr):
        return
    streams = [
        (each.encoding, each.errors, each.line_buffering, getattr(each, "write_through", False))
        for each in (sys.stdin, sys.stdout, sys.stderr)
    ]
    request = {"argv": sys.orig_argv, "words": sys.argv[1:], "env": env, "streams": streams}
    try:
        inherited = open_descriptors()
        pipe, our_end = os.pipe()
    except OSError:
        return
    descriptors = {number: number for number in (*inherited, pipe)}
    if forked := fork(path, {**request, "mask": mask, "caller_pipe": pipe}, descriptors, "."):
        _stand_in(*forked)
    os.close(pipe)
    os.close(our_end)


def fork(
    path: str, request: dict[str, object], descriptors: dict[int, int], cwd: str
) -> tuple[int, _socket.socket] | None:
    """Start a process by the starter at `path`, and return its pid and the connection to it.

    Returns None if none was started. `request` has the fields of `craze.starter.child.Request`.
    `descriptors` maps the process's numbers to ours.
    """
    if len(descriptors) > MOST_DESCRIPTORS:
        return None
    try:
        connection = _socket.socket(_socket.AF_UNIX)
    except OSError:
        return None
    connection.settimeout(ANSWER_SECONDS)
    if pid := _greet(connection, path):
        try:
            _send(connection, {**request, "numbers": list(descriptors)}, descriptors, cwd)
            if connection.recv(1) == READY:
                connection.sendall(GO, _socket.MSG_NOSIGNAL)
                return pid, connection
        except OSError:
            _signal_child(pid, signal.SIGKILL)  # A stuck child would keep our output open.
    connection.close()
    return None


def peer_of(connection: _socket.socket) -> int:
    """The pid of the other end if it has our context, and else 0."""
    credentials = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    pid, uid, _ = memoryview(credentials).cast("I")
    context = context_of(pid) if pid and uid == os.geteuid() else None
    return pid if context and context == context_of(os.getpid()) else 0


def signal_when_readable(descriptor: int, number: int) -> None:
    """Have the kernel send us this signal when `descriptor` gets data, or its other end closes."""
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, number)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)


def open_descriptors() -> list[int]:
    # The listing's own descriptor is among the names, and is closed by the time we look.
    names = os.listdir("/proc/self/fd")
    return [int(name) for name in names if os.path.lexists(f"/proc/self/fd/{name}")]


def _greet(connection: _socket.socket, path: str) -> int:
    """Connect, and return the pid of the child that the starter forks for us, or 0."""
    try:
        connection.connect(path)
        hello = connection.recv(16) if peer_of(connection) else b""
    except (ConnectionRefusedError, TimeoutError, BlockingIOError):
        _remove(path)  # The starter is dead or stuck. With its socket gone, another is started.
        return 0
    except OSError:
        return 0
    return int(hello[1:]) if hello.startswith(HELLO) else 0


def _send(
    connection: _socket.socket, request: dict[str, object], descriptors: dict[int, int], cwd: str
) -> None:
    data, directory = marshal.dumps(request), os.open(cwd, os.O_PATH)
    try:
        passed = b"".join(n.to_bytes(4, sys.byteorder) for n in (directory, *descriptors.values()))
        rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, passed)
        connection.sendmsg([len(data).to_bytes(4)], [rights], _socket.MSG_NOSIGNAL)
        connection.sendall(data, _socket.MSG_NOSIGNAL)
    finally:
        os.close(directory)


def _stand_in(pid: int, connection: _socket.socket) -> None:
    """Pass each signal on to the command, and exit with its code. This never returns."""
    connection.setblocking(False)
    signal_when_readable(connection.fileno(), signal.SIGIO)
    passed: set[int] = set()
    while (code := _exit_code(connection)) is None:
        number = signal.sigwait(signal.valid_signals())
        if number in (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
            _signal_child(pid, signal.SIGSTOP)
            _take(number)
            _signal_child(pid, signal.SIGCONT)
        elif number != signal.SIGIO:
            _signal_child(pid, number)
            passed.add(number)
    if code:
        os._exit(code[0])
    # The command died of a signal: one that we passed on, or else somebody's SIGKILL. It handles
    # SIGINT, and the others that did not end it, such as SIGCONT, will not end us either.
    for number in passed - {signal.SIGINT}:
        _take(number)
    _take(signal.SIGKILL)


def _exit_code(connection: _socket.socket) -> bytes | None:
    """The command's exit code as a byte, `b""` if it died without one, or None while it runs."""
    try:
        return connection.recv(1)
    except BlockingIOError:
        return None
    except OSError:
        return b""


def _take(number: int) -> None:
    """Let a signal have its usual effect on this process."""
    signal.raise_signal(number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.pthread_sigmask(signal.SIG_BLOCK, [number])


def _signal_child(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        pass


def _remove(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        pass
