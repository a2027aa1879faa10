"""The CI watch: it polls the pull request of a session's branch, and sends notices about it."""

import hashlib
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import trio

from actors import Fence, FenceRaised, Latest, Started, fan_out, move_on_when
from craze.client.direct_messages import send_message
from craze.errors import Failure
from craze.forge import ci_rules
from craze.forge.address import ForgeAddress
from craze.forge.client import Forge
from craze.forge.connect import open_forge
from craze.forge.connections import profile_of
from craze.forge.errors import Revoked
from craze.forge.profiles import Profile, profile_for
from craze.forge.types import PullRequest
from craze.store.ci_records import (
    CiRecord,
    PullSource,
    PullState,
    lock_ci,
    read_ci,
    read_rule,
    save_ci,
)
from craze.store.fleet_events import post_fleet_event
from craze.store.message_rules import CRAZE, MessageDraft, inbox_of
from craze.store.messages import read_stream
from craze.store.metadata_rules import SessionMetadata
from craze.store.session_metadata import read_all_metadata
from craze.system.files import read_text
from craze.system.locks import Lock
from craze.workspace.repository import Repository
from protocol.text import KIB
from protocol.times import format_time

AWAKE_SECONDS = 3 * 3600
"""How long the running checks of one commit keep the host from idling out."""
_AT_ONCE = 8
_MAX_SENT_KEYS = 500
_LOCK_POLL_SECONDS = 0.25
_Load: TypeAlias = Callable[[], Awaitable[None]]

log = logging.getLogger(__name__)


async def watch_ci(
    started: Started[None],
    session: str,
    checkout: Repository,
    commands: Fence,
    nudges: Latest[int],
) -> None:
    """Poll until cancelled. After each of the `nudges`, look for the connection anew and poll.

    While checks are running it holds a ticket of the host's `commands` fence, so that the host does
    not idle out before their result.
    """
    started(None)
    head, since = "", trio.current_time()

    async def poll_until_nudged(profile: Profile, seen: int) -> None:
        nonlocal head, since
        async with open_forge(profile.address, profile.token) as forge:
            while nudges.value == seen:
                pull = await poll_ci(forge, session, current_branch(checkout))
                if pull and pull.head != head:
                    head, since = pull.head, trio.current_time()
                stays_awake = pull and pull.pending and trio.current_time() < since + AWAKE_SECONDS
                delay = ci_rules.poll_delay(pull, profile.ci_interval)
                async with move_on_when(partial(_nudged, nudges, seen)):
                    await _sleep(delay, commands if stays_awake else None)

    while True:
        seen = nudges.value
        try:
            source = record.source if (record := read_ci(session)) else None
            if profile := (await profile_of(source) if source else None) or profile_for(checkout):
                await poll_until_nudged(profile, seen)
        except Failure as failure:
            log.warning("CI watch: %s", failure)
        await _nudged(nudges, seen)


async def _nudged(nudges: Latest[int], seen: int) -> None:
    await nudges.wait_for(lambda count: count != seen)


async def adopt_pull(session: str, address: ForgeAddress, pull: PullRequest, branch: str) -> None:
    """Save `pull` as the session's own, whose local branch is `branch`. Raises `Failure`."""
    state = ci_rules.summarize_pull(pull, branch, ())
    with await _lock_record(session):
        record = read_ci(session) or CiRecord(pull=state)
        if state.is_open and (record.pull.url, record.pull.head) == (state.url, state.head):
            state = replace(record.pull, state=state.state)  # Its checks are still these.
        await _save(session, replace(record, pull=state, source=address.source, adopted=True))


class PullRefresher(AsyncExitStack):
    """Saves the present state of pull requests, and tells nobody.

    It keeps its clients until its block ends, since they remember what has not changed.
    """

    def __init__(self) -> None:
        super().__init__()
        self._forges: dict[PullSource, Forge] = {}

    async def refresh(self, sources: Mapping[str, PullSource]) -> None:
        """`sources` has each session's. A pull request that cannot be read stays as it was."""
        for source in {*sources.values()} - self._forges.keys():
            if profile := await profile_of(source):
                opening = open_forge(profile.address, profile.token)
                self._forges[source] = await self.enter_async_context(opening)
        await fan_out(lambda each: self._refresh(*each), [*sources.items()], limit=_AT_ONCE)

    async def _refresh(self, session: str, source: PullSource) -> None:
        if (forge := self._forges.get(source)) is None:
            return
        try:
            with await _lock_record(session):
                if record := read_ci(session):
                    pull = await _state_of(
                        forge, await forge.pull(record.pull.number), record.pull.branch
                    )
                    if pull != record.pull:
                        await _save(session, replace(record, pull=pull))
        except Revoked:
            self._forges.pop(source, None)
        except Failure as failure:
            log.debug("pull request of %s: %s", session, failure)


async def poll_ci(
    forge: Forge, session: str, branch: str, load: _Load = trio.lowlevel.checkpoint
) -> PullState | None:
    """Read the pull request once, save its state, and send the notices that are due.

    `load` is called before the session itself is woken. A host and a runner may both poll for one
    session, so each poll holds the record's lock. Only `Revoked` is raised: after any other failure
    this returns the saved state.
    """
    try:
        with await _lock_record(session):
            try:
                return await _poll_locked(forge, session, branch, load)
            except Failure:
                await _mark_unknown(session)
                raise
    except Revoked:
        raise
    except Failure as failure:
        log.warning("CI watch: %s", failure)
    with suppress(Failure):
        return record.pull if (record := read_ci(session)) else None
    return None


async def _lock_record(session: str) -> Lock:
    while (lock := lock_ci(session)) is None:  # noqa: ASYNC110 - the holder is another process
        await trio.sleep(_LOCK_POLL_SECONDS)
    return lock


async def _poll_locked(forge: Forge, session: str, branch: str, load: _Load) -> PullState | None:
    record = read_ci(session)
    known = record.pull if record and record.pull.branch == branch else None
    if record and record.adopted:
        branch, known = record.pull.branch, record.pull
        is_merged = known.state == "merged"
        pull: PullState | None = (
            known if is_merged else await _state_of(forge, await forge.pull(known.number), branch)
        )
    else:
        pull = await read_pull(forge, branch, known) if branch else None
    if pull is None:
        await _mark_unknown(session)
        return None
    polled = replace(record or CiRecord(pull=pull), pull=pull, source=forge.address.source)
    polled = await trio.to_thread.run_sync(_settled, polled)
    record = polled if polled == record else await _save(session, polled)
    parent = await trio.to_thread.run_sync(_following_parent, session)
    for notice in ci_rules.notices_for(pull, record.told, session, parent):
        if notice.receiver == session:
            checks, logs = await forge.checks(pull.head), await forge.failed_logs(pull.head)
            if ci_rules.ci_state([each.status for each in checks]) != "failing":
                continue  # Somebody has just run them again.
            details = ci_rules.describe_failures(checks, logs)
            notice = replace(notice, text=f"{notice.text}\n\n{details}")
            if notice.wakes:
                await load()
        record = await _send_notice(session, record, notice)
        if notice.receiver == parent:
            event = ci_rules.forwarded_event(pull, format_time(time.time()), session, parent)
            await trio.to_thread.run_sync(post_fleet_event, event, notice.text)
    return pull


async def _send_notice(session: str, record: CiRecord, notice: ci_rules.CiNotice) -> CiRecord:
    """Note the notice first, so that `_settled` looks for it after a kill or a failure."""
    told = (*record.told, notice.key)[-_MAX_SENT_KEYS:]
    record = await _save(session, replace(record, told=told, sending=notice.key))
    draft = MessageDraft(CRAZE, notice.text, _thread_of(notice.key), no_reply=True)
    await send_message(notice.receiver, draft, wake=notice.wakes)
    return await _save(session, replace(record, sending=""))


def _settled(record: CiRecord) -> CiRecord:
    """A notice that was being sent counts as told only if its receiver has it. It blocks."""
    if not (key := record.sending):
        return record
    is_stored = read_stream(inbox_of(key.partition(":")[0]), after=0, thread_id=_thread_of(key))
    return replace(record, sending="", told=record.told if is_stored else record.told[:-1])


def _thread_of(key: str) -> str:
    return f"ci_{hashlib.sha256(key.encode()).hexdigest()[:16]}"


async def _mark_unknown(session: str) -> None:
    """Set the saved CI state to unknown, so that a stale one does not go on showing as passing."""
    with suppress(Failure):
        if (record := read_ci(session)) and record.pull.ci != "unknown":
            await _save(session, replace(record, pull=replace(record.pull, ci="unknown")))


def _following_parent(session: str) -> str:
    """The id of the parent that follows this session's CI, or "".

    It is read at each poll, because a session can be given a new parent.
    """
    if not ((rule := read_rule(session)) and "ci" in rule.events):
        return ""
    identities = read_all_metadata()
    parent = identities.get(session, SessionMetadata()).parent
    return "" if identities.get(parent, SessionMetadata()).deleted_at else parent


async def _save(session: str, record: CiRecord) -> CiRecord:
    await trio.to_thread.run_sync(save_ci, session, record)
    return record


async def _sleep(seconds: float, keep_open: Fence | None) -> None:
    """Sleep for `seconds`, holding a ticket of `keep_open` if that fence gives one."""
    with trio.move_on_after(seconds):
        with suppress(FenceRaised), await keep_open.admit() if keep_open else nullcontext():
            await trio.sleep_forever()
        await trio.sleep_forever()


async def read_pull(forge: Forge, branch: str, known: PullState | None) -> PullState | None:
    """Read the branch's open pull request, or else the last one that it is known to have had."""
    pull = await forge.pull(known.number) if known and known.is_open else None
    if pull is None or pull.state != "open":
        pull = await forge.open_pull_from(branch) or pull
    return await _state_of(forge, pull, branch) if pull else known


async def _state_of(forge: Forge, pull: PullRequest, branch: str) -> PullState:
    checks = await forge.checks(pull.head.sha) if pull.state == "open" else ()
    return ci_rules.summarize_pull(pull, branch, checks)


def current_branch(checkout: Repository) -> str:
    """The name of the branch that is checked out. It is empty while HEAD is detached."""
    try:
        head = read_text(checkout.git_dir / "HEAD", 4 * KIB)
    except OSError:
        return ""
    return head.partition("ref: refs/heads/")[2].strip()
