"""Detecting the multiplexers that craze runs in, and sending them reports in the background."""

import re
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Protocol

import trio

from actors import Latest, open_tasks
from craze.errors import Failure
from craze.tui.multiplexers.herdr import Herdr
from craze.tui.multiplexers.pane_status import PaneStatus, pane_status_of
from craze.tui.multiplexers.roost import Roost
from craze.tui.state.session_view import SessionView

IDLE_DELAY_SECONDS = 0.25
RELEASE_SECONDS = 1
_BACKLOG = 16


def reporting_targets(environ: Mapping[str, str]) -> list[str]:
    """Return the names of the multiplexers that the environment says craze runs in."""
    in_herdr = (
        environ.get("HERDR_ENV") == "1"
        and environ.get("HERDR_SOCKET_PATH")
        and environ.get("HERDR_PANE_ID")
    )
    in_roost = environ.get("ROOST_SOCKET") and re.fullmatch(
        r"0*[1-9][0-9]*", environ.get("ROOST_TAB_ID", "")
    )
    return [name for name, applies in (("herdr", in_herdr), ("roost", in_roost)) if applies]


class Multiplexer(Protocol):
    async def report(self, status: PaneStatus) -> None: ...

    async def release(self) -> None: ...


class Reporter:
    """Queues status reports, and sends them from one task for each multiplexer.

    So the screen never waits for a multiplexer. `open_reporter` makes one.
    """

    def __init__(self, multiplexers: Mapping[str, Multiplexer]) -> None:
        self.failures: dict[str, str] = {}
        """The first error from each multiplexer, by its name."""
        self._multiplexers = dict(multiplexers)
        # A full backlog drops its oldest report.
        self._backlogs = {name: deque[PaneStatus](maxlen=_BACKLOG) for name in multiplexers}
        self._latest = Latest[PaneStatus | None](None)
        self._reporting = trio.CancelScope()

    def update(self, view: SessionView) -> None:
        """Queue a report if the session's status has changed."""
        status = pane_status_of(view) if self._multiplexers else None
        if status and status != self._latest.value:
            for backlog in self._backlogs.values():
                backlog.append(status)
            self._latest.publish(status)

    async def release(self) -> None:
        """Stop reporting, and give each pane back. It runs once, even under cancellation."""
        self._reporting.cancel()
        multiplexers, self._multiplexers = self._multiplexers, {}
        with trio.move_on_after(RELEASE_SECONDS, shield=True):
            async with trio.open_nursery() as releases:
                for name, multiplexer in multiplexers.items():
                    releases.start_soon(self._record_failure, name, multiplexer.release)

    async def _run(self) -> None:
        with self._reporting:
            async with trio.open_nursery() as tasks:
                for name, multiplexer in self._multiplexers.items():
                    tasks.start_soon(self._send_reports, name, multiplexer)

    async def _send_reports(self, name: str, multiplexer: Multiplexer) -> None:
        backlog = self._backlogs[name]
        while True:
            await self._latest.wait_for(lambda _: backlog)
            status = backlog.popleft()
            if status.state == "idle":  # Wait, in case a queued prompt is about to run.
                with trio.move_on_after(IDLE_DELAY_SECONDS):
                    await self._latest.wait_for(lambda _: backlog)
                    continue
            await self._record_failure(name, partial(multiplexer.report, status))

    async def _record_failure(self, name: str, job: Callable[[], Awaitable[None]]) -> None:
        try:
            await job()
        except Failure as failure:
            self.failures.setdefault(name, str(failure))


@asynccontextmanager
async def open_reporter(environ: Mapping[str, str]) -> AsyncIterator[Reporter]:
    """Run a `Reporter` for the length of a block. An empty `environ` turns reporting off."""
    reporter = Reporter({name: _multiplexer(name, environ) for name in reporting_targets(environ)})
    async with open_tasks() as tasks:
        tasks.start_soon(reporter._run)
        try:
            yield reporter
        finally:
            await reporter.release()


def _multiplexer(name: str, environ: Mapping[str, str]) -> Multiplexer:

    return Herdr(environ) if name == "herdr" else Roost(environ)
