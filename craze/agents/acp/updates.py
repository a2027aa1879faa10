"""Turning `session/update` notifications into events: text, tool calls, settings and usage."""

from collections import deque
from collections.abc import Iterable
from typing import assert_never

from craze.agents.acp.run import AcpRun
from craze.agents.acp.subagents import AcpSubagents
from craze.system.terminal_text import clean_title
from protocol.acp.calls import dig, dig_number, dig_text, readable
from protocol.acp.updates import (
    MESSAGE,
    USER,
    Chunk,
    CommandsUpdate,
    InfoUpdate,
    ModeUpdate,
    OptionsUpdate,
    OtherUpdate,
    PlanEntry,
    PlanUpdate,
    SessionUpdate,
    SubagentMessageUpdate,
    SubagentUpdate,
    ToolUpdate,
    Update,
    UsageUpdate,
    read_chunk,
)
from protocol.codec import from_json
from protocol.control.events import MetaEvent, TextEvent, ThoughtEvent, TodosEvent, UserEvent
from protocol.control.settings import Delta
from protocol.control.tools import Todo
from protocol.text import MIB, truncate_bytes

_EXPANSIONS = ('<command name="', '<skill name="')


class TextChunks:
    """Turns chunks into events: the agent's text and thoughts, and a replay's prompts."""

    def __init__(self, run: AcpRun) -> None:
        self._run, self._reports, self._turns = run, run.reports, run.turns
        self.replaying = False
        self.banner = ""
        """A welcome text that the agent will send as if it were an answer. It is dropped."""
        self._last: tuple[object, ...] = ()
        self._last_id: object = None
        self._prompt: list[str] = []

    @property
    def inspects_chunks(self) -> bool:
        """Whether chunks must be seen one by one, so that the peer may not join them."""
        return bool(self.replaying or self.banner or self._turns.quirks.mode_marker)

    def on_chunk(self, chunk: Chunk, agent: str) -> None:
        _, kind, text, message_id = chunk
        if not text or self._is_not_a_message(kind, text):
            return
        source = (kind, agent, self._turns.current)
        new_message = message_id != self._last_id
        if self._prompt and (
            kind != USER or new_message or self._turns.quirks.replays_whole_prompts
        ):
            self.end_message()
        if kind != USER:
            text = f"\n\n{text}" if new_message and source == self._last else text
            self._reports.stream(TextEvent if kind == MESSAGE else ThoughtEvent, text, agent)
            self._turns.note_output(text)
        elif agent:
            self._reports.add(UserEvent(truncate_bytes(text, MIB), agent=agent))
        elif self.replaying and not (self._prompt and text.startswith(_EXPANSIONS)):
            self._prompt.append(text)
        self._last, self._last_id = source, message_id

    def end_message(self) -> None:
        """Report the replayed prompt that has been collected, since something else has come."""
        if self._prompt:
            self._reports.add(UserEvent(truncate_bytes("".join(self._prompt), MIB)))
            self._prompt.clear()
        self._last = ()

    def _is_not_a_message(self, kind: str, text: str) -> bool:
        """Whether a chunk is a banner, replay noise or a change of mode, which is applied here."""
        quirks = self._turns.quirks
        if text == self.banner:
            self.banner = ""
            return True
        if quirks.mode_marker and kind == MESSAGE and text.startswith(quirks.mode_marker):
            mode = text.removeprefix(quirks.mode_marker).strip()
            if any(offered.id == mode for offered in self._run.settings.modes):
                self._run.settings.set_mode(mode)
                self._run.controls.publish()
                return True
        return self.replaying and text.startswith(quirks.replay_noise)


_MOST_HELD = 1024


def todos_of(entries: Iterable[object]) -> tuple[Todo, ...]:
    numbered = enumerate(readable(PlanEntry, entries), 1)
    return tuple(Todo(entry.id or str(n), entry.content, entry.status) for n, entry in numbered)


class UpdateReader:
    """What arrives before the session's id is known is held; past a bound, the oldest goes."""

    def __init__(self, run: AcpRun) -> None:
        self._run = run
        self.chunks = TextChunks(run)
        self._subagents = AcpSubagents(run)
        self.muted = False
        """True during a replay of what the session already has, which is then not reported."""
        self.held: deque[object] = deque(maxlen=_MOST_HELD)
        """The updates that came before the session's id was known. When full, the oldest goes."""
        self._title = ""

    def receive(self, params: object) -> None:
        """Handle one update. Raises `DecodeError` for a known kind with the wrong shape."""
        own = self._run.controls.session_id
        if not own:
            self.held.append(params)
        elif chunk := read_chunk(params):
            self.receive_chunk(chunk)
        else:
            message = from_json(SessionUpdate, params)
            if message.session_id == own:
                self._apply(message.update)
            elif (child := self._run.children.get(message.session_id)) is not None:
                self._show(message.update, child)

    def receive_chunk(self, chunk: Chunk) -> None:
        run, session_id = self._run, chunk[0]
        agent = "" if session_id == run.controls.session_id else run.children.get(session_id)
        if agent is not None and not self.muted:
            self.chunks.on_chunk(chunk, agent)

    def _apply(self, update: Update) -> None:
        run = self._run
        match update:
            case ToolUpdate() | PlanUpdate() | SubagentUpdate() | SubagentMessageUpdate():
                self._show(update, "")
            case CommandsUpdate(listed):
                run.commands.set_own(listed)
            case ModeUpdate(mode):
                run.settings.set_mode(mode)
                run.controls.publish()
            case OptionsUpdate(options):
                run.settings.replace_options(options)
                run.controls.publish()
            case InfoUpdate():
                self._inform(update)
            case UsageUpdate(used, size, cost):
                limit = dig(update.meta, "_claude/rateLimit")
                if (turn := run.turns.current) and dig_text(limit, "status") == "rejected":
                    turn.resets_at = dig_number(limit, "resetsAt")
                run.meter.set_context(used, size)
                if cost and cost.currency == "USD":
                    run.meter.set_session_cost(cost.amount)
                run.reports.add(run.meter.event)
            case OtherUpdate():
                pass
            case _:
                assert_never(update)

    def _show(self, update: Update, agent: str) -> None:
        if self.muted:
            return
        if isinstance(update, ToolUpdate | PlanUpdate | SubagentUpdate):
            self.chunks.end_message()
            self._run.turns.note_output()
        self._subagents.receive(update, agent)
        if isinstance(update, ToolUpdate):
            self._run.tools.apply(update, agent)
        elif isinstance(update, PlanUpdate) and not agent:
            self._run.reports.add(TodosEvent(todos_of(update.entries)))

    def _inform(self, update: InfoUpdate) -> None:
        if (title := clean_title(update.title)) and title != self._title:
            self._title = title
            self._run.reports.add(MetaEvent(Delta(title=title), text=title))
        status = dig_text(update.meta, "codex", "threadStatus", "type")
        if status == "systemError" and (turn := self._run.turns.current):
            turn.failure = ""  # Codex goes on to end the turn as if it had worked.
