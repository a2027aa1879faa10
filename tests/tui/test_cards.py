"""Permission, question and plan cards, and the plan offer."""

import string

import pytest

from craze.store.prompt_history import read_history
from craze.tui.dialogs.pager import HelpDialog
from craze.tui.dialogs.picker import HistoryPicker
from craze.tui.events import Key
from craze.tui.keymap import Keymap
from craze.tui.start_screen import StartScreen
from craze.tui.state.card import CardState
from protocol.control.asks import Answer, Permission, PermissionOption

TYPING = [*string.printable.strip(), "space", "tab", "backspace", "delete", "alt+y", "ctrl+j"]


@pytest.mark.parametrize(
    ("keys", "outcome"),
    [("<ctrl-alt-a>", "allow-always"), ("<up><enter>", "reject-once"), ("<esc>", "cancelled")],
)
async def test_a_permission(open_tui, keys, outcome):
    async with open_tui("permission", no_force=True) as tui:
        screen = await tui.play("go<enter><wait:card>")
        assert "permission echo hello\n· Allow once  ctrl+alt+y\n" in screen
        assert "Waiting for your answer" in screen
        assert outcome in await tui.play(f"{keys}<wait:idle>")


@pytest.mark.parametrize(
    ("script", "words", "note", "heard"),
    [
        ("permission", "wait, keep it", "echo hello → rejected", "I rejected `echo hello`"),
        ("plan", "change step 2", "plan Fake plan → rejected", "I rejected the plan"),
    ],
)
async def test_typing_approves_nothing_and_is_the_reason(open_tui, script, words, note, heard):
    async with open_tui(no_force=True) as tui:
        await tui.play(f"run {script}<enter><enter><wait:card><enter><enter>")
        for name in TYPING:  # Any key also takes back the row that an arrow chose.
            tui.view.draft.set("")
            await tui.steps(Key("down"), Key(name))
            assert tui.view.card_state.cursor is None, name
        await tui.play("<ctrl-c><paste:y\\na\\n><ctrl-c>")
        assert "enter rejects with this reason" in await tui.play(words)
        screen = await tui.play(f"<enter><enter><wait:text:❯ {heard}: {words}><wait:idle>")
        assert f"{note}: {words}" in screen


async def test_two_cards_come_one_after_the_other_and_take_a_click(open_tui):
    async with open_tui("permission-two", no_force=True) as tui:
        await tui.play("go<enter><wait:text:permission echo one><down><enter><enter>")
        await tui.play("<wait:text:permission echo two><enter>")
        await tui.click("Reject")
        assert "permission: allow-once reject-once" in await tui.play("<wait:idle>")


async def test_a_card_leaves_a_dialog_and_a_draft_alone(world, open_tui):
    async with open_tui(no_force=True) as tui:
        await tui.play(f"hold {(gate := world.fifo())}<enter>run permission-two<enter>and then")
        tui.headless.screens.open(HelpDialog(tui.headless.screens.keys, []))
        world.release(gate)
        assert "╭─ help" in await tui.play("<wait:card><down>")
        assert "enter queues your draft" in await tui.play("<esc> say")
        await tui.play("<down><enter><wait:text:permission echo two>")
        await tui.play(" so<enter><enter><wait:text:1 queued>")
        assert [row.text for row in tui.view.model.queue] == ["and then say so"]
        assert "╭─ help" in await tui.play("/help<enter>")
        await tui.play("<esc><ctrl-alt-n><wait:text:permission: allow-once reject-once>")


async def test_questions_are_answered_in_turn_or_skipped(open_tui):
    async with open_tui("ask") as tui:
        screen = await tui.play("go<enter><wait:card><enter>")
        assert "question 1/2  Two questions" in screen
        assert "Which colour?" in screen
        assert "[✓] Tests" in await tui.play(
            "<down><down><enter><enter><down><space><down><down><space>"
        )
        screen = await tui.play("<enter><wait:idle>")
        assert "? Which colour? → Blue\n  ? Which checks? → Lint, Tests" in screen
        assert "? Two questions → skipped" in await tui.play("go<enter><wait:card><esc><wait:idle>")
        await tui.play("go<enter><wait:card>1 shade of teal<enter><down><space>and docs<enter>")
        await tui.see("? Which colour? → 1 shade of teal\n  ? Which checks? → Lint, and docs")
        await tui.see('❯ My answer to "Which colour?": 1 shade of teal')


async def test_a_plan_card_is_rejected_and_then_accepted(open_tui):
    async with open_tui("plan") as tui:
        screen = await tui.play("go<enter><wait:card>")
        assert "PLAN Fake plan" in screen
        assert "plan Fake plan\n· Accept  ctrl+alt+y\n· Reject  ctrl+alt+n" in screen
        assert "plan Fake plan → rejected" in await tui.play("<up><enter><wait:idle>")
        await tui.play("go<enter><wait:card><down><enter><wait:text:plan Fake plan → accepted>")


async def test_the_plan_that_a_turn_ended_with_is_implemented_only_on_purpose(open_tui):
    async with open_tui("planmode") as tui:
        screen = await tui.play("go<enter><wait:idle><enter><enter><wait:idle>")
        assert "↓ enter implements this plan" in screen
        assert "enter implements" not in await tui.play("<esc>")
        assert "❯ Implement this plan" in await tui.play("again<enter><wait:idle><down>")
        screen = await tui.play("<enter>and test<enter><wait:text:implemented: and test>")
        assert "mode → agent" in screen
        assert screen.index("❯ Implement the plan") < screen.index("❯ and test")
        assert "implemented: Implement the plan above." in screen


async def test_ctrl_c_and_ctrl_d_edit_half_typed_text_and_end_nothing(open_tui):
    async with open_tui() as tui:
        screens = tui.headless.screens
        assert "❯ half a thought" in await tui.play("xhalf a thought<ctrl-d><home><ctrl-d>")
        assert "half a thought" not in await tui.play("<ctrl-c>")
        assert "needle" not in await tui.play("<ctrl-s>needle<ctrl-d><ctrl-c>")
        await tui.play("<esc>")
        screens.open(picker := HistoryPicker(screens.keys, ["one"]))
        await tui.play("filter<ctrl-d><ctrl-c>")
        assert (screens.dialog, picker.query.text) == (picker, "")
        assert read_history() == ["half a thought"]
        assert "❯ half a thought" in await tui.play("<esc><up>")
        await tui.quit("<ctrl-c><ctrl-d>")


def test_the_start_screen_keeps_what_was_typed_ahead(world):
    left = []
    start_screen = StartScreen(Keymap(), lambda: left.append(True))
    for name in ("h", "i", "ctrl+d", "ctrl+c"):
        start_screen.handle(Key(name))
    assert (left, start_screen.typed_ahead, read_history()) == ([], [], ["hi"])
    start_screen.handle(Key("ctrl+d"))
    assert left


@pytest.mark.parametrize(
    ("kinds", "answer"),
    [
        (("allow_once", "reject_always", "reject_once"), Answer("reject_once")),
        (("allow_once", "reject_always"), Answer(cancel=True)),
        (("allow_once",), Answer(cancel=True)),
    ],
)
def test_the_reject_key_never_picks_never(kinds, answer):
    card = CardState(Permission(options=tuple(PermissionOption(k, k, k) for k in kinds)))
    assert [row.answer for row in card.rows if row.action == "reject"] == [answer]
    assert {row.label for row in card.rows} >= set(kinds)
