"""`web.json`: the devices that are paired with `craze web`, and the codes that can pair one.

A code is good once, for a few minutes, and is traded for a token that lasts until it is revoked.
Both are random and too long to guess, so a plain SHA-256 is enough, and only that is stored.
"""

import hashlib
import re
import secrets
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import trio

from craze.store.paths import craze_dir
from craze.store.private_records import read_private, write_private
from craze.system.locks import take_lock
from craze.system.units import instant
from protocol.codec import leftovers
from protocol.frozen import frozen
from protocol.times import Time, format_time

CODE_SECONDS = 600
_VERSION = 1
_CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # None that looks like another.
_LOCK_SECONDS = 10
_SEEN_STEP_SECONDS = 60


@frozen(kw_only=True)
class Device:
    id: str
    name: str
    token_hash: str
    url: str = ""
    """The server's address when it was paired. Its token is good nowhere else."""
    paired_at: Time
    seen_at: Time
    """When it last connected, to the minute."""
    unknown: Mapping[str, object] = leftovers()


@frozen(kw_only=True)
class PairingCode:
    code_hash: str
    expires_at: Time
    name: str = ""
    """What the user chose to call the device."""
    unknown: Mapping[str, object] = leftovers()


@frozen(kw_only=True)
class Pairings:
    url: str = ""
    """The address of the server that started last. Pairing links and notifications lead there."""
    devices: tuple[Device, ...] = ()
    codes: tuple[PairingCode, ...] = ()
    unknown: Mapping[str, object] = leftovers()


def pairings_path() -> Path:
    return craze_dir() / "web.json"


def read_pairings() -> Pairings:
    """Raises `Failure` if the file is damaged, newer, or open to other users."""
    return read_private(Pairings, pairings_path(), _VERSION) or Pairings()


async def record_url(url: str) -> None:
    await _change(lambda saved: replace(saved, url=url))


async def issue_code(now: float, name: str = "") -> str:
    """Make a code of 80 bits, in groups that a person can type."""
    code = "-".join("".join(secrets.choice(_CODE_LETTERS) for _ in range(4)) for _ in range(4))
    new = PairingCode(
        code_hash=_code_hash(code), expires_at=format_time(now + CODE_SECONDS), name=name
    )
    await _change(lambda saved: replace(saved, codes=(*_unexpired(saved, now), new)))
    return code


async def redeem_code(
    code: str, default_name: str, now: float, url: str = ""
) -> tuple[Device, str] | None:
    """Trade a code for a new device and its token. None if the code is wrong, used or expired."""
    token, wanted, time = secrets.token_urlsafe(32), _code_hash(code), format_time(now)

    def pair(saved: Pairings) -> Pairings:
        codes = {each.code_hash: each for each in _unexpired(saved, now)}
        if (used := codes.pop(wanted, None)) is None:
            return saved
        device = Device(
            id=secrets.token_hex(4),
            name=used.name or default_name,
            token_hash=_hash(token),
            url=url,
            paired_at=time,
            seen_at=time,
        )
        return replace(saved, devices=(*saved.devices, device), codes=tuple(codes.values()))

    device = _holder(await _change(pair), token)
    return (device, token) if device else None


def device_with_token(token: str) -> Device | None:
    return _holder(read_pairings(), token)


async def record_visit(device: Device, now: float) -> None:
    def stamp(saved: Pairings) -> Pairings:
        devices = (
            replace(each, seen_at=format_time(now)) if each.id == device.id else each
            for each in saved.devices
        )
        return replace(saved, devices=tuple(devices))

    if now - instant(device.seen_at) >= _SEEN_STEP_SECONDS:
        await _change(stamp)


async def revoke_devices(is_revoked: Callable[[Device], bool]) -> None:
    """Forget devices, and every unused code, with which one of them could pair again."""

    def revoke(saved: Pairings) -> Pairings:
        kept = tuple(each for each in saved.devices if not is_revoked(each))
        return replace(saved, devices=kept, codes=())

    await _change(revoke)


async def _change(edit: Callable[[Pairings], Pairings]) -> Pairings:
    with await take_lock(craze_dir() / "web.lock", within=_LOCK_SECONDS):
        saved = read_pairings()
        if (edited := edit(saved)) != saved:
            await trio.to_thread.run_sync(write_private, pairings_path(), edited)
        return edited


def _holder(pairings: Pairings, token: str) -> Device | None:
    wanted = _hash(token)
    return next((each for each in pairings.devices if each.token_hash == wanted), None)


def _unexpired(pairings: Pairings, now: float) -> list[PairingCode]:
    return [each for each in pairings.codes if now < instant(each.expires_at)]


def _code_hash(code: str) -> str:
    return _hash(re.sub(r"[\s-]", "", code).upper())


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
