from dataclasses import replace

import pytest
import trio

from actors import Fence, Ticket
from craze.host.command_dispatcher import Receipts
from craze.session import agent_reports, queue_rules, turns
from craze.session.auto_answers import automatic_answer
from craze.session.event_log import LogSubscription
from craze.session.turn_runner import TurnRunner
from craze.session.unsent import UnsentPrompts
from tests.simulation.sessions.host import simulate


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 300), marks=pytest.mark.long)])
def test_the_invariants_hold(seeds):
    assert {"idle", "session.stop"} <= {*map(simulate, seeds)}


def test_a_stop_may_overtake_the_agents_refusal():
    assert simulate(44811) == "session.stop"


async def admit_unseen(fence, wait=trio.lowlevel.checkpoint):
    """The watcher counts, and work slips in before it acts on the count."""
    await wait()
    return Ticket(set())


def keep_no_receipt(receipts, key, outcome, now):
    """A command whose answer crosses a cut connection is then run again."""
    del receipts._running[key]


def end_at_once(subscription, reason, end=LogSubscription.end):
    """The reset overtakes the events that the attachment has not taken yet."""
    subscription._items.clear()
    end(subscription, reason)


def forget(unsent, rows, why):
    """The prompts behind a failed turn vanish."""


async def drop_words(runner, text, cause, *, turn_is_over):
    """The agent gets the rejection, and not its reason."""


def queue_the_text(rows, text, images, *more, add=queue_rules.add):
    return add(rows, text, (), *more)


def answer_in_any_mode(opened, spec, **facts):
    return automatic_answer(opened, replace(spec, mode=""), **facts)


@pytest.mark.long
@pytest.mark.parametrize(
    ("owner", "name", "fault", "complaint"),
    [
        (Fence, "admit", admit_unseen, "an idle exit cut"),
        (
            Receipts,
            "finish",
            keep_no_receipt,
            "lost or repeated|twice|refused prompt ran|ran more|ran again",
        ),
        (LogSubscription, "end", end_at_once, "before the last event"),
        (UnsentPrompts, "keep", forget, "vanished unsent"),
        (turns, "is_check_due", lambda state: False, "its check has not passed"),
        (TurnRunner, "send_answer_text", drop_words, "never reached the agent"),
        (queue_rules, "add", queue_the_text, "lost its images"),
        (agent_reports, "automatic_answer", answer_in_any_mode, "approved in (plan|ask) mode"),
    ],
    ids=[
        "no fence",
        "no receipt",
        "early reset",
        "nothing kept",
        "no check",
        "no words",
        "no images",
        "no mode",
    ],
)
def test_a_race_that_is_put_in_is_caught(owner, name, fault, complaint, monkeypatch):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match=complaint) as caught:
        list(map(simulate, range(1000)))
    assert caught.value.__notes__[-1].startswith("seed ")
