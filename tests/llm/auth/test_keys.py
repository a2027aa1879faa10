"""Stored keys: the rules for one, and editing the file around it."""

import stat
import tomllib

import pytest
import trio

from craze.errors import Failure
from craze.llm.auth.credentials import (
    connections,
    find_connection,
    key_file,
    remove_key,
    save_key,
)
from craze.llm.auth.key_rules import key_fault

KEY = "key-0123456789"


def written(data):
    key_file().parent.mkdir(parents=True)
    key_file().write_bytes(data)


def stored():
    providers = tomllib.loads(key_file().read_text("utf-8-sig")).get("providers", {})
    return {name: entry.get("api_key") for name, entry in providers.items()}


@pytest.mark.parametrize(
    ("key", "fault"),
    [
        ("12345678", ""),
        ("", "is empty"),
        ("1234567", "is shorter than 8 bytes"),
        ("k" * 8193, "is longer than 8 KiB"),
        ("redacted-cred", "overlaps"),
        ("12345678[cr", "overlaps"),
        ("ial]12345678", "overlaps"),
        ("1234\r\nx: 5678", "holds a character"),
        ("“12345678”", "holds a character"),
    ],
    ids=lambda text: text[:16],
)
def test_key_rules(key, fault):
    assert (key_fault(key) or "").startswith(fault)
    assert bool(key_fault(key)) == bool(fault)


async def test_only_the_key_changes():
    before = b'\xef\xbb\xbf# mine\r\nversion = 1\r\n[providers.meta]\r\nname = "M"  # short\r\n'
    written(before)
    await save_key("meta", f' {KEY}"\\ \n')
    assert stored() == {"meta": f'{KEY}"\\'}
    assert stat.S_IMODE(key_file().stat().st_mode) == 0o600
    assert [await remove_key("meta"), await remove_key("meta")] == [True, False]
    assert key_file().read_bytes() == before


@pytest.mark.parametrize(
    "layout",
    [
        b"",
        b'providers.openai.name = "O"',
        b'providers = { openai = { name = "O" } }',
        b'[providers]\nopenai = { name = "O" }\nmeta.name = "M"',
        b'[providers.meta]\napi_key = "short"\n[providers.openai]',
    ],
)
async def test_any_layout_takes_a_key(layout):
    written(layout)
    await save_key("meta", KEY)
    assert stored()["meta"] == KEY
    assert await remove_key("meta")
    assert not stored().get("meta")


async def test_keys_saved_at_once_are_all_kept():
    names = [row.id for row in connections() if not row.signs_in]
    async with trio.open_nursery() as nursery:
        for name in names:
            nursery.start_soon(save_key, name, KEY + name)
    assert stored() == {name: KEY + name for name in names}


@pytest.mark.parametrize("text", [b"version = 2\n", b"[providers.meta\n", b"mystery = 1\n"])
async def test_a_file_with_a_fault_is_left_alone(text):
    written(text)
    with pytest.raises(Failure, match=r"providers\.toml"):
        await save_key("meta", KEY)
    assert key_file().read_bytes() == text


async def test_no_key_goes_through_a_link(tmp_path):
    key_file().parent.mkdir(parents=True)
    key_file().symlink_to(tmp_path / "dotfiles.toml")
    with pytest.raises(Failure, match="is a symbolic link"):
        await save_key("meta", KEY)
    assert not list(tmp_path.iterdir())


def test_a_provider_goes_by_its_id_or_its_name():
    assert find_connection("z.ai CODING plan") == find_connection("ZAI-coding-plan") is not None
    assert find_connection(KEY) is None
