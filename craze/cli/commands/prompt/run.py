"""Runs the session of `craze prompt`: sends the prompts, prints, and answers permissions."""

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
from craze.store.config import Config
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from protocol.control.asks import Answer, Permission, summary_of
from protocol.control.commands import AnswerAsk, Cancel, Prompt, QueueAdd, QueueClear, QueueMove
from protocol.control.errors import Refusal
from protocol.control.events import Event, PermissionEvent
from protocol.control.spawn import HostRequest
from protocol.frozen import frozen

_SLOW_START_SECONDS = 15
_CANCEL_SECONDS = 15  # The session gives its agent less, so only a stalled stdout uses this up.
_say = partial(say, prefix="craze prompt")


class OutputFormat(Protocol):
    """Turns events into the bytes for stdout: plain text, or JSON lines."""

    def render(self, batch: Iterable[tuple[int, Event]], /) -> bytes: ...

    def end_line(self) -> bytes:
        """Return what ends an unfinished line, before stderr or the shell writes."""

    def own_error(self, message: str) -> bytes:
        """Return the output for an error of the command's, which no event reports."""


class Reported(Failure):
    """A failure that needs no error line on stdout.

    The output shows it already, or a signal means that stdout must not be waited for.
    """


@frozen
class PromptJob:
    request: HostRequest
    config: Config
    text: str
    follow_ups: Sequence[str]
    decisions: Sequence[str]


async def run_job(job: PromptJob, output: OutputFormat) -> None:
    """Run the prompts in a new session. Raises `Failure` unless every turn ended well."""
    run = _Run(job, output)
    with diagnostics_to(_say, run.note_chatter):
        async with count_signals() as signals, open_tasks() as tasks:
            tasks.start_soon(run.stop_on_signal, signals)
            with run.scope:
                async with open_one_shot_session(job.request, job.config) as session:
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
            tasks.start_soon(self._report_slow_start)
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
                if remark := self.chain.handle(event, now):
                    await self._say_between_lines(remark)
                if isinstance(event, PermissionEvent):
                    await self._decide(session, event.permission)
        await write_stdout(self._output.end_line())

    async def stop_on_signal(self, signals: Latest[int]) -> None:
        """Cancel the turn at the first signal, and let it end. A second signal stops at once."""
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
        """Answer a permission with the next `--permission-decision`, or else reject it."""
        if (decision := next(self._decisions, None)) is None:
            await self._say_between_lines(
                f"rejected {row_text(summary_of(ask))}: there is no --permission-decision for it"
            )
        # Never an "always" option: the agent would keep that for later sessions.
        option = ask.option_of_kind("allow_once" if decision == "allow-once" else "reject_once")
        answer = Answer(option_id=option.option_id) if option else Answer(cancel=True)
        with suppress(Refusal):  # The request has ended meanwhile.
            await session.call(AnswerAsk(ask.id, answer))

    async def _say_between_lines(self, remark: str) -> None:
        await write_stdout(self._output.end_line())
        _say(remark)

    async def _report_slow_start(self) -> None:
        """Say that the agent is still starting, at intervals that double."""
        provider, began = self._job.request.spec.provider, trio.current_time()
        while True:
            await trio.sleep(max(_SLOW_START_SECONDS, trio.current_time() - began))
            waited = trio.current_time() - began
            last_words = f": {row_text(self._chatter)}" if self._chatter else ""
            _say(f"{provider} is still starting after {waited:.0f} s{last_words}")
