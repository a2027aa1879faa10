"""Pairing codes and device tokens, as `web.json` keeps them."""

from pathlib import Path

import pytest

from actors import fan_out
from craze.store.devices import (
    CODE_SECONDS,
    device_with_token,
    issue_code,
    pairings_path,
    read_pairings,
    record_visit,
    redeem_code,
    revoke_devices,
)
from protocol.times import parse_time

NOW = parse_time("2026-01-02T03:10:00Z")


@pytest.mark.parametrize(
    ("typed", "later", "pairs"),
    [
        (str, CODE_SECONDS - 1, True),
        (str, CODE_SECONDS, False),
        (lambda code: f" {code.lower().replace('-', ' ')}\n", 0, True),
        (lambda code: code[:-1], 0, False),
        (lambda code: "\ud800", 0, False),
    ],
)
async def test_which_codes_pair(typed, later, pairs):
    code = await issue_code(NOW)
    assert bool(await redeem_code(typed(code), "phone", NOW + later)) == pairs


async def test_a_code_pairs_one_device_and_only_hashes_are_stored():
    code, spare = await issue_code(NOW), await issue_code(NOW)
    tries = await fan_out(lambda _: redeem_code(code, "phone", NOW), range(3), limit=3)
    [(device, token)] = filter(None, tries)
    assert (device_with_token(token), device_with_token(device.token_hash)) == (device, None)
    stored = pairings_path().read_text()
    assert not [each for each in (token, spare, spare.replace("-", "")) if each in stored]


async def test_a_revocation_ends_that_token_and_every_unused_code():
    lost, lost_token = await redeem_code(await issue_code(NOW), "lost", NOW)
    kept, kept_token = await redeem_code(await issue_code(NOW), "kept", NOW)
    spare = await issue_code(NOW)
    await revoke_devices(lambda device: device.id == lost.id)
    await record_visit(lost, NOW + 3600)
    assert (device_with_token(lost_token), device_with_token(kept_token)) == (None, kept)
    assert await redeem_code(spare, "thief", NOW) is None


async def test_the_first_format_opens():
    pairings_path().parent.mkdir(mode=0o700)
    pairings_path().write_bytes((Path(__file__).parent / "samples/web-1.json").read_bytes())
    pairings_path().chmod(0o600)
    device, _ = await redeem_code("AAAA-BBBB-CCCC-DDDD", "unnamed", NOW)
    assert (device.name, device_with_token("sample-token").id) == ("tablet", "0a1b2c3d")
    assert read_pairings().url == "https://box.example.net"
