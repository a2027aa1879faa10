"""The web's screens and its pairing. `test_clients.py` has a session's page."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest
import trio

from craze.errors import Failure
from craze.fleet.listing.feed import Feed
from craze.store import devices
from craze.store.reviews import ReviewStore
from craze.system.ids import uuid7
from craze.tasks import comments
from craze.web import app, connection, pairing
from craze.web.connection import UNCONFIRMED, SharedByPages
from craze.web.finisher import Finisher
from craze.web.screen import ActionDone
from craze.web.screens import asks, inbox
from craze.web.screens.create import CreateScreen
from craze.web.screens.review import ChangesScreen
from tests.simulation.harness import is_caught
from tests.simulation.sessions.test_clients import run_each_copy
from tests.simulation.web.inbox import simulate_inbox
from tests.simulation.web.new_session import simulate_new_session
from tests.simulation.web.pairing import simulate_pairing
from tests.simulation.web.reviews import simulate_review

REACHED = {
    simulate_inbox: {"", UNCONFIRMED, "this has already been answered"},
    simulate_review: {"comment", "edit", "remove", "send", "land", "pull"},
    simulate_new_session: {"", UNCONFIRMED, "set: "},
    simulate_pairing: {None, pairing.BAD_CODE, pairing.NOT_PAIRED, pairing.TOO_MANY_ATTEMPTS},
}


@pytest.mark.parametrize("simulate", REACHED)
def test_the_invariants_hold(simulate):
    assert sum(map(simulate, range(3)), Counter())


@pytest.mark.long
@pytest.mark.parametrize("simulate", REACHED)
def test_each_outcome_is_reached(simulate):
    missing = set(REACHED[simulate])
    assert any(not (missing := missing - set(simulate(seed))) for seed in range(3, 200))


async def confirm_a_late_answer(session, form):
    with suppress(Failure):
        await asks.send_answer(session, form)


async def answer_in_any_session(screen, action):
    """Every session has a `perm-1`."""
    for _, ask in screen._asks()[:1]:
        dialer = ask.machine.session_dialer(ask.session.host_id)
        async with inbox.connect_briefly(ask.machine, dialer) as session:
            fields = ("incarnation", ask.session.incarnation), *action.fields
            await asks.send_answer(session, replace(action, fields=fields))
    return ActionDone()


async def refuse(*_):
    raise Failure("this has already been answered")


async def read_once(screen, machine):
    screen._by_machine[machine] = await inbox.read_inbox([screen.machine_named(machine)])
    screen.changed()


async def hide_saved_sessions(*_):
    return ()


async def keep_the_comments(session, send=comments.send_comments):
    before = ReviewStore(session.id).read().comments
    sent = await send(session)
    await ReviewStore(session.id).update(lambda record: replace(record, comments=before))
    return sent


async def do_nothing(*_):
    pass


async def trust_the_memory(screen, form, finish=ChangesScreen._finish):
    return await finish(screen, replace(form, fields=(("seen", screen._shown_work), *form.fields)))


def cancel_with_the_page(link, close=connection._Connection.close_panes):
    link._shared.listing.finisher.cancel("session-1")
    close(link)


def begin_regardless(finisher, session_id, title, job, begin=Finisher.begin):
    finisher.runs.pop(session_id, None)
    begin(finisher, session_id, title, job)


async def forget_the_result(finisher, run, job, carry_out=Finisher._carry_out):
    await carry_out(finisher, run, job)
    run.result, run.error = None, "it failed"


async def use_a_new_id(screen, machine, form, call_for=CreateScreen._call_for):
    return replace(await call_for(screen, machine, form), request_id=uuid7())


async def leave_out_the_prompt(screen, machine, form, call_for=CreateScreen._call_for):
    return replace(await call_for(screen, machine, form), prompt=None)


async def keep_the_codes(edit, change=devices._change):
    return await change(lambda saved: replace(edit(saved), codes=edit(saved).codes or saved.codes))


def never_expire(pairings, now):
    return [*pairings.codes]


async def never_notice(device):
    await trio.sleep_forever()


FAULTS = {
    simulate_inbox: {
        "a late answer": (inbox, "send_answer", confirm_a_late_answer, "did not count"),
        "a wrong ask": (inbox.InboxScreen, "act", answer_in_any_session, "reached another ask"),
        "a false refusal": (inbox, "send_answer", refuse, "is open, yet"),
        "a stale inbox": (inbox.InboxScreen, "_follow", read_once, "the inbox shows"),
        "a lost row": (Feed, "_read_saved", hide_saved_sessions, "the list shows"),
    },
    simulate_review: {
        "no clearing": (comments, "send_comments", keep_the_comments, "sent twice"),
        "no look": (comments, "has_prompt", do_nothing, "sent twice"),
        "no prompt": (comments, "send_only", do_nothing, "is lost"),
        "no removal": (comments, "remove_comments", do_nothing, "removed, and sent"),
        "unseen work": (ChangesScreen, "_finish", trust_the_memory, "was not seen"),
        "no sleep": (connection._Connection, "close_panes", cancel_with_the_page, "cut off"),
        "no turns": (Finisher, "begin", begin_regardless, "two ran at once"),
        "no receipt": (SharedByPages, "run_once", run_each_copy, "one too many"),
        "a false report": (Finisher, "_carry_out", forget_the_result, "shows as"),
    },
    simulate_new_session: {
        "no request id": (CreateScreen, "_call_for", use_a_new_id, "started 2 sessions"),
        "no first prompt": (CreateScreen, "_call_for", leave_out_the_prompt, "draft is lost"),
        "a setting twice": (SharedByPages, "run_once", run_each_copy, "set, but"),
    },
    simulate_pairing: {
        "a used code": (devices, "_change", keep_the_codes, "got in|worked twice"),
        "an old code": (devices, "_unexpired", never_expire, "got in"),
        "no limit": (pairing.PairingAttempts, "count", lambda _: None, "too many wrong"),
        "no cut": (app, "wait_for_revocation", never_notice, "still connected"),
    },
}
_PLANTED = {
    name: (simulate, *each) for simulate in FAULTS for name, each in FAULTS[simulate].items()
}


@pytest.mark.long
@pytest.mark.parametrize("planted", _PLANTED)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    simulate, owner, name, fault, complaint = _PLANTED[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate, complaint)
