"""A fork of the starter: it becomes like the process that its caller would have been, and runs."""

import ctypes
import fcntl
import io
import marshal
import os
import resource
import signal
import socket
import struct
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, NoReturn

import psutil

from craze.cli.own_process import run_here
from craze.client.starter import (
    GO,
    HELLO,
    MOST_DESCRIPTORS,
    READY,
    open_descriptors,
    peer_of,
    signal_when_readable,
)
from craze.starter.warm_up import copy_common_pages
from craze.store.callers import session_of
from craze.store.config import load_config
from craze.system import processes
from craze.system.process_context import status_lines

_CALLER_SECONDS = 60
_LIMITS = {number for name, number in vars(resource).items() if name.startswith("RLIMIT_")}
_libc = ctypes.CDLL(None, use_errno=True)
_libc.sbrk.restype = ctypes.c_void_p
_PR_SET_MM, _PR_SET_MM_MAP = 35, 14
_shown_strings: list[object] = []  # The kernel reads them for as long as this process lives.


class Request(NamedTuple):
    argv: list[str]
    """The whole command line, for `ps` to show."""
    words: list[str]
    env: dict[str, str]
    numbers: list[int]
    """The numbers that the passed descriptors get. The working directory is passed before them."""
    mask: list[int]
    caller_pipe: int = 0
    """If the caller stands in for this process: a pipe among `numbers` that ends when it does."""
    streams: Sequence[tuple[str, str, bool, bool]] = ()
    """Each standard stream's encoding, errors, line buffering and write-through."""


def wait_for_caller(starter: socket.socket) -> socket.socket:
    """Be the spare, until the starter passes a caller's connection on. Exits if it leaves first."""
    copy_common_pages()
    with starter:
        _, descriptors, _, _ = socket.recv_fds(starter, 1, 1)
    if not descriptors:
        os._exit(0)
    return socket.socket(fileno=descriptors[0])


def run_request(connection: socket.socket) -> int:
    """Run the caller's command, and return its exit code. A child that declines says nothing."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    connection.settimeout(_CALLER_SECONDS)
    if not (caller := peer_of(connection)):
        os._exit(0)
    connection.sendall(HELLO + str(os.getpid()).encode())
    request, (directory, *descriptors) = _receive(connection)
    _take_environment(request)
    os.fchdir(directory)
    # A session's commands are known by their ancestors, and we descend from none of those.
    if not load_config().starter or _may_act_for_a_session(caller):
        os._exit(0)
    os.setsid()
    _take_signals_and_umask(caller)
    _take_disk_priority(caller)
    _show_in_proc(request)
    connection = _take_descriptors(request, descriptors, connection)
    try:  # A traceback would now go to the caller's stderr.
        for limit in _LIMITS:
            resource.setrlimit(limit, resource.prlimit(caller, limit))
        if request.caller_pipe:
            # The connection would not do: the kernel may announce `GO` after we have read it.
            signal_when_readable(request.caller_pipe, signal.SIGKILL)
            os.set_inheritable(request.caller_pipe, False)
        connection.sendall(READY)
        is_wanted = connection.recv(1) == GO
    except (OSError, ValueError):
        is_wanted = False
    if not is_wanted:
        os._exit(0)
    if not request.caller_pipe:
        connection.close()
        return run_here(request.mask)
    processes.set_caller(caller)
    return run_here(request.mask, partial(_report_and_exit, connection))


def _receive(connection: socket.socket) -> tuple[Request, list[int]]:
    size, descriptors, _, _ = socket.recv_fds(connection, 4, MOST_DESCRIPTORS + 1)
    with connection.makefile("rb") as file:
        request = Request(**marshal.loads(file.read(int.from_bytes(size))))
    return request, descriptors


def _may_act_for_a_session(pid: int) -> bool:
    ancestors = processes.ancestry(pid)
    is_marked = any("CRAZE_SESSION_ID" in each.environ for each in ancestors)
    return not ancestors or is_marked or bool(session_of(ancestors))


def _take_environment(request: Request) -> None:
    os.environ.clear()
    os.environ.update(request.env)
    time.tzset()
    sys.argv, sys.orig_argv = ["craze", *request.words], request.argv


def _take_signals_and_umask(caller: int) -> None:
    status = dict(line.split(b":", 1) for line in status_lines(caller) if line)
    os.umask(int(status[b"Umask"], 8))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    ignored = int(status[b"SigIgn"], 16)
    for number in signal.valid_signals():
        if ignored >> (number - 1) & 1:
            signal.signal(number, signal.SIG_IGN)


def _take_disk_priority(caller: int) -> None:
    """Otherwise one `ionice craze` that started the starter would slow every later agent."""
    own, wanted = psutil.Process(), psutil.Process(caller).ionice()
    if own.ionice() != wanted:
        has_levels = wanted.ioclass in (psutil.IOPRIO_CLASS_RT, psutil.IOPRIO_CLASS_BE)
        own.ionice(wanted.ioclass, wanted.value if has_levels else None)


def _take_descriptors(
    request: Request, descriptors: list[int], connection: socket.socket
) -> socket.socket:
    """Give the caller's descriptors their numbers, and close all others but the connection."""
    above = max(*request.numbers, *descriptors) + 1
    kept, *moved = (
        fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, above)
        for each in (connection.detach(), *descriptors)
    )
    pairs = list(zip(moved, request.numbers, strict=True))  # Some are lost if we have too many.
    streams = request.streams or [
        (each.encoding, str(each.errors), bool(each.line_buffering), False)
        for each in (sys.stdin, sys.stdout, sys.stderr)
    ]
    _close_all_but(kept, *moved)
    for descriptor, number in pairs:
        os.dup2(descriptor, number)
        os.close(descriptor)
    for number, (encoding, errors, by_line, at_once) in enumerate(streams):
        mode, name = "wb" if number else "rb", ("stdin", "stdout", "stderr")[number]
        file = os.fdopen(number, mode, 0 if at_once and number else -1, closefd=False)
        stream = io.TextIOWrapper(file, encoding, errors, "\n", by_line, at_once)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    connection = socket.socket(fileno=kept)
    connection.settimeout(_CALLER_SECONDS)
    return connection


def _show_in_proc(request: Request) -> None:
    """Make `/proc` show this command's arguments and environment, and not the starter's.

    `ps` reads them, and so does craze, to tell whose a process is. The call needs no privilege, but
    sets all of a process's memory addresses at once, so the others are read and given back.
    """
    entries = [f"{name}={value}" for name, value in request.env.items()]
    argv, env = (os.fsencode("".join(f"{s}\0" for s in each)) for each in (request.argv, entries))
    _shown_strings.append(strings := ctypes.create_string_buffer(argv + env))
    start = ctypes.addressof(strings)
    middle, end = start + len(argv), start + len(argv) + len(env)
    stat = processes.stat_fields(os.getpid())
    code, data, heap, stack = stat[23:25], stat[42:44], stat[44], stat[25]
    addresses = [*map(int, (*code, *data, heap)), _libc.sbrk(0), int(stack)]
    no_auxv, same_program = (0, 0), -1
    layout = struct.pack("11QPIi", *addresses, start, middle, middle, end, *no_auxv, same_program)
    words = map(ctypes.c_ulong, (_PR_SET_MM_MAP, len(layout), 0))
    if _libc.prctl(_PR_SET_MM, next(words), layout, *words):
        raise OSError(ctypes.get_errno(), "the kernel will not show another command line")


def _report_and_exit(connection: socket.socket, code: int) -> NoReturn:
    """Close everything first: once the caller has exited, no lock or pipe may still be held."""
    try:
        with suppress(OSError):
            _close_all_but(connection.fileno())
        connection.send(bytes([code % 256]))
    finally:
        os._exit(code)


def _close_all_but(*kept: int) -> None:
    # `os.closerange` tries every number in its range if Python was built for an old libc.
    for descriptor in set(open_descriptors()).difference(kept):
        os.close(descriptor)
