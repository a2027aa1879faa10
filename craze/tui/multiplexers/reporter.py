"""A task for each multiplexer, so that the screen never waits for one."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Protocol

import trio

from actors import Latest, open_tasks
from craze.errors import Failure
from craze.tui.multiplexers.pane_status import PaneStatus, standing_of
from craze.tui.multiplexers.targets import reporting_targets
from craze.tui.state.view import SessionView

IDLE_DELAY_SECONDS = 0.25
RELEASE_SECONDS = 1
_BACKLOG = 16


class Multiplexer(Protocol):
    async def report(self, standing: PaneStatus) -> None: ...

    async def release(self) -> None: ...


class Reporter:
    """Made by `open_reporter`. With no multiplexer it does nothing."""

    def __init__(self, multiplexers: Mapping[str, Multiplexer]) -> None:
        self.failures: dict[str, str] = {}
        """The first of each multiplexer."""
        self._multiplexers = dict(multiplexers)
        # When one is full, its oldest report is dropped.
        self._backlogs = {name: deque[PaneStatus](maxlen=_BACKLOG) for name in multiplexers}
        self._latest = Latest[PaneStatus | None](None)
        self._reporting = trio.CancelScope()

    def see(self, view: SessionView) -> None:
        standing = standing_of(view) if self._multiplexers else None
        if standing and standing != self._latest.value:
            for backlog in self._backlogs.values():
                backlog.append(standing)
            self._latest.publish(standing)

    async def release(self) -> None:
        """The last word. It is said once, even if the caller is being cancelled."""
        self._reporting.cancel()
        leaving, self._multiplexers = self._multiplexers, {}
        with trio.move_on_after(RELEASE_SECONDS, shield=True):
            async with trio.open_nursery() as releases:
                for name, multiplexer in leaving.items():
                    releases.start_soon(self._noting, name, multiplexer.release)

    async def _run(self) -> None:
        with self._reporting:
            async with trio.open_nursery() as tasks:
                for name, multiplexer in self._multiplexers.items():
                    tasks.start_soon(self._keep_told, name, multiplexer)

    async def _keep_told(self, name: str, multiplexer: Multiplexer) -> None:
        backlog = self._backlogs[name]
        while True:
            await self._latest.wait_for(lambda _: backlog)
            standing = backlog.popleft()
            if standing.state == "idle":  # So that a draining queue never looks finished.
                with trio.move_on_after(IDLE_DELAY_SECONDS):
                    await self._latest.wait_for(lambda _: backlog)
                    continue
            await self._noting(name, partial(multiplexer.report, standing))

    async def _noting(self, name: str, job: Callable[[], Awaitable[None]]) -> None:
        try:
            await job()
        except Failure as failure:
            self.failures.setdefault(name, str(failure))


@asynccontextmanager
async def open_reporter(environ: Mapping[str, str]) -> AsyncIterator[Reporter]:
    """An empty `environ` turns reporting off."""
    reporter = Reporter({name: _multiplexer(name, environ) for name in reporting_targets(environ)})
    async with open_tasks() as tasks:
        tasks.start_soon(reporter._run)
        try:
            yield reporter
        finally:
            await reporter.release()


def _multiplexer(name: str, environ: Mapping[str, str]) -> Multiplexer:
    from craze.tui.multiplexers.herdr import Herdr
    from craze.tui.multiplexers.roost import Roost

    return Herdr(environ) if name == "herdr" else Roost(environ)
