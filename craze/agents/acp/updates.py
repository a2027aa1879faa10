"""Turning `session/update` notifications into events."""

from collections import deque
from collections.abc import Iterable
from typing import assert_never

from craze.agents.acp.run import AcpRun
from craze.agents.acp.text_chunks import Speech
from craze.system.terminal_text import clean_title
from protocol.acp.calls import dig_text, readable
from protocol.acp.updates import (
    CommandsUpdate,
    InfoUpdate,
    ModeUpdate,
    OptionsUpdate,
    OtherUpdate,
    PlanEntry,
    PlanUpdate,
    SessionUpdate,
    ToolUpdate,
    Update,
    UsageUpdate,
    read_chunk,
)
from protocol.codec import from_json
from protocol.control.events import MetaEvent, TodosEvent
from protocol.control.settings import Delta
from protocol.control.tools import Todo

_MOST_HELD = 1024


def todos_of(entries: Iterable[object]) -> tuple[Todo, ...]:
    numbered = enumerate(readable(PlanEntry, entries), 1)
    return tuple(Todo(entry.id or str(n), entry.content, entry.status) for n, entry in numbered)


class Updates:
    """What arrives before the session's id is known is held; past a bound, the oldest goes."""

    def __init__(self, talk: AcpRun) -> None:
        self._talk = talk
        self.speech = Speech(talk)
        self.muted = False
        """Set during a replay of what the session already has."""
        self.held: deque[object] = deque(maxlen=_MOST_HELD)
        self._title = ""

    def receive(self, params: object) -> None:
        """Raises `DecodeError` for a known kind of the wrong shape."""
        own = self._talk.controls.session_id
        if not own:
            self.held.append(params)
        elif chunk := read_chunk(params):
            agent = "" if chunk[0] == own else self._talk.children.get(chunk[0])
            if agent is not None and not self.muted:
                self.speech.hear(chunk, agent)
        else:
            message = from_json(SessionUpdate, params)
            if message.session_id == own:
                self._apply(message.update)
            elif (child := self._talk.children.get(message.session_id)) is not None:
                self._show(message.update, child)

    def _apply(self, update: Update) -> None:
        talk = self._talk
        match update:
            case ToolUpdate() | PlanUpdate():
                self._show(update, "")
            case CommandsUpdate(listed):
                talk.commands.set_own(listed)
            case ModeUpdate(mode):
                talk.settings.set_mode(mode)
                talk.controls.publish()
            case OptionsUpdate(options):
                talk.settings.replace_options(options)
                talk.controls.publish()
            case InfoUpdate():
                self._inform(update)
            case UsageUpdate(used, size, cost):
                talk.meter.set_context(used, size)
                if cost and cost.currency == "USD":
                    talk.meter.set_session_cost(cost.amount)
                talk.outbox.add(talk.meter.event)
            case OtherUpdate():
                pass
            case _:
                assert_never(update)

    def _show(self, update: Update, agent: str) -> None:
        if self.muted or not isinstance(update, ToolUpdate | PlanUpdate):
            return
        self.speech.pause()
        self._talk.turns.hear()
        if isinstance(update, ToolUpdate):
            self._talk.tools.apply(update, agent)
        elif not agent:
            self._talk.outbox.add(TodosEvent(todos_of(update.entries)))

    def _inform(self, update: InfoUpdate) -> None:
        if (title := clean_title(update.title)) and title != self._title:
            self._title = title
            self._talk.outbox.add(MetaEvent(Delta(title=title), text=title))
        status = dig_text(update.meta, "codex", "threadStatus", "type")
        if status == "systemError" and (turn := self._talk.turns.current):
            turn.failure = ""  # Codex goes on to end the turn as if it had worked.
