"""The session's entry in the index: its title, when it is saved, and the child that writes it."""

from dataclasses import dataclass, field, replace

from actors import Latest, Ref, Reply, Started
from craze.errors import Failure
from craze.session.agent_manager import AgentManager
from craze.session.config import SaveRecord, SessionRecord, Title
from craze.session.event_log import EventLog
from craze.session.messages import SaveFailed, SessionMessage
from craze.store.turn_results import FirstTurnSession
from craze.system.terminal_text import clean_title, row_text
from protocol.control.calls import Empty
from protocol.control.errors import Refusal
from protocol.control.events import MetaEvent
from protocol.control.settings import Delta


@dataclass(eq=False)
class _Request:
    record: SessionRecord
    replies: list[Reply[Empty]] = field(default_factory=list)


class IndexWriter:
    """Writes the entry in a child task, so that the session never waits for the disk.

    Only the newest record is kept: it replaces any that has not started, and answers its replies.
    """

    def __init__(self, save: SaveRecord, session: Ref[SessionMessage]) -> None:
        self._save, self._session = save, session
        self._next = Latest[_Request | None](None)

    def submit(self, record: SessionRecord, reply: Reply[Empty] | None = None) -> None:
        replaced = self._next.value.replies if self._next.value else []
        self._next.publish(_Request(record, [*replaced, *filter(None, [reply])]))

    async def run(self, started: Started[None]) -> None:
        started(None)
        last_error = None
        while request := await self._next.wait_for(bool):
            self._next.publish(None)
            error = await self._write(request)
            if error and error != last_error and not request.replies:
                await self._session.tell(SaveFailed(error))
            last_error = error

    async def _write(self, request: _Request) -> str | None:
        """Save the record and answer those who wait. Returns the error, if there was one."""
        try:
            await self._save(request.record)
        except Failure as failure:
            for reply in request.replies:
                reply.refuse(Refusal("index_write", str(failure), cause=str(failure)))
            return str(failure)
        for reply in request.replies:
            reply.send(Empty())
        return None


class IndexEntry:
    def __init__(
        self, title: Title, log: EventLog, agent: AgentManager, writer: IndexWriter | None
    ) -> None:
        self._title, self._log, self._agent, self._writer = title, log, agent, writer
        self._first_prompt = ""
        self._saved: SessionRecord | None = None
        if title.text:
            log.append(MetaEvent(Delta(title=title.text)))

    @property
    def listed_title(self) -> str:
        """The title in the index, where the first prompt stands in for a missing one."""
        return self._title.text or (self._first_prompt if self._writer else "")

    def note_prompt(self, text: str) -> None:
        self._first_prompt = self._first_prompt or clean_title(row_text(text))

    def rename(self, reply: Reply[Empty], text: str, cause: str) -> None:
        if not (title := clean_title(self._log.redactor.text(text))):
            raise Refusal("bad_request", "the title is empty")
        self._title = Title(title, pinned=True)
        self._log.append(MetaEvent(Delta(title=title), cause=cause))
        self.save(reply)

    def keep_title(self) -> None:
        """Take no more titles from agents. A fallback would name the session after its briefing."""
        if self.listed_title:
            self._title = Title(self.listed_title, pinned=True)

    def with_allowed_title(self, event: MetaEvent) -> MetaEvent | None:
        """The agent's event with its title cleaned, or removed if the user has set one."""
        if event.state is None or event.state.title is None:
            return event
        if self._title.pinned or not (title := clean_title(event.state.title)):
            rest = replace(event.state, title=None)
            return None if rest == Delta() else replace(event, state=rest, text="")
        self._title = Title(title)
        return replace(event, state=replace(event.state, title=title), text=event.text and title)

    def first_turn_session(self) -> FirstTurnSession | None:
        """The entry for the results' state, which is written at once and not by a child."""
        if not (self._writer and (ready := self._agent.latest)):
            return None
        return FirstTurnSession(
            provider_session_id=ready.provider_session_id,
            launch=self._agent.spec,
            title=self._title.text,
            is_title_pinned=self._title.pinned,
        )

    def save(self, reply: Reply[Empty] | None = None, *, if_changed: bool = False) -> None:
        """Have the entry written, if there is a prompt or a title, and then answer `reply`."""
        # Until a fallback has been told of the conversation, a load must find the old agent's.
        ready = None if self._agent.needs_briefing else self._agent.latest
        if self._writer and ready and (self.listed_title or self._agent.has_history):
            record = SessionRecord(
                ready.provider_session_id,
                self._agent.spec,
                self._title,
                self._first_prompt,
                self._agent.provider,
                self._agent.spent,
            )
            if not (if_changed and record == self._saved):
                self._writer.submit(record, reply)
            self._saved = record
        elif reply:
            reply.send(Empty())
