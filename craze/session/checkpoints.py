"""Checkpoints around each turn: `CheckpointWorker` in a child task, `Checkpoints` in the session's.

The session publishes which span of work is going on now, and the worker catches up. It ends the
open record, carries out a rewind if one was asked for, and begins the next record, in that order.
A prompt waits until its record has begun, so none reaches the agent in the middle of a rewind.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import trio

from actors import Latest, Ref, Reply, Started
from craze.agents.interface import AgentPrompt
from craze.errors import Failure
from craze.session import turns
from craze.session.event_log import EventLog
from craze.session.messages import (
    CheckpointSpan,
    FilesRecorded,
    FilesRewound,
    SessionMessage,
    answer_with,
)
from craze.workspace.checkpoints.interface import Checkpointer, CheckpointResult
from craze.workspace.rewind_text import rewound_line
from protocol.control.errors import Refusal
from protocol.control.workspace import Rewind, Rewound
from protocol.frozen import frozen
from protocol.transcript.shell_context import strip

RECORD_SECONDS = 120


@frozen
class _Request:
    span: CheckpointSpan | None = None
    told: CheckpointSpan | None = None
    """The span whose note the agent has been given."""
    rewind: tuple[Reply[Rewound], Rewind] | None = None


class CheckpointWorker:
    """Only the newest request is kept: it replaces any span that has not been begun."""

    def __init__(self, checkpointer: Checkpointer, session: Ref[SessionMessage]) -> None:
        self._checkpointer, self._session = checkpointer, session
        self._request = Latest(_Request())
        self._last_problem = ""

    @property
    def is_rewinding(self) -> bool:
        return self._request.value.rewind is not None

    def follow(self, span: CheckpointSpan | None) -> None:
        if span != self._request.value.span:
            self._request.publish(replace(self._request.value, span=span))

    def note_told(self) -> None:
        """The agent has had the note that came with the open record."""
        self._request.publish(replace(self._request.value, told=self._request.value.span))

    def rewind(self, reply: Reply[Rewound], call: Rewind) -> None:
        self._request.publish(replace(self._request.value, rewind=(reply, call)))

    def note_rewound(self) -> None:
        self._request.publish(replace(self._request.value, rewind=None))

    async def run(self, started: Started[None]) -> None:
        started(None)
        span: CheckpointSpan | None = None
        rewound = None

        def needs_work(request: _Request) -> bool:
            return request.span != span or request.rewind not in (None, rewound)

        while True:
            request = await self._request.wait_for(needs_work)
            if span:
                span, told = None, request.told == span
                await self._record(None, partial(self._checkpointer.end, told=told))
            elif request.rewind and request.rewind != rewound:
                rewound = request.rewind
                reply, call = rewound
                await self._rewind(reply, call)
            elif span := request.span:
                await self._record(span, partial(self._checkpointer.begin, span.turn, span.prompt))

    async def _record(
        self, span: CheckpointSpan | None, job: Callable[[], Awaitable[CheckpointResult]]
    ) -> None:
        """Run `job`. If it fails, the turn goes on, and the user is told once for each cause."""
        recorded, problem = CheckpointResult(), f"recording took more than {RECORD_SECONDS} s"
        with trio.move_on_after(RECORD_SECONDS):
            try:
                recorded, problem = await job(), ""
            except Failure as failure:
                problem = str(failure)
        if problem not in ("", self._last_problem):
            recorded, self._last_problem = (
                CheckpointResult(notice=f"no checkpoint: {problem}"),
                problem,
            )
        await self._session.tell(FilesRecorded(span, recorded))

    async def _rewind(self, reply: Reply[Rewound], call: Rewind) -> None:
        outcome: Rewound | Refusal
        try:
            outcome = await self._checkpointer.rewind(call)
        except Failure as failure:
            outcome = Refusal("rewind_failed", str(failure))
        await self._session.tell(FilesRewound(reply, outcome))


class Checkpoints:
    """What the session knows of its checkpoints. Without a worker, none are kept and none waits."""

    def __init__(self, worker: CheckpointWorker | None, log: EventLog) -> None:
        self._worker, self._log = worker, log
        self._begun: CheckpointSpan | None = None
        """The span whose record the worker has begun."""
        self._span: CheckpointSpan | None = None
        self._redacted_span: CheckpointSpan | None = None
        self._note = ""
        self.earlier_files: tuple[str, ...] = ()
        """What the last turn of the run before changed."""

    @property
    def are_kept(self) -> bool:
        return self._worker is not None

    def follow(self, state: turns.TurnState) -> bool:
        """Tell the worker which span `state` is in. Returns whether the worker has caught up."""
        if self._worker is None or state.phase == "closed":  # The host records a last turn.
            return True
        if (span := _span_of(state)) != self._span:
            self._span = span
            redact = self._log.redactor.text  # The records keep the prompt.
            self._redacted_span = span and replace(span, prompt=redact(span.prompt))
        self._worker.follow(self._redacted_span)
        return self._redacted_span == self._begun

    def with_note(self, prompt: AgentPrompt) -> AgentPrompt:
        """`prompt`, led by the record's note for the agent, such as the news of a rewind.

        A slash command has to lead its prompt, so the note then waits for the next one.
        """
        own = strip(prompt.text)
        if not (self._worker and self._note) or own.startswith("/"):
            return prompt
        self._worker.note_told()
        return replace(prompt, text=f"{prompt.text.removesuffix(own)}{self._note}\n\n{own}")

    def on_files_recorded(self, message: FilesRecorded) -> None:
        self._begun, self._note = message.span, message.recorded.note
        self.earlier_files = message.recorded.earlier_files
        if message.recorded.notice:
            self._log.add_notice(message.recorded.notice, "checkpoint")

    def rewind(self, reply: Reply[Rewound], call: Rewind, *, is_working: bool) -> None:
        if self._worker is None:
            raise Refusal("checkpoints_unsupported", "this session keeps no checkpoints")
        if is_working:
            raise Refusal("in_turn", "the agent is at work: wait for it, or cancel it, then rewind")
        if self._worker.is_rewinding:
            raise Refusal("busy", "another rewind is under way")
        self._worker.rewind(reply, call)

    def on_files_rewound(self, message: FilesRewound) -> None:
        assert self._worker
        self._worker.note_rewound()
        if isinstance(message.outcome, Rewound) and message.outcome.count:
            self._log.add_notice(rewound_line(message.outcome), "rewound")
        answer_with(message.reply, message.outcome)


def _span_of(state: turns.TurnState) -> CheckpointSpan | None:
    """The span that is going on. A foreign turn counts as part of the turn that set it going."""
    if state.step in ("waiting", "with_agent", "paused") and not state.turn.limit:
        turn = state.turn
        prompt = turn.prompt if turn.rounds else turn.request or turn.prompt
        return CheckpointSpan(state.count, strip(prompt.text), round=turn.rounds + turn.releases)
    if state.step == "finished" or state.foreign is None:
        return None
    return CheckpointSpan(state.count, foreign=state.foreign)
