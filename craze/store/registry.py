"""The registry of running hosts, and the host ids that the hub reserves for new ones.

Each host has a lock file and a JSON entry. It is alive exactly as long as it holds the lock.
"""

import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from craze.errors import Failure
from craze.store.paths import cache_dir, cache_path, existing_cache_dir, namespace, runtime_bases
from craze.store.ssh_agent import remove_ssh_link
from craze.system import ids
from craze.system.files import (
    error_text,
    os_error_text,
    os_errors_as,
    read_bytes,
    remove_temporaries,
    replace_file,
)
from craze.system.ids import is_host_id
from craze.system.locks import Lock, is_held, lock_within, try_lock
from protocol.codec import DecodeError, decode, encode, leftovers, member
from protocol.frozen import frozen
from protocol.text import MIB
from protocol.times import Time

_PROBE_SECONDS = 2.0  # A reader's probe holds a lock for an instant.


@frozen(kw_only=True)
class HostEntry:
    """How to reach a host. It can be out of date, so the host's own `hello` takes precedence."""

    protocol: int = member(1, always=True)
    host_id: str
    pid: int
    started_at: Time = member("", always=True)
    socket: str
    craze_session_id: str = member("", always=True)
    provider_session_id: str = member("", always=True)
    incarnation: str = member("", always=True)
    provider: str = member("", always=True)
    workspace: str = member("", always=True)
    ready: bool = member(False, always=True)
    request_id: str = ""
    request_hash: str = ""
    pid_start: int | None = None
    stopping: bool = False
    unknown: Mapping[str, object] = leftovers()


class UnreadableEntry(Failure):
    """A host is running, but its entry cannot be read, so its session is unknown."""


class Registration:
    """A host's own lock and entry. Its methods raise `Failure` if the files cannot be written."""

    def __init__(self, lock: Lock) -> None:
        self.entry: HostEntry | None = None
        self._lock = lock
        self._path = lock.path.with_suffix(".json")
        self._removed = False

    def write(self, entry: HostEntry) -> None:
        """Publish `entry`. A late write never clears `stopping`, nor restores a removed entry."""
        if self.entry and self.entry.stopping:
            entry = replace(entry, stopping=True)
        self.entry = entry
        if not self._removed:
            with _failing("write"):  # Not synced: no host outlives a power cut.
                replace_file(self._path, encode(entry) + b"\n", durable=False)

    def update(self, **changes: Any) -> None:
        """Publish the last entry again, with some fields changed."""
        assert self.entry is not None
        self.write(replace(self.entry, **changes))

    def exists(self) -> bool:
        """Whether others can still find this host."""
        return self._lock.is_in_place() and self._path.exists()

    def remove(self) -> None:
        """Withdraw the entry, then the lock. Never raises, and may be repeated."""
        if not self._removed:
            self._removed = True
            with suppress(OSError), self._lock:
                self._path.unlink(missing_ok=True)
                self._lock.path.unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def register_host(host_id: str) -> Registration:
    """Take the host's lock. Nobody sees the host until its first `write`."""
    if not is_host_id(host_id):
        raise Failure("a host id is 12 lowercase hex digits")
    with _failing("write"):
        lock = lock_within(cache_dir("hosts") / f"{host_id}.lock", _PROBE_SECONDS)
        if lock is None:
            raise Failure(f"a host with the id {host_id} is already running")
        with suppress(OSError):  # The signature is only for people.
            lock.sign(host_id)
    return Registration(lock)


def live_hosts(*, strict: bool = False) -> list[HostEntry]:
    """The running hosts of every craze directory. It also removes the files of dead hosts.

    A live host whose entry cannot be read is left out. With `strict`, it raises `UnreadableEntry`.
    """
    if (directory := existing_cache_dir("hosts")) is None:
        return []
    with _failing("read"):
        names = set(os.listdir(directory))  # noqa: PTH208 - a path for each file would slow `ps`
    entries = []
    for host_id in sorted(filter(is_host_id, {name.partition(".")[0] for name in names})):
        with suppress(*(() if strict else (UnreadableEntry,))):
            if entry := _live_entry(directory, host_id):
                entries.append(entry)
            elif f"{host_id}.lock" in names:
                _sweep_lock(directory / f"{host_id}.lock")
    return entries


def live_host(host_id: str) -> HostEntry | None:
    """One host's entry, if it is running and listed. Raises `UnreadableEntry`."""
    directory = existing_cache_dir("hosts") if is_host_id(host_id) else None
    return _live_entry(directory, host_id) if directory else None


def is_host_alive(host_id: str) -> bool:
    """Whether a host holds its lock, listed or not. Raises `OSError` if that is unknown."""
    return is_host_id(host_id) and is_held(cache_path("hosts") / f"{host_id}.lock")


def _live_entry(directory: Path, host_id: str) -> HostEntry | None:
    path = directory / f"{host_id}.json"
    try:
        # A host locks before it writes. So if the entry exists first, and the lock is free
        # afterwards, the host is dead and not just starting.
        path.lstat()
        if is_held(directory / f"{host_id}.lock"):
            return _decode_entry(read_bytes(path, MIB))
    except FileNotFoundError:
        return None
    except (OSError, DecodeError) as error:
        raise UnreadableEntry(
            f"cannot read the running host's entry {path}: {error_text(error)}"
        ) from None
    with suppress(OSError):
        path.unlink()
    return None


@lru_cache(maxsize=512)
def _decode_entry(data: bytes) -> HostEntry:
    """The hub reads every entry for each listing, and they seldom change."""
    return decode(HostEntry, data)


def _sweep_lock(path: Path) -> None:
    entry = path.with_suffix(".json")
    with suppress(OSError):
        if not entry.exists() and (lock := try_lock(path)):
            with lock:
                remove_temporaries(entry)
                _remove_socket(path.stem)
                remove_ssh_link(path.stem)
                path.unlink()


def _remove_socket(host_id: str) -> None:
    """Remove a dead host's socket.

    It is found by name, since the host may have had no entry yet.
    """
    with suppress(OSError, Failure):
        for base in runtime_bases():
            for socket in base.glob(f"*/{host_id}.sock"):
                socket.unlink()


@contextmanager
def _failing(verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = cache_path("hosts")
        raise Failure(f"cannot {verb} the host registry {folder}: {os_error_text(error)}") from None


_RESERVATION_SECONDS = 600


@contextmanager
def reserved_host_id(request_id: str) -> Iterator[str]:
    """Reserve a host id for one create request, until the block ends. Raises `Failure`.

    A host takes a moment to appear in the registry. If the hub is killed in that moment, the
    reservation stays. The next hub then spawns under the same id, which only one process can hold,
    so a repeated request never starts a second host.
    """
    name = hashlib.sha256(f"{namespace()}/{request_id}".encode()).hexdigest()[:32]
    path = cache_dir("creates") / name
    with os_errors_as(f"cannot write in {path.parent}"):
        _sweep_reservations(path.parent)
        with suppress(FileExistsError):
            path.symlink_to(ids.host_id())  # Unlike a file, a link appears with its content.
        host_id = str(path.readlink())
    try:
        yield host_id
    finally:
        with suppress(OSError):
            path.unlink()


def _sweep_reservations(directory: Path) -> None:
    for path in directory.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - path.lstat().st_mtime > _RESERVATION_SECONDS:
                path.unlink()
