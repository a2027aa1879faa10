"""Between a running session and its row in the index: claiming it to load, and saving it."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from logging import getLogger
from pathlib import Path

import trio

from craze.errors import Failure
from craze.session.config import SessionRecord
from craze.store.claims import Unclaimable, claim_session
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
    try:
        row = row_to_load(rows_mentioning(request.load), request.load)
        if not Path(row.cwd).is_dir():
            raise Failure(missing_directory_text(display_path(row.cwd), row.id))
        return ensure_craze_id(row)
    except Failure as failure:
        raise RequestRefused(str(failure)) from None


def claim(session_id: str, host_id: str, *, required: bool) -> AbstractContextManager[object]:
    """A misbehaving disk must not lock a person out of a session in their own terminal."""
    try:
        return claim_session(session_id, host_id)
    except Unclaimable as failure:
        if required:
            raise
        log.warning("%s", failure)
        return nullcontext()


async def record_parent_and_labels(session_id: str, spec: LaunchSpec) -> None:
    """Record a new session's parent, labels and follow rule. The parent alone may be lost."""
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
    """What was saved, except where this launch says otherwise. Only it knows who is attending."""
    if saved.allowed_hosts is None and _is_assignment(saved):
        saved = replace(saved, allowed_hosts=PACKAGE_REGISTRIES)  # The first release saved none.
    return inherit("load", saved, given)


def _is_assignment(saved: LaunchSpec) -> bool:
    return "runner" in saved.labels and (saved.worktree or "").startswith("issue-")


class RowSaver:
    """Saves one run's records in the index."""

    def __init__(self, info: SessionInfo, *, is_new: bool) -> None:
        self._info, self._is_new = info, is_new

    async def save(self, record: SessionRecord) -> None:
        source: TitleSource = (
            "user" if record.title.pinned else "agent" if record.title.text else "prompt"
        )
        write = partial(
            record_session,
            provider=self._info.provider.name,
            session_id=record.provider_session_id,
            cwd=self._info.workspace,
            craze_id=self._info.session_id,
            title=record.title.text or record.first_prompt,
            title_source=source,
            launch=record.spec,
            incarnation=self._info.incarnation,
            spent=record.spent,
            is_new=self._is_new,
        )
        await trio.to_thread.run_sync(ensure_trust_file)  # In case it failed as the session began.
        await trio.to_thread.run_sync(write)
        self._is_new = False
