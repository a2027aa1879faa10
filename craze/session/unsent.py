"""Prompts that were accepted and never ran. They are kept until someone sends or removes them."""

from collections.abc import Sequence
from dataclasses import replace

from craze.session.config import SessionConfig
from craze.session.event_log import EventLog
from craze.session.results import Storage
from craze.store.turn_results import RUN_ENDED, StoredPrompts, UnsentPrompt, dropped
from craze.system.terminal_text import row_text
from protocol.control.events import MetaEvent, Notice, NoticeEvent, Row
from protocol.control.results import ResultQuery, TurnResult
from protocol.control.settings import Delta, UnsentRow, UnsentSection
from protocol.transcript.shell_context import strip

KEPT = 100


def with_unsent(prompts: StoredPrompts, lost: Sequence[UnsentPrompt]) -> StoredPrompts:
    """`prompts` with `lost` added, each under a new id. Past the limit, the oldest go."""
    added = (replace(each, id=f"u-{n}") for n, each in enumerate(lost, prompts.issued + 1))
    unsent = (*prompts.unsent, *added)[-KEPT:]
    return replace(prompts, issued=prompts.issued + len(lost), unsent=unsent)


class Unsent:
    def __init__(self, plan: SessionConfig, log: EventLog, storage: Storage) -> None:
        self._incarnation, self._log, self._storage = plan.info.incarnation, log, storage
        self._is_kept = not plan.one_shot
        self._prompts = storage.prompts
        self._waiting: tuple[Row, ...] = ()

    def restore(self) -> None:
        """Take over what earlier runs left. A killed host's queue is noted only now."""
        lost = self._prompts.waiting
        self._add(lost, replace(self._prompts, waiting=()) if lost else self._prompts)

    def keep(self, rows: Sequence[Row], why: str) -> None:
        if rows and self._is_kept:
            self._add([self._prompt(row, why) for row in rows], self._prompts)

    def follow_queue(self, rows: tuple[Row, ...]) -> None:
        """Store the prompts that wait, so that they outlast a host that is killed."""
        if rows != self._waiting:
            self._waiting = rows
            waiting = tuple(self._prompt(row, RUN_ENDED) for row in rows)
            self._save(replace(self._prompts, waiting=waiting))

    def row(self, unsent_id: str) -> Row | None:
        named = (each.row for each in self._prompts.unsent if each.id == unsent_id)
        return next((row for row in named if row.text), None)

    def remove(self, unsent_id: str, cause: str) -> None:
        rest = tuple(each for each in self._prompts.unsent if each.id != unsent_id)
        self._save(replace(self._prompts, unsent=rest))
        self._show(cause)

    def result(self, query: ResultQuery) -> TurnResult | None:
        return dropped(self._prompts.unsent, query)

    def _prompt(self, row: Row, why: str) -> UnsentPrompt:
        return UnsentPrompt(incarnation=self._incarnation, row=row, why=why)

    def _add(self, lost: Sequence[UnsentPrompt], before: StoredPrompts) -> None:
        self._save(with_unsent(before, lost))
        self._log.append(*(NoticeEvent(Notice(each.line, "unsent")) for each in lost))
        if surplus := len(before.unsent) + len(lost) - len(self._prompts.unsent):
            text = f"only {KEPT} unsent prompts are kept: the oldest {surplus} are in the log alone"
            self._log.append(NoticeEvent(Notice(text, "unsent")))
        if self._prompts.unsent:
            self._show("")

    def _show(self, cause: str) -> None:
        redact = self._log.redactor.text  # Before the cut, which could leave half of a key.
        rows = tuple(
            UnsentRow(each.id, row_text(redact(strip(each.row.text))))
            for each in self._prompts.unsent
            if each.row.text
        )
        self._log.append(MetaEvent(Delta(unsent=UnsentSection(rows)), cause=cause))

    def _save(self, prompts: StoredPrompts) -> None:
        if prompts != self._prompts:
            self._prompts, redacted = prompts, self._log.redactor.within(prompts)
            self._storage.write(lambda store: store.save_prompts(redacted))
