"""Opening the store of a session's results, for the host that is about to run it."""

from contextlib import suppress
from dataclasses import replace

from craze.errors import Failure
from craze.store.index_rules import IndexRow
from craze.store.journal_reader import unrun_prompts
from craze.store.turn_results import RUN_ENDED, Prompts, ResultStore, UnsentPrompt
from craze.store.unfinished_turn import with_journaled_work
from protocol.control.events import Row


def results_for(session_id: str, row: IndexRow | None, *, keeps_text: bool) -> ResultStore:
    """It takes over what only the journal has.

    That is the work of a turn whose host died, and the first release's unsent prompts.
    """
    store = ResultStore(session_id, keeps_text=keeps_text)
    if row and not store.folder.exists():
        waiting = tuple(
            UnsentPrompt(incarnation=row.incarnation, row=Row("", text), why=RUN_ENDED)
            for text in unrun_prompts(row.cwd, row.incarnation)
        )
        with suppress(Failure):  # The session tells of it, at its own first write.
            store.save_prompts(Prompts(waiting=waiting))
    elif row:
        with suppress(Failure):
            if (state := store.state()).running:
                running = with_journaled_work(state.running, row.cwd)
                store.save_state(replace(state, running=running))
    return store
