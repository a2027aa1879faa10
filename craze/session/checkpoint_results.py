"""The session's side of checkpoints: what waits for the chronicler, and what its news means."""

from dataclasses import replace

from actors import Reply
from craze.agents.interface import AgentPrompt
from craze.session import turns
from craze.session.checkpoints import CheckpointWorker
from craze.session.event_log import EventLog
from craze.session.messages import FilesRecorded, FilesRewound, answer_with
from craze.workspace.rewind_text import rewound_line
from protocol.control.errors import Refusal
from protocol.control.events import Notice, NoticeEvent
from protocol.control.workspace import Rewind, Rewound
from protocol.transcript.shell_context import strip


class Checkpoints:
    """With no chronicler, nothing ever waits."""

    def __init__(self, chronicler: CheckpointWorker | None, log: EventLog) -> None:
        self._chronicler, self._log = chronicler, log
        self._begun: turns.CheckpointSpan | None = None
        self._followed: tuple[turns.CheckpointSpan | None, turns.CheckpointSpan | None] = None, None
        """The present span, and the same with known keys redacted."""
        self._note = ""

    @property
    def are_kept(self) -> bool:
        return self._chronicler is not None

    def follow(self, state: turns.TurnState) -> bool:
        """Keep the records in step with `state`, and say whether they are."""
        if self._chronicler is None or state.phase == "closed":  # The host records a last turn.
            return True
        if (span := turns.span_of(state)) != self._followed[0]:  # The records keep its prompt.
            self._followed = (
                span,
                span and replace(span, prompt=self._log.redactor.text(span.prompt)),
            )
        self._chronicler.follow(self._followed[1])
        return self._followed[1] == self._begun

    def with_note(self, prompt: AgentPrompt) -> AgentPrompt:
        """A slash command has to lead its prompt, so the note waits for the next."""
        own = strip(prompt.text)
        if not (self._chronicler and self._note) or own.startswith("/"):
            return prompt
        self._chronicler.note_told()
        return replace(prompt, text=f"{prompt.text.removesuffix(own)}{self._note}\n\n{own}")

    def take_recorded(self, message: FilesRecorded) -> None:
        self._begun, self._note = message.span, message.recorded.note
        if message.recorded.notice:
            self._log.append(NoticeEvent(Notice(message.recorded.notice, "checkpoint")))

    def rewind(self, reply: Reply[Rewound], call: Rewind, *, is_working: bool) -> None:
        if self._chronicler is None:
            raise Refusal("checkpoints_unsupported", "this session keeps no checkpoints")
        if is_working:
            raise Refusal("in_turn", "the agent is at work: wait for it, or cancel it, then rewind")
        if self._chronicler.is_rewinding:
            raise Refusal("busy", "another rewind is under way")
        self._chronicler.rewind(reply, call)

    def take_rewound(self, message: FilesRewound) -> None:
        assert self._chronicler
        self._chronicler.note_rewound()
        if isinstance(message.outcome, Rewound) and message.outcome.count:
            self._log.append(NoticeEvent(Notice(rewound_line(message.outcome), "rewound")))
        answer_with(message.reply, message.outcome)
