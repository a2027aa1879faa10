"""The actor that owns the main conversation's turns: prompts, interjections, cancels and wakes.

A turn runs in a child task, so the actor can always receive a cancel. A wake is a turn that the
agent begins by itself, to give the model the results of background work.
"""

import time
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn, TypeAlias, assert_never

import trio

from actors import Mailbox, Ref, Reply, Started, open_tasks
from craze.agents.interface import AgentFailed, AgentPrompt, BackgroundWork, TurnEnded, UsageLimit
from craze.agents.native.loop.compaction import compact
from craze.agents.native.loop.retries import format_wait
from craze.agents.native.loop.turn import run_turn
from craze.agents.native.setup import NativeSession
from craze.agents.native.transcript.entries import MessageEntry
from craze.agents.native.user_message import is_compact
from craze.errors import Failure
from craze.llm.api.messages import ModelError
from protocol.control.errors import Refusal
from protocol.control.events import Err, ForeignTurn, ForeignTurnEvent, UserEvent
from protocol.frozen import frozen

INTERJECTIONS = 32


class RunningTurn:
    def __init__(
        self, session: NativeSession, prompt: AgentPrompt | None, *, job_results: bool = True
    ) -> None:
        """A turn with no prompt is a wake, which opens with the results of background work."""
        self.scope = trio.CancelScope()
        self._session, self._conversation = session, session.conversation
        self._prompt, self._job_results = prompt, job_results
        self._interjections: list[MessageEntry] = []
        self._accepted = 0
        self._conversation.turn += 1
        self._conversation.may_park = prompt is None
        # Pop the results now. If they stayed, a failed or cancelled wake would cause another.
        results = self._pop_arrivals()
        if prompt is None:
            results[0] = replace(results[0], turn=self._conversation.turn)
        self._conversation.waiting += results

    async def run(self) -> TurnEnded:
        try:
            with self.scope:
                return TurnEnded(await self._run())
        except Failure as failure:
            error = self._conversation.context.env.redactor.within(_err(failure))
            return TurnEnded(error=error, limit=self._on_limit(failure))
        return TurnEnded("cancelled")

    def _on_limit(self, failure: Failure) -> UsageLimit | None:
        """If `failure` is a usage limit, save the prompt, since the session will go on with it."""
        if not (isinstance(failure, ModelError) and failure.is_usage_limit and self._prompt):
            return None
        with suppress(Failure):
            self._conversation.save_waiting()
            self._conversation.end_step()
        return UsageLimit(
            None if failure.resets_in is None else time.time() + max(failure.resets_in, 1)
        )

    def interject(self, text: str) -> None:
        if is_compact(text) or not text.strip():
            raise Refusal("bad_request", "an interjection cannot be blank, or /compact")
        if self._accepted == INTERJECTIONS:
            raise Refusal("queue_full", f"a turn takes at most {INTERJECTIONS} interjections")
        self._accepted += 1
        self._conversation.events.emit(
            UserEvent(self._conversation.context.env.redactor.text(text), True)
        )
        self._interjections.append(self._session.user_messages.entry(text, interjection=True))

    def close(self) -> tuple[str, ...]:
        """Drop the unsent messages, and return the interjections that the model never got."""
        unsaved = (*self._conversation.drop_waiting(), *self._interjections)
        return tuple(entry.typed for entry in unsaved if entry.interjection)

    async def _run(self) -> str:
        await trio.lowlevel.checkpoint_if_cancelled()
        conversation, prompt = self._conversation, self._prompt
        self._learn_keys()
        self._session.totals.begin_turn()
        if prompt is None:
            return await run_turn(conversation, self._pop_arrivals)
        conversation.context.models.user_turn()
        if is_compact(prompt.text):
            return await self._compact(conversation.context.env.redactor.text(prompt.text.strip()))
        opening = self._session.user_messages.entry(prompt.text, prompt.images)
        if not opening.message.content:
            raise AgentFailed("the prompt is empty", "empty_prompt")
        conversation.waiting.append(replace(opening, turn=conversation.turn))
        return await run_turn(conversation, self._pop_arrivals)

    async def _compact(self, command: str) -> str:
        if not self._conversation.history.steps:
            raise Failure("there is nothing to compact yet")
        if error := await compact(self._conversation, "manual", command):
            raise Failure(f"compaction failed: {error}")
        return "end_turn"

    def _learn_keys(self) -> None:
        """Read the key files again. Fail if a new key is in the fixed system prompt."""
        with suppress(Failure):  # The files are being edited: the last good table still works.
            self._session.controls.reload()
        if self._conversation.context.env.redactor.finds(self._conversation.system):
            raise Failure(
                "a key that was stored since this session started is in its instruction files: "
                "take it out of them, then start the session again"
            )

    def _pop_arrivals(self) -> list[MessageEntry]:
        interjections, self._interjections = self._interjections, []
        return self._session.pool.pop_results(jobs=self._job_results) + interjections


def _err(failure: Failure) -> Err:
    if isinstance(failure, ModelError):
        reset = f"; try again in {format_wait(failure.resets_in)}" if failure.resets_in else ""
        return Err(f"{failure}{reset}", failure.error_class, failure.status)
    return failure.err if isinstance(failure, AgentFailed) else Err(str(failure))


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
