"""Driving `craze prompt`'s session: it submits, prints, answers permissions and obeys signals."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

import trio

from actors import ActorGone, Latest, open_tasks
from craze.cli.commands.prompt.turn_chain import FOREIGN_TURN_SECONDS, TurnChain
from craze.cli.signals import count_signals
from craze.cli.stderr import diagnostics_to, say
from craze.errors import Failure
from craze.host.one_shot import OneShotSession, open_one_shot_session
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from protocol.control.asks import Answer, Permission, summary_of
from protocol.control.commands import AnswerAsk, Cancel, Prompt, QueueAdd, QueueClear, QueueMove
from protocol.control.errors import Refusal
from protocol.control.events import Event, PermissionEvent
from protocol.control.spawn import HostRequest
from protocol.frozen import frozen

_SLOW_START_SECONDS = 15
_CANCEL_SECONDS = 15  # Longer than the session gives its agent: a stalled reader is the cause.
_remark = partial(say, prefix="craze prompt")


class OutputFormat(Protocol):
    def render(self, batch: Iterable[tuple[int, Event]], /) -> bytes: ...

    def end_line(self) -> bytes:
        """Makes way for a line on stderr, or for the shell."""

    def own_error(self, message: str) -> bytes:
        """For an error that is no event of the session's."""


class Reported(Failure):
    """The output already shows what went wrong, or is not to be waited for."""


@frozen
class PromptJob:
    request: HostRequest
    text: str
    follow_ups: Sequence[str]
    decisions: Sequence[str]


async def run_job(job: PromptJob, output: OutputFormat) -> None:
    """Raises `Failure` unless every turn ended well."""
    run = _Run(job, output)
    with diagnostics_to(_remark, run.note_chatter):
        async with count_signals() as signals, open_tasks() as tasks:
            tasks.start_soon(run.obey, signals)
            with run.scope:
                async with open_one_shot_session(job.request) as session:
                    await run.start(session)
                    await run.follow(session)
    if signals.value:
        raise Reported("interrupted")
    if run.chain.failure:
        raise (Reported if run.chain.failure_was_logged else Failure)(run.chain.failure)
    if run.chain.queued:
        raise Failure(
            f"the agent was still in a turn of its own after {FOREIGN_TURN_SECONDS:g} s; "
            f"{run.chain.queued} left unsent"
        )


class _Run:
    def __init__(self, job: PromptJob, output: OutputFormat) -> None:
        self.chain = TurnChain()
        self.scope = trio.CancelScope()
        self._job, self._output = job, output
        self._decisions = iter(job.decisions)
        self._prompted: OneShotSession | None = None
        self._chatter = ""

    def note_chatter(self, line: str) -> None:
        self._chatter = line

    async def start(self, session: OneShotSession) -> None:
        async with open_tasks() as tasks:
            tasks.start_soon(self._remark_on_delay)
            await session.started()
        for text in self._job.follow_ups:
            await session.call(QueueAdd(text))
        if row := (await session.call(Prompt("queue", self._job.text))).queued:
            await session.call(QueueMove(row.id, 0))  # The agent is in a turn of its own.
        self._prompted = session

    async def follow(self, session: OneShotSession) -> None:
        while batch := await self._next_batch(session):
            await write_stdout(self._output.render(batch))
            now = trio.current_time()
            for _, event in batch:
                if remark := self.chain.take(event, now):
                    await self._interject(remark)
                if isinstance(event, PermissionEvent):
                    await self._decide(session, event.permission)
        await write_stdout(self._output.end_line())

    async def obey(self, signals: Latest[int]) -> None:
        """The first signal lets the turn end in order. A second does not wait for that."""
        await signals.wait_past(0)
        if session := self._prompted:
            with trio.move_on_after(_CANCEL_SECONDS):
                with suppress(Refusal, ActorGone):
                    await session.call(QueueClear())  # First, so that nothing starts next.
                    await session.call(Cancel())
                await signals.wait_past(1)
        self.scope.cancel()

    async def _next_batch(self, session: OneShotSession) -> list[tuple[int, Event]]:
        with trio.move_on_at(self.chain.deadline()):
            return [(logged.seq, logged.event) for logged in await session.events()]
        return []

    async def _decide(self, session: OneShotSession, ask: Permission) -> None:
        if (decision := next(self._decisions, None)) is None:
            await self._interject(
                f"rejected {row_text(summary_of(ask))}: there is no --permission-decision for it"
            )
        # Never an "always" option: the agent would keep that for later sessions.
        option = ask.option_of_kind("allow_once" if decision == "allow-once" else "reject_once")
        answer = Answer(option_id=option.option_id) if option else Answer(cancel=True)
        with suppress(Refusal):  # The request has ended meanwhile.
            await session.call(AnswerAsk(ask.id, answer))

    async def _interject(self, remark: str) -> None:
        await write_stdout(self._output.end_line())
        _remark(remark)

    async def _remark_on_delay(self) -> None:
        provider, began = self._job.request.spec.provider, trio.current_time()
        while True:
            await trio.sleep(max(_SLOW_START_SECONDS, trio.current_time() - began))
            waited = trio.current_time() - began
            last_words = f": {row_text(self._chatter)}" if self._chatter else ""
            _remark(f"{provider} is still starting after {waited:.0f} s{last_words}")
