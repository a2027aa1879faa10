"""The transcript of a session that has no host, from its journals on this machine or another."""

from dataclasses import replace

import trio

from craze.client.machines.machine import Machine
from craze.client.machines.transfer import ask_machine
from craze.fleet.sessions import read_fleet
from craze.store.earlier_runs import earlier_runs, session_runs
from protocol.control.snapshot import Entry
from protocol.transcript.model import SessionModel
from protocol.transcript.snapshots import restore
from protocol.transfer import ReadTranscript, SavedTranscript


async def saved_transcript(machine: Machine, session_id: str) -> tuple[SessionModel, str]:
    """Return the session's model and its directory. Raises `Failure`.

    A session that has not started has one entry: the prompt that it will get.
    """
    if machine.is_local:
        return await trio.to_thread.run_sync(_fold_journals, session_id, abandon_on_cancel=True)
    saved = await ask_machine(machine, ReadTranscript(session_id), SavedTranscript)
    return restore(saved.snapshot), saved.workspace


def _fold_journals(session_id: str) -> tuple[SessionModel, str]:
    fleet = read_fleet()
    session, model = fleet.find(session_id), SessionModel("saved")
    history, problems = earlier_runs(session_runs(session.workspace, session.id), "").history()
    model.fold_history(history, lambda event: event)
    if waiting := fleet.waiting.get(session.id):
        model.main.append(Entry("", "user", waiting.start.prompt), waiting.record.created_at)
    for problem in problems:
        model.main.note(problem, "")
    model.settings = replace(model.settings, title=session.title)
    return model, session.workspace
