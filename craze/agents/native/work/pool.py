"""All of a session's workers, and the background results that the model has yet to get."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from actors import Latest, Supervisor, open_supervisor
from craze.agents.native.prompts import prompt_text
from craze.agents.native.tools.call import SideEffects
from craze.agents.native.tools.outcome import ToolError
from craze.agents.native.transcript.entries import Launched, MessageEntry
from craze.agents.native.transcript.history import user_text
from craze.agents.native.work.worker import BackgroundTask, worker


def work_id(kind: str) -> str:
    return f"{kind}-{os.urandom(4).hex()}"


class WorkerPool:
    """The model gets each background result once: from `pop_results` or from `collect`."""

    def __init__(self, supervisor: Supervisor) -> None:
        self.running: dict[str, BackgroundTask] = {}
        self.finished: dict[str, BackgroundTask] = {}
        self.changes = Latest(0)
        self._delivered: set[str] = set()
        self._supervisor = supervisor

    async def start(self, work: BackgroundTask, on_end: Callable[[], None] = lambda: None) -> None:
        """Start a worker. This is shielded, so the caller always learns that the work has begun."""

        def ended(work: BackgroundTask) -> None:
            del self.running[work.id]
            if work.row.background:
                self.finished[work.id] = work
            on_end()
            self._changed()

        self.running[work.id] = work
        with trio.CancelScope(shield=True):
            await self._supervisor.start(work.id, worker, work, ended, on_crash="isolate")

    def launched(self, work: BackgroundTask, output: Path, effects: SideEffects) -> None:
        """Record that `work` goes on in the background, so a resume can tell if it was lost."""
        effects.launched.append(Launched(work.id, work.row.description, str(output)))
        self._changed()

    def in_background(self, *, jobs: bool) -> list[BackgroundTask]:
        return [w for w in self.running.values() if w.row.background and w.is_job == jobs]

    def find(self, wanted: str, *, job: bool) -> BackgroundTask:
        """Find a job or sub-agent by the id that the model gave. Raises `ToolError`."""
        known = {w.id: w for w in (self.running | self.finished).values() if w.row.background}
        if wanted in known and known[wanted].is_job == job:
            return known[wanted]
        if wanted in self._delivered:
            raise ToolError(f"{wanted} has ended, and its result has already been given to you.")
        ids = ", ".join(work.id for work in known.values() if work.is_job == job) or "none"
        raise ToolError(f"There is no {'job' if job else 'sub-agent'} {wanted}. Known: {ids}.")

    def collect(self, work: BackgroundTask, effects: SideEffects) -> str:
        """Hand over the result of work that has ended, for a tool to return."""
        if work.id not in self.finished:
            raise ToolError(f"The result of {work.id} has already been given to you.")
        effects.delivered.append(work.id)
        return self._hand_over(work)

    def pop_results(self, *, jobs: bool) -> list[MessageEntry]:
        """Hand over the waiting results as messages. Those of jobs only if `jobs` is set."""
        return [
            MessageEntry(message=user_text(self._announced(work)), subagent_results=(work.id,))
            for work in list(self.finished.values())
            if jobs or not work.is_job
        ]

    def results_due(self, *, jobs: bool) -> list[BackgroundTask]:
        """The ended work that is worth a wake. Work that a person stopped is not."""
        ended = self.finished.values()
        return [w for w in ended if w.row.status != "cancelled" and (jobs or not w.is_job)]

    def _announced(self, work: BackgroundTask) -> str:
        about = {"id": work.id, "description": work.row.description}
        return prompt_text("background_result", result=self._hand_over(work), **about)

    def _hand_over(self, work: BackgroundTask) -> str:
        self._delivered.add(self.finished.pop(work.id).id)
        self._changed()
        return work.result()

    def _changed(self) -> None:
        self.changes.publish(self.changes.value + 1)


@asynccontextmanager
async def open_worker_pool() -> AsyncIterator[WorkerPool]:
    async with open_supervisor() as supervisor:
        pool = WorkerPool(supervisor)
        try:
            yield pool
        finally:  # Stop them all at once, so that their grace periods do not add up.
            with trio.CancelScope(shield=True):
                async with trio.open_nursery() as stops:
                    for work in pool.running.values():
                        stops.start_soon(work.stop)
