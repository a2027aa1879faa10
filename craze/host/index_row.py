"""A session's row in the index: finding it for a load, and saving it while the session runs."""

from collections.abc import Callable
from dataclasses import replace
from logging import getLogger
from pathlib import Path

import trio

from craze.errors import Failure
from craze.session.config import SessionRecord, Title
from craze.store.index import ensure_craze_id, record_session, rows_mentioning
from craze.store.index_rules import IndexRow, TitleSource
from craze.store.index_selection import missing_directory_text, row_to_load
from craze.store.paths import display_path
from craze.workspace.sandbox.package_registries import PACKAGE_REGISTRIES
from craze.workspace.trust import ensure_trust_file
from protocol.control.inheritance import inherit
from protocol.control.launch import LaunchSpec
from protocol.control.session_info import SessionInfo
from protocol.control.spawn import HostRequest

log = getLogger(__name__)


class RequestRefused(Failure):
    """The request itself cannot be met, so another host would do no better."""


def row_for(request: HostRequest) -> IndexRow:
    """The session to load, with a craze id to claim it by."""
    from craze.store.session_metadata import refuse_if_deleted  # A new session needs no SQLite.

    try:
        row = row_to_load(rows_mentioning(request.load), request.load)
        refuse_if_deleted(row.id)
        if not Path(row.cwd).is_dir():
            raise Failure(missing_directory_text(display_path(row.cwd), row.id))
        return ensure_craze_id(row)
    except Failure as failure:
        raise RequestRefused(str(failure)) from None


async def record_parent_and_labels(session_id: str, spec: LaunchSpec) -> None:
    """Record a new session's parent, labels and follow rule. Only a lost parent is not fatal."""
    if not (spec.parent or spec.labels):
        return
    from craze.store.session_metadata import save_parent_and_labels

    try:
        await trio.to_thread.run_sync(save_parent_and_labels, session_id, spec.parent, spec.labels)
        if spec.follow_events:
            from craze.store.ci_records import checked_events, set_rule

            await trio.to_thread.run_sync(set_rule, session_id, checked_events(spec.follow_events))
    except Failure as failure:
        if spec.labels or spec.follow_events:
            raise RequestRefused(str(failure)) from None
        log.warning("its parent was not recorded: %s", failure)


def restored_spec(saved: LaunchSpec, given: LaunchSpec) -> LaunchSpec:
    """The launch of a session that is loaded: what was saved, with the flags given now."""
    if saved.allowed_hosts is None and _is_assignment(saved):
        saved = replace(saved, allowed_hosts=PACKAGE_REGISTRIES)  # The first release saved none.
    return inherit("load", saved, given)


def _is_assignment(saved: LaunchSpec) -> bool:
    """Whether the runner started this session for an issue."""
    return "runner" in saved.labels and (saved.worktree or "").startswith("issue-")


class RowSaver:
    """Saves the session's row for as long as this host holds the claim."""

    def __init__(self, info: SessionInfo, holds_claim: Callable[[], bool], *, is_new: bool) -> None:
        self._info, self._holds_claim, self._is_new = info, holds_claim, is_new

    async def save(self, record: SessionRecord) -> None:
        """Raises `Failure`. If cancelled, the write goes on, and checks the claim when it can."""
        await trio.to_thread.run_sync(self._write, record, abandon_on_cancel=True)
        self._is_new = False

    def _write(self, record: SessionRecord) -> None:
        ensure_trust_file()  # In case it failed as the session began.
        record_session(
            provider=record.provider,
            session_id=record.provider_session_id,
            cwd=self._info.workspace,
            craze_id=self._info.session_id,
            title=record.title.text or record.first_prompt,
            title_source=_title_source(record.title),
            launch=record.spec,
            incarnation=self._info.incarnation,
            spent=record.spent,
            is_new=self._is_new,
            holds_claim=self._holds_claim,
        )


def _title_source(title: Title) -> TitleSource:
    if title.pinned:
        return "user"
    return "agent" if title.text else "prompt"
