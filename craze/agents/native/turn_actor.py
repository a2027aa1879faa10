"""The actor that owns the main conversation's turns: prompts, interjections, cancels and wakes.

A turn runs in a child task, so the actor can always receive a cancel. A wake is a turn that the
agent begins by itself, to give the model the results of background work.
"""

from dataclasses import replace
from typing import NoReturn, TypeAlias, assert_never

import trio

from actors import Mailbox, Ref, Reply, Started, open_tasks
from craze.agents.interface import AgentPrompt, BackgroundWork, TurnEnded
from craze.agents.native.running_turn import RunningTurn
from craze.agents.native.setup import NativeSession
from protocol.control.errors import Refusal
from protocol.control.events import Err, ForeignTurn, ForeignTurnEvent
from protocol.frozen import frozen

JOB_WAKES = 3
"""The most wakes in a row for jobs. A job that starts a job would otherwise spend for ever."""
_ASK_AGAIN_SECONDS = 1


@frozen
class BeginTurn:
    prompt: AgentPrompt


@frozen
class InterjectIntoTurn:
    reply: Reply[None]
    text: str


@frozen
class InterruptTurn:
    pass


@frozen
class TurnOver:
    ending: TurnEnded


@frozen
class RecheckWork:
    """Background work has started or ended, or it is time to ask again about a refused wake."""


TurnActorMessage: TypeAlias = BeginTurn | InterjectIntoTurn | InterruptTurn | TurnOver | RecheckWork


async def turn_actor(started: Started[Ref[TurnActorMessage]], session: NativeSession) -> None:
    with Mailbox[TurnActorMessage](16) as mailbox:
        async with open_tasks() as tasks:
            actor = _TurnActor(session, mailbox.ref, tasks)
            tasks.start_soon(actor.watch_pool)
            started(mailbox.ref)
            async for message in mailbox:
                actor.handle(message)
                await actor.wake_if_due()
                actor.report_background()


class _TurnActor:
    def __init__(
        self, session: NativeSession, me: Ref[TurnActorMessage], tasks: trio.Nursery
    ) -> None:
        self._session, self._me, self._tasks = session, me, tasks
        self._events, self._pool = session.conversation.events, session.pool
        self._turn: RunningTurn | None = None
        self._wake: ForeignTurn | None = None
        self._wakes = self._job_wakes = 0
        self._has_background = self._was_refused = False

    def handle(self, message: TurnActorMessage) -> None:
        match message:
            case BeginTurn(prompt):
                self._on_prompt(prompt)
            case InterjectIntoTurn(reply, text):
                self._on_interjection(reply, text)
            case InterruptTurn():
                if self._turn:
                    self._turn.scope.cancel()
            case TurnOver(ending):
                self._end_turn(ending)
            case RecheckWork():
                self._was_refused = False
            case _:
                assert_never(message)

    async def watch_pool(self) -> NoReturn:
        seen = 0
        while True:
            seen = await self._pool.changes.wait_past(seen)
            await self._me.tell(RecheckWork())

    async def wake_if_due(self) -> None:
        """Begin a wake if no turn is running, results are waiting, and the host admits it."""
        jobs = self._job_wakes < JOB_WAKES
        if self._turn or self._was_refused or not (due := self._pool.results_due(jobs=jobs)):
            return
        admit = self._session.conversation.context.launch.admit_wake
        if admit and not await admit():  # The host is deciding whether to exit, and may stay.
            self._was_refused = True
            self._tasks.start_soon(self._recheck_later)
            return
        self._wakes += 1
        self._job_wakes += any(work.is_job for work in due)
        reason = "job_wake" if all(work.is_job for work in due) else "subagent_wake"
        text = "; ".join(work.row.description for work in due)
        self._wake = ForeignTurn(f"wake-{self._wakes}", text, reason)
        self._events.emit(ForeignTurnEvent(replace(self._wake, running=True)))
        self._begin(RunningTurn(self._session, None, job_results=jobs))

    def report_background(self) -> None:
        """Tell the session whether any work is running or due, when that changes."""
        running = any(work.row.background for work in self._pool.running.values())
        pending = running or bool(self._pool.results_due(jobs=self._job_wakes < JOB_WAKES))
        if pending != self._has_background:
            self._has_background = pending
            self._events.reports.add(BackgroundWork(pending))

    def _on_prompt(self, prompt: AgentPrompt) -> None:
        if self._turn:
            error_class = "foreign_turn" if self._wake else "prompt_in_flight"
            self._events.reports.add(TurnEnded(error=Err("a turn is running", error_class)))
            return
        self._job_wakes = 0
        self._begin(RunningTurn(self._session, prompt))

    def _on_interjection(self, reply: Reply[None], text: str) -> None:
        try:
            if not self._turn or self._wake:
                raise Refusal("not_in_turn", "no turn is running")
            self._turn.interject(text)
        except Refusal as refusal:
            reply.refuse(refusal)
        reply.send(None)

    def _begin(self, turn: RunningTurn) -> None:
        async def run() -> None:
            await self._me.tell(TurnOver(await turn.run()))

        self._turn = turn
        self._tasks.start_soon(run)

    def _end_turn(self, ending: TurnEnded) -> None:
        assert self._turn
        unused, wake = self._turn.close(), self._wake
        self._turn = self._wake = None
        if wake is None:
            self._events.reports.add(replace(ending, unused_interjections=unused))
            return
        if ending.error:  # A wake has no `TurnEnded` to carry its error.
            self._events.notice(ending.error.message)
        self._events.emit(ForeignTurnEvent(wake))

    async def _recheck_later(self) -> None:
        await trio.sleep(_ASK_AGAIN_SECONDS)
        await self._me.tell(RecheckWork())
