"""Reads the turn results and unsent prompts of this machine's sessions from the disk."""

from collections.abc import Iterator
from contextlib import suppress

from craze.errors import Failure
from craze.fleet.sessions import Fleet, KnownSession
from craze.store.journal_events import EventReader
from craze.store.turn_results import ResultStore, UnsentPrompt
from protocol.control.results import ResultQuery, ResultSummary, TurnResult
from protocol.transcript.results import ResultFold, as_host_died


def stored_summary(session: KnownSession) -> ResultSummary | None:
    """Summarise the last result. A damaged file gives None, so that a listing can go on."""
    with suppress(Failure):
        store = ResultStore(session.id)
        return store.state().last if session.host else store.summary()
    return None


def unsent_prompts(session: KnownSession) -> tuple[UnsentPrompt, ...]:
    """List the prompts that never reached the agent, a killed host's queue included.

    Raises `Failure`.
    """
    prompts = ResultStore(session.id).prompts()
    return prompts.unsent if session.host else prompts.unsent + prompts.waiting


def recorded_result(fleet: Fleet, session: KnownSession, query: ResultQuery) -> TurnResult | None:
    """Find a result in the store, or else in the journals. It blocks.

    `craze prompt` and the first release stored no results, so their sessions have only journals.
    """
    found = None if session.host else ResultStore(session.id).find(query).result
    if found is None:
        for each in _journaled(fleet, session):
            found = each if query.matches(each) else found
    return found


def _journaled(fleet: Fleet, session: KnownSession) -> Iterator[TurnResult]:
    last = None
    for run in fleet.runs_of(session):
        origin = TurnResult(
            status="running",
            incarnation=run.incarnation,
            provider=run.provider,
            directory=run.workspace,
        )
        fold, now = ResultFold(origin, last), ""
        for seq, event in EventReader(run.path, with_replay=False):
            now = event.at
            if ended := fold.add(seq, event):
                yield ended
        last = fold.last
        if running := fold.running(now):
            is_live = session.host is not None and session.host.incarnation == run.incarnation
            yield (last := running if is_live else as_host_died(running))
