"""Permission, question and plan cards, and the plan offer."""

import pytest

from craze.tui.dialogs.help import Help
from craze.tui.events import Key


@pytest.mark.parametrize(
    ("keys", "outcome"),
    [("y", "allow-once"), ("A", "allow-always"), ("2", "reject-once"), ("<esc>", "cancelled")],
)
async def test_a_permission(open_tui, keys, outcome):
    async with open_tui("permission", no_force=True) as tui:
        screen = await tui.play("go<enter><wait:card>zz")
        assert "echo hello  [a]llow once  [A]lways  [n] reject" in screen
        assert "Waiting for your answer" in screen
        screen = await tui.play(f"{keys}<wait:idle>")
        assert outcome in screen
        assert "zz" not in screen


async def test_two_cards_come_one_after_the_other_and_take_a_click(open_tui):
    async with open_tui("permission-two", no_force=True) as tui:
        await tui.play("go<enter><wait:text:permission echo one>a<wait:text:permission echo two>")
        await tui.click("reject")
        assert "permission: allow-once reject-once" in await tui.play("<wait:idle>")


async def test_a_card_closes_a_dialog_and_spares_a_word_being_typed(world, open_tui):
    async with open_tui(no_force=True) as tui:
        await tui.play(f"hold {(gate := world.fifo())}<enter>run permission<enter>")
        await tui.steps(Key("c", at=100.0))
        tui.headless.stage.open(Help(tui.headless.stage.keys, []))
        world.release(gate)
        assert "╭" not in await tui.play("<wait:card>")
        assert "❯ ca" in await tui.steps(Key("a", at=100.1))
        assert tui.view.card
        await tui.steps(Key("a", at=101.0))
        await tui.see("permission: allow-once")


async def test_questions_are_answered_in_turn_or_skipped(open_tui):
    async with open_tui("ask") as tui:
        assert "question 1/2  Which colour?" in await tui.play("go<enter><wait:card>")
        assert "[✓] Tests" in await tui.play("<down><enter><space>3")
        screen = await tui.play("<enter><wait:idle>")
        assert "? Which colour? → Blue\n  ? Which checks? → Lint, Tests" in screen
        assert "? Two questions → skipped" in await tui.play(
            "go<enter><wait:card>1<esc><wait:idle>"
        )


async def test_a_plan_card_is_rejected_and_then_accepted(open_tui):
    async with open_tui("plan") as tui:
        screen = await tui.play("go<enter><wait:card>")
        assert "PLAN Fake plan" in screen
        assert "plan Fake plan  [a]ccept  [r]eject  esc cancel" in screen
        assert "plan Fake plan → rejected" in await tui.play("r<wait:idle>")
        assert "plan Fake plan → accepted" in await tui.play("go<enter><wait:card>a<wait:idle>")


async def test_enter_implements_the_plan_that_a_turn_ended_with(open_tui):
    async with open_tui("planmode") as tui:
        assert "enter implements this plan" in await tui.play("go<enter><wait:idle>")
        assert "enter implements" not in await tui.play("<esc>")
        screen = await tui.play("again<enter><wait:idle><enter><wait:text:implemented:>")
        assert "mode → agent" in screen
        assert "implemented: Implement the plan above." in screen
