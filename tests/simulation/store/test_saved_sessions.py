from collections import Counter
from contextlib import nullcontext
from itertools import chain

import pytest

from craze.fleet import deletion, purge
from craze.store import index, index_rules
from craze.workspace import trust
from tests.simulation.harness import is_caught
from tests.simulation.store.saved_sessions import simulate_saved_sessions
from tests.simulation.store.trust import simulate_trust


@pytest.mark.parametrize("seeds", [range(15), pytest.param(range(15, 70), marks=pytest.mark.long)])
def test_sessions_last_until_they_are_purged(seeds):
    seen = sum(map(simulate_saved_sessions, seeds), Counter())
    assert len(seen) >= (4 if seeds.start else 1), seen


def test_no_answer_about_trust_is_lost():
    answers = set(chain.from_iterable(map(simulate_trust, range(25))))
    assert answers == {None, "upgraded", "trusted", "declined"}


def do_nothing(*_, **__):
    pass


def no_lock(*_):
    return nullcontext(nullcontext())


SESSIONS, TRUST = simulate_saved_sessions, simulate_trust
FAULTS = {
    "no migration": (SESSIONS, index, "lost_rows", lambda _: [], "forgotten"),
    "no claim": (SESSIONS, deletion, "claim_session", no_lock, "a running session was purged"),
    "no second look": (SESSIONS, deletion, "_refuse_if_restored", do_nothing, "restored"),
    "no mark": (SESSIONS, deletion, "mark_restored", do_nothing, "a restore was lost"),
    "no rename": (SESSIONS, index, "retitled", lambda row, *_: row, "title was lost"),
    "a clock is believed": (
        SESSIONS,
        index_rules,
        "_newest_time",
        lambda row, _: row.updated_at,
        "older row",
    ),
    "nothing for a rerun": (SESSIONS, purge, "_keep_for_a_rerun", do_nothing, "did not finish"),
    "no trust lock": (TRUST, trust, "require_lock", no_lock, "the answer is|failed"),
    "a late upgrade": (TRUST, trust, "ensure_trust_file", do_nothing, "the answer is upgraded"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    simulate, owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate, complaint, range(2000))
