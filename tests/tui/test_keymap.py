"""The key table, rebinding, and the reference that the manual prints."""

import pytest

from craze.tui.events import Key
from craze.tui.key_table import TABLE
from craze.tui.keymap import Keymap, canonical
from tests.tui.key_reference import MANUAL, current_manual


def test_the_manual_lists_every_key():
    assert MANUAL.read_text("utf-8") == current_manual(), "run python -m tests.tui.key_reference"


def test_the_table_has_no_clash_and_no_unknown_key():
    actions = [row.action for rows in TABLE.values() for row in rows]
    assert len(set(actions)) == len(actions)
    for rows in TABLE.values():
        keys = [key for row in rows for key in row.keys.split()]
        assert len(set(keys)) == len(keys)
        assert list(map(canonical, keys)) == keys


def test_a_rebinding_replaces_the_default_and_two_keys_can_swap():
    keys = Keymap({"tasks": ["Ctrl-G"], "theme": ["ctrl+t", "F2"], "detach": []})
    assert keys.problems == []
    assert (keys.keys("tasks"), keys.keys("theme"), keys.keys("detach")) == (
        ("ctrl+g",),
        ("ctrl+t", "f2"),
        (),
    )
    assert not keys.means(Key("ctrl+t"), "tasks")


@pytest.mark.parametrize(
    ("action", "key", "why"),
    [
        ("tasks", "ctrl+o", "ctrl+o is also the key for expand"),
        ("tasks", "ctrl+a", "ctrl+a is also the key for line_start"),
        ("list_stop", "ctrl+c", "ctrl+c is also the key for interrupt"),
        ("tasks", "t", "t is needed for typing"),
        ("tasks", "hyper+t", "'hyper+t' is not a key"),
        ("taks", "f2", "there is no such action"),
    ],
)
def test_a_bad_rebinding_is_reported_and_ignored(action, key, why):
    keys = Keymap({action: [key]})
    assert keys.problems == [f"config.toml: keys.{action} is ignored: {why}"]
    assert keys.keys("tasks") == ("ctrl+t",)


@pytest.mark.parametrize("action", ["allow", "allow_always", "reject", "card_down", "list_allow"])
def test_no_key_of_ordinary_typing_can_be_bound_to_answer(action):
    for key in (
        "a",
        "A",
        "1",
        "space",
        "enter",
        "tab",
        "shift+enter",
        "alt+enter",
        "ctrl+j",
        "end",
    ):
        assert Keymap({action: [key]}).keys(action) == Keymap().keys(action), key
    assert Keymap({action: ["alt+y", "f9"]}).keys(action) == ("alt+y", "f9")


async def test_keys_from_the_config_drive_dispatch_hints_and_help(world, open_tui):
    world.config('[keys]\nnext_mode = "f2"\ntheme = "ctrl+o"\n')
    async with open_tui() as tui:
        assert "keys.theme is ignored: ctrl+o is also the key for expand" in tui.screen
        assert "◆ plan · f2" in await tui.play("<f2><wait:idle>")
        assert "f2                    next mode" in await tui.play("/help<enter>")
