"""Runs landings and pull requests for the pages, so that they go on while a phone sleeps.

A stop of the server cancels them. That loses nothing, since either can be run again.
"""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import trio

from actors import Latest, Started, open_tasks
from craze.errors import Failure
from craze.system.files import os_error_text
from craze.tasks.session_work import WorkResult
from craze.tasks.work_access import OnProgress
from protocol.errors import ExpectedError

FinishJob: TypeAlias = Callable[[OnProgress], Awaitable[WorkResult]]

log = logging.getLogger(__name__)


@dataclass
class FinishRun:
    title: str
    steps: list[str] = field(default_factory=list)
    result: WorkResult | None = None
    error: str = ""
    """Why it ended without a result."""
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)

    @property
    def is_running(self) -> bool:
        return self.result is None and not self.error


class Finisher:
    _tasks: trio.Nursery

    def __init__(self) -> None:
        self.runs: dict[str, FinishRun] = {}
        """Each session's latest, until the user dismisses it."""
        self.revision = Latest(0)

    async def run(self, started: Started[None]) -> None:
        async with open_tasks() as self._tasks:
            started(None)
            await trio.sleep_forever()

    def begin(self, session_id: str, title: str, job: FinishJob) -> None:
        if (earlier := self.runs.get(session_id)) and earlier.is_running:
            raise Failure("this session's work is already being landed or pushed")
        self.runs[session_id] = run = FinishRun(title)
        self._tasks.start_soon(self._carry_out, run, job)
        self._changed()

    def cancel(self, session_id: str) -> None:
        if run := self.runs.get(session_id):
            run.scope.cancel()

    def dismiss(self, session_id: str) -> None:
        if (run := self.runs.get(session_id)) and not run.is_running:
            del self.runs[session_id]
            self._changed()

    async def _carry_out(self, run: FinishRun, job: FinishJob) -> None:
        def report(step: str) -> None:
            run.steps.append(step)
            self._changed()

        try:
            with run.scope:
                run.result = await job(report)
            run.error = "" if run.result else "stopped; you can try again"
        except ExpectedError as error:
            run.error = str(error)
        except OSError as error:
            run.error = os_error_text(error)
        except Exception:  # A bug in one must not cancel the others.
            log.exception("%s crashed", run.title)
            run.error = "craze hit a bug here; its output in the terminal has the details"
        self._changed()

    def _changed(self) -> None:
        self.revision.publish(self.revision.value + 1)
