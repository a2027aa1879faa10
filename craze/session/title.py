"""What a session is called, and when that and its settings are saved for a later load."""

from dataclasses import replace

from actors import Reply
from craze.session.agent_manager import AgentManager
from craze.session.config import SessionRecord, Title
from craze.session.event_log import EventLog
from craze.session.index_writer import IndexWriter
from craze.system.terminal_text import clean_title, row_text
from protocol.control.calls import Empty
from protocol.control.errors import Refusal
from protocol.control.events import MetaEvent
from protocol.control.settings import Delta


class SessionTitle:
    def __init__(
        self, title: Title, log: EventLog, agent: AgentManager, recorder: IndexWriter | None
    ) -> None:
        self._title, self._log, self._agent, self._recorder = title, log, agent, recorder
        self._first_prompt = ""
        self._saved: SessionRecord | None = None
        if title.text:
            log.append(MetaEvent(Delta(title=title.text)))

    @property
    def listed_title(self) -> str:
        """The title in the index, where the first prompt stands in for a missing one."""
        return self._title.text or (self._first_prompt if self._recorder else "")

    def take_prompt(self, text: str) -> None:
        self._first_prompt = self._first_prompt or clean_title(row_text(text))

    def rename(self, reply: Reply[Empty], text: str, cause: str) -> None:
        if not (title := clean_title(self._log.redactor.text(text))):
            raise Refusal("bad_request", "the title is empty")
        self._title = Title(title, pinned=True)
        self._log.append(MetaEvent(Delta(title=title), cause=cause))
        self.save(reply)

    def vetted(self, event: MetaEvent) -> MetaEvent | None:
        """The agent's event with its title cleaned, or without it if it may not stand."""
        if event.state is None or event.state.title is None:
            return event
        if self._title.pinned or not (title := clean_title(event.state.title)):
            rest = replace(event.state, title=None)
            return None if rest == Delta() else replace(event, state=rest, text="")
        self._title = Title(title)
        return replace(event, state=replace(event.state, title=title), text=event.text and title)

    def save(self, reply: Reply[Empty] | None = None, *, if_changed: bool = False) -> None:
        """A session with neither a prompt nor a title is not worth a row."""
        ready = self._agent.latest
        if self._recorder and ready and (self.listed_title or self._agent.has_history):
            record = SessionRecord(
                ready.provider_session_id,
                self._agent.spec,
                self._title,
                self._first_prompt,
                self._agent.spent,
            )
            if not (if_changed and record == self._saved):
                self._recorder.submit(record, reply)
            self._saved = record
        elif reply:
            reply.send(Empty())
