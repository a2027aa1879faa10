"""One run of the agent, as a child of the session: its life, its reports and calls on it."""

import logging
import traceback
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import trio

from actors import FenceRaised, Ref, Started, Ticket, open_tasks
from craze.agents.interface import Agent, AgentFailed, AgentLaunch, AgentReport
from craze.errors import Failure
from craze.session.config import SessionConfig
from craze.session.messages import (
    AgentCall,
    AgentCallDone,
    AgentExited,
    AgentReported,
    SessionMessage,
)
from craze.session.redacting import RedactedReports
from protocol.control.errors import Refusal
from protocol.control.events import Err, ForeignTurnEvent

CREDITS = 2
ERRANDS = 128

log = logging.getLogger(__name__)


class AgentRun:
    def __init__(
        self, plan: SessionConfig, launch: AgentLaunch, session: Ref[SessionMessage]
    ) -> None:
        self._plan, self._session = plan, session
        self._launch = replace(launch, admit_wake=self._admit_wake)
        self._redacted = RedactedReports(plan.redactor)
        self._credits = trio.Semaphore(CREDITS)
        self._in_order = trio.StrictFIFOLock()
        # When this is full the errand is refused: the session never waits for the agent.
        self._post, self._errands = trio.open_memory_channel[AgentCall[Any]](ERRANDS)
        self._life = trio.CancelScope()
        self._wakes: deque[Ticket] = deque()  # Admitted, and their start is not recorded yet.

    def send(self, errand: AgentCall[Any]) -> None:
        try:
            self._post.send_nowait(errand)
        except trio.WouldBlock:
            raise Refusal("busy", "the agent has too much to answer") from None

    def end(self) -> None:
        self._life.cancel()

    async def live(self, started: Started[None]) -> None:
        """Run the agent. However that ends, the session hears of it after the last report."""
        started(None)
        err = Err("the agent was stopped", "closed")
        try:
            with self._life:
                await self._run(self._plan.make_agent(self._launch))
        except* AgentFailed as failed:
            err = next(
                (each.err for each in failed.exceptions if isinstance(each, AgentFailed)), err
            )
        except* Failure as failed:
            err = Err(str(failed.exceptions[0]))
        except* Exception as crashed:
            log.error("the agent crashed\n%s", self._plan.redactor.text(traceback.format_exc()))
            err = Err(f"craze's agent code failed ({type(crashed.exceptions[0]).__name__})")
        finally:
            self._release_wakes(len(self._wakes))
        if held := self._redacted.flush():
            await self._session.tell(AgentReported(held, lambda: None))
        await self._session.tell(AgentExited(self._plan.redactor.within(err)))

    async def report(self, reports: Sequence[AgentReport]) -> None:
        await _acquire(self._in_order)
        try:
            if self._plan.pace:
                await self._plan.pace()
            await _acquire(self._credits)
            try:
                with self._redacted.feeding(reports) as redacted:
                    await self._session.tell(
                        AgentReported(redacted, lambda: self._recorded(reports))
                    )
            except trio.Cancelled:
                self._credits.release()
                raise
        finally:
            self._in_order.release()

    def _recorded(self, reports: Sequence[AgentReport]) -> None:
        self._credits.release()
        if self._wakes:
            self._release_wakes(sum(map(_starts_a_wake, reports)))

    async def _admit_wake(self) -> bool:
        try:
            self._wakes.append(await self._plan.wakes.admit())
        except FenceRaised:
            return False
        return True

    def _release_wakes(self, count: int) -> None:
        for _ in range(min(count, len(self._wakes))):
            self._wakes.popleft().release()

    async def _run(self, agent: Agent) -> None:
        async with open_tasks() as tasks:
            tasks.start_soon(self._run_errands, agent, tasks)
            await agent.run(self.report)

    async def _run_errands(self, agent: Agent, tasks: trio.Nursery) -> None:
        async for errand in self._errands:
            if errand.in_order:
                await self._run_errand(agent, errand)
            else:
                tasks.start_soon(self._run_errand, agent, errand)

    async def _run_errand(self, agent: Agent, errand: AgentCall[Any]) -> None:
        redactor = self._plan.redactor
        outcome: object = Refusal(
            errand.on_timeout, f"the agent did not answer in {errand.limit:g} s"
        )
        with trio.move_on_after(errand.limit):
            try:
                outcome = redactor.within(await errand.job(agent))
            except Refusal as refusal:
                refusal.args, refusal.cause = redactor.within((refusal.args, refusal.cause))
                outcome = refusal
            except Failure as failure:
                outcome = Refusal("failed", redactor.text(str(failure)))
        # Through the mailbox, so that what the agent reported on the way is logged first.
        await self._session.tell(AgentCallDone(errand, outcome))


async def _acquire(gate: trio.StrictFIFOLock | trio.Semaphore) -> None:
    """Trio's `acquire` yields even when it need not wait, which would delay every chunk."""
    try:
        gate.acquire_nowait()
    except trio.WouldBlock:
        await gate.acquire()


def _starts_a_wake(report: AgentReport) -> bool:
    return isinstance(report, ForeignTurnEvent) and report.foreign_turn.running
