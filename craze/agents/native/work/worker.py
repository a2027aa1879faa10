"""`BackgroundTask`, a shell command or a sub-agent, and the actor that carries one out."""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias, assert_never

import trio

from actors import ActorGone, Mailbox, Ref, Started, open_tasks
from craze.agents.native.event_sink import EventSink
from craze.errors import Failure
from craze.system.redaction import Redactor
from protocol.control.events import SubagentChange, SubagentEvent
from protocol.control.tools import Subagent
from protocol.frozen import frozen
from protocol.text import KIB, truncate_bytes
from protocol.times import format_time

JOB = "bash job"
_ROW_TEXT = 8 * KIB


@frozen
class StopWork:
    pass


@frozen
class WorkFinished:
    error: str = ""


WorkerMessage: TypeAlias = StopWork | WorkFinished


class BackgroundTask(ABC):
    """A shell command or a sub-agent. Clients see its row once it is `listed`."""

    ref: Ref[WorkerMessage]

    def __init__(self, row: Subagent, events: EventSink, redactor: Redactor) -> None:
        self.row = replace(
            redactor.within(row), status="running", started_at=format_time(time.time())
        )
        self.id = row.id
        self.listed = False
        self.ended = trio.Event()
        self._events, self._redactor = events, redactor
        self._began = trio.current_time()

    @property
    def is_job(self) -> bool:
        return self.row.subagent_type == JOB

    @abstractmethod
    async def carry_out(self) -> None:
        """Do the work, or raise `Failure`."""

    @abstractmethod
    def summary(self) -> str:
        """What the row shows once the work has ended."""

    @abstractmethod
    def result(self) -> str:
        """The text for the model, redacted and within the output limits."""

    def update(self, change: SubagentChange = "progress", /, **fields: Any) -> None:
        """Change the row, and report it if the work is listed. `spawned` lists it."""
        elapsed = round((trio.current_time() - self._began) * 1000)
        self.row = replace(self.row, duration_ms=elapsed, **self._redactor.within_each(fields))
        self.listed |= change == "spawned"
        if self.listed:
            prompt, output = (
                truncate_bytes(t, _ROW_TEXT) for t in (self.row.prompt, self.row.output)
            )
            self._events.emit(
                SubagentEvent(replace(self.row, prompt=prompt, output=output), change)
            )

    async def stop(self) -> None:
        """Stop the work and wait for its end.

        This is shielded, which is safe since a stop is bounded.
        """
        with trio.CancelScope(shield=True):
            with suppress(ActorGone):
                await self.ref.tell(StopWork())
            await self.ended.wait()


async def worker(
    started: Started[None], work: BackgroundTask, on_end: Callable[[BackgroundTask], None]
) -> None:
    """Run `work` until it ends or is stopped. In any case, finish its row and call `on_end`."""
    status, error = "cancelled", ""
    try:
        with Mailbox[WorkerMessage](4) as mailbox:
            work.ref = mailbox.ref
            async with open_tasks() as tasks:
                tasks.start_soon(_carry_out, work.carry_out, mailbox.ref)
                started(None)
                match message := await anext(aiter(mailbox)):
                    case WorkFinished(error):
                        status = "failed" if error else "completed"
                    case StopWork():
                        pass
                    case _:
                        assert_never(message)
    except Exception as crash:
        status, error = "failed", f"it crashed: {crash!r}"
        raise
    finally:
        ending = {"status": status, "error": error, "ended_at": format_time(time.time())}
        work.update("finished", output=work.summary(), activity="", **ending)
        work.ended.set()
        on_end(work)


async def _carry_out(job: Callable[[], Awaitable[None]], owner: Ref[WorkerMessage]) -> None:
    try:
        await job()
    except Failure as failure:
        await owner.tell(WorkFinished(str(failure)))
    else:
        await owner.tell(WorkFinished())
