"""One run of the agent: the child task that takes its calls, and posts its reports.

Reports are paced by credits. The run takes one of two credits before it posts a batch, and the
session returns it once that batch is journaled. With both out, the agent's reader stops reading,
so a flood waits in the agent's pipe and not in our memory, and a client's command waits behind one
batch at most. With only one credit, the reader could not hand over a batch while the session works.
"""

import logging
import traceback
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import trio

from actors import FenceRaised, Ref, Started, Ticket, acquire, open_tasks
from craze.agents.interface import (
    Agent,
    AgentFailed,
    AgentLaunch,
    AgentReport,
    TurnEnded,
)
from craze.errors import Failure
from craze.session.agent_calls import AgentCall, AgentCallDone, SendPrompt
from craze.session.config import SessionConfig
from craze.session.messages import AgentExited, AgentReported, SessionMessage
from craze.session.redaction import RedactedReports
from craze.session.turns import NOT_TAKEN
from protocol.control.errors import Refusal
from protocol.control.events import Err, ForeignTurnEvent

CREDITS = 2
MAX_CALLS = 128
"""How many calls may be unfinished. One more is refused as `busy`."""
log = logging.getLogger(__name__)


class AgentRun:
    """One run of the agent, from its start to its exit. All that it posts has been redacted."""

    def __init__(
        self, config: SessionConfig, launch: AgentLaunch, session: Ref[SessionMessage]
    ) -> None:
        self.has_started = False
        self._config, self._session = config, session
        self._launch = replace(launch, admit_wake=self._admit_wake)
        self._redacted = RedactedReports(config.redactor)
        self._credits = trio.Semaphore(CREDITS)
        self._report_order = trio.Semaphore(1)
        self._post, self._calls = trio.open_memory_channel[AgentCall](MAX_CALLS)
        self._scope = trio.CancelScope()
        self._wake_tickets: deque[Ticket] = deque()

    def post(self, call: AgentCall) -> None:
        self._post.send_nowait(call)  # The manager counts the calls, so there is always room.

    def end(self) -> None:
        self._scope.cancel()

    def return_credit(self, journaled: Sequence[AgentReport]) -> None:
        self._credits.release()
        if self._wake_tickets:
            self._release_wake_tickets(sum(map(_starts_a_wake, journaled)))

    async def run(self, started: Started[None]) -> None:
        """Run the agent. However that ends, `AgentExited` is the last message to the session."""
        self.has_started = True
        started(None)
        err = Err("the agent was stopped", "closed")
        try:
            with self._scope:
                await self._run_agent(self._config.make_agent(self._launch))
        except* AgentFailed as failed:
            err = next(
                (each.err for each in failed.exceptions if isinstance(each, AgentFailed)), err
            )
        except* Failure as failed:
            err = Err(str(failed.exceptions[0]))
        except* Exception as crashed:
            log.error("the agent crashed\n%s", self._config.redactor.text(traceback.format_exc()))
            err = Err(f"craze's agent code failed ({type(crashed.exceptions[0]).__name__})")
        finally:
            self._release_wake_tickets(len(self._wake_tickets))
        if held_back := self._redacted.flush():
            await self._session.tell(AgentReported(held_back))
        await self._session.tell(AgentExited(self._config.redactor.within(err)))

    async def _run_agent(self, agent: Agent) -> None:
        async with open_tasks() as tasks:
            tasks.start_soon(self._run_calls, agent, tasks)
            await agent.run(self._report)

    async def _report(self, reports: Sequence[AgentReport]) -> None:
        """Post one batch, for one credit. If this is cancelled, nothing was posted."""
        await acquire(self._report_order)
        try:
            if self._config.pace:
                await self._config.pace()
            await acquire(self._credits)
            before = self._redacted.copy()
            try:
                await self._session.tell(AgentReported(self._redacted.feed(reports)))
            except trio.Cancelled:
                self._redacted = before  # The batch is reported again.
                self._credits.release()
                raise
        finally:
            self._report_order.release()

    async def _run_calls(self, agent: Agent, tasks: trio.Nursery) -> None:
        async for call in self._calls:
            if call.IN_ORDER:
                await self._run_call(agent, call)
            else:
                tasks.start_soon(self._run_call, agent, call)

    async def _run_call(self, agent: Agent, call: AgentCall) -> None:
        done = AgentCallDone(call, await self._outcome_of(agent, call))
        if isinstance(call, SendPrompt) and (refusal := done.refusal):
            # This is a report, so that it stays behind any report that still waits for a credit.
            error_class = refusal.code if refusal.code in NOT_TAKEN else "other"
            await self._report([TurnEnded(error=Err(str(refusal), error_class))])
        await self._session.tell(done)

    async def _outcome_of(self, agent: Agent, call: AgentCall) -> object:
        redactor = self._config.redactor
        with trio.move_on_after(call.SECONDS):
            try:
                return redactor.within(await call.run(agent))
            except Refusal as refusal:
                refusal.args, refusal.cause = redactor.within((refusal.args, refusal.cause))
                return refusal
            except Failure as failure:
                return Refusal("failed", redactor.text(str(failure)))
        return Refusal(call.TIMEOUT_REASON, f"the agent did not answer in {call.SECONDS:g} s")

    async def _admit_wake(self) -> bool:
        """Ask the host's fence whether the agent may begin a turn of its own.

        The ticket is held until that turn's start is journaled, or the host could idle out first.
        """
        try:
            self._wake_tickets.append(await self._config.wakes.admit())
        except FenceRaised:
            return False
        return True

    def _release_wake_tickets(self, count: int) -> None:
        for _ in range(min(count, len(self._wake_tickets))):
            self._wake_tickets.popleft().release()


def _starts_a_wake(report: AgentReport) -> bool:
    return isinstance(report, ForeignTurnEvent) and report.foreign_turn.running
