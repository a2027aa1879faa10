"""The record by which clients find a craze directory's hub, and the locks beside it."""

from collections.abc import Mapping
from pathlib import Path

from craze.store.paths import cache_dir, existing_cache_dir, namespace
from craze.system.files import os_errors_as, read_bytes, replace_file
from craze.system.locks import is_held
from protocol.codec import DecodeError, decode, encode, leftovers, member
from protocol.frozen import frozen
from protocol.text import MIB
from protocol.times import Time


@frozen(kw_only=True)
class HubRecord:
    """How to reach a hub. A killed hub leaves its record, so only a `hello` confirms it."""

    protocol: int = member(1, always=True)
    hub_id: str
    ns: str
    pid: int
    start_token: str = member("", always=True)
    socket: str
    craze_version: str = member("", always=True)
    started_at: Time = member("", always=True)
    unknown: Mapping[str, object] = leftovers()


def hub_lock_path() -> Path:
    """The lock that a hub holds for its whole life. The file is never removed."""
    return cache_dir("hubs") / f"{namespace()}.lock"


def starter_lock_path() -> Path:
    """The lock that a client holds while it starts a hub, so that others do not start one too."""
    return cache_dir("hubs") / f"{namespace()}.start"


def read_hub_record() -> HubRecord | None:
    if (directory := existing_cache_dir("hubs")) is None:
        return None
    try:
        return decode(HubRecord, read_bytes(directory / f"{namespace()}.json", MIB))
    except (OSError, DecodeError):
        return None


def live_hub_record() -> HubRecord | None:
    """The record, or None unless a hub holds the lock. Raises `OSError` if that is unknown."""
    record = read_hub_record()
    return record if record and is_held(hub_lock_path()) else None


def write_hub_record(record: HubRecord) -> Path:
    """Publish the record. Only the holder of the hub's lock may call this. Raises `Failure`."""
    path = cache_dir("hubs") / f"{record.ns}.json"
    with os_errors_as(f"cannot write {path}"):
        replace_file(path, encode(record) + b"\n", durable=False)
    return path
