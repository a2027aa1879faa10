"""The CI watch: it follows the pull request of the session's branch, and sends its news."""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import TypeAlias

import trio

from actors import Fence, FenceRaised, Started
from craze.client.direct_messages import send_message
from craze.errors import Failure
from craze.forge import ci_notices
from craze.forge.ci import read_pull
from craze.forge.client import Forge
from craze.forge.connect import open_forge
from craze.forge.errors import Revoked
from craze.forge.profile_lookup import branch_of
from craze.forge.profiles import Profile
from craze.store.ci_records import CiRecord, PullState, lock_ci, read_ci, read_rule, save_ci
from craze.store.fleet_events import post_fleet_event
from craze.store.message_rules import CRAZE, MessageDraft
from craze.store.metadata_rules import SessionMetadata
from craze.store.session_metadata import read_all_metadata
from craze.system.locks import Lock
from craze.workspace.repository import Repository
from protocol.times import format_time

AWAKE_SECONDS = 3 * 3600
"""How long the running checks of one commit keep the host from idling out."""
_TOLD = 500
_TURN_SECONDS = 0.25
_Load: TypeAlias = Callable[[], Awaitable[None]]

log = logging.getLogger(__name__)


async def watch_ci(
    started: Started[None], session: str, checkout: Repository, profile: Profile, commands: Fence
) -> None:
    started(None)
    head, since = "", trio.current_time()
    async with open_forge(profile.address, profile.token) as forge:
        while True:
            try:
                pull = await look_at_ci(forge, session, branch_of(checkout))
            except Revoked as failure:
                return log.warning("CI watch: %s", failure)
            if pull and pull.head != head:
                head, since = pull.head, trio.current_time()
            is_due = pull and pull.pending and trio.current_time() < since + AWAKE_SECONDS
            await _rest(ci_notices.pause(pull, profile.ci_interval), commands if is_due else None)


async def look_at_ci(
    forge: Forge, session: str, branch: str, load: _Load = trio.lowlevel.checkpoint
) -> PullState | None:
    """Raises only `Revoked`. `load` is called before the session itself is woken.

    A runner looks for its assignments too, so the two take turns.
    """
    try:
        with await _take_turn(session):
            try:
                return await _look(forge, session, branch, load)
            except Failure:
                await _lose_sight(session)
                raise
    except Revoked:
        raise
    except Failure as failure:
        log.warning("CI watch: %s", failure)
    with suppress(Failure):
        return record.pull if (record := read_ci(session)) else None
    return None


async def _take_turn(session: str) -> Lock:
    while (lock := lock_ci(session)) is None:  # noqa: ASYNC110 - the holder is another process
        await trio.sleep(_TURN_SECONDS)
    return lock


async def _look(forge: Forge, session: str, branch: str, load: _Load) -> PullState | None:
    record = read_ci(session)
    known = record.pull if record and record.pull.branch == branch else None
    if not branch or (pull := await read_pull(forge, branch, known)) is None:
        await _lose_sight(session)
        return None
    if record is None or record.pull != pull:
        record = await _save(session, replace(record, pull=pull) if record else CiRecord(pull=pull))
    follower = await trio.to_thread.run_sync(_follower, session)
    for news in ci_notices.news_of(pull, record.told, session, follower):
        if news.receiver == session and news.wakes:
            await load()
        record = await _tell(session, record, news)
        if news.receiver == follower:
            event = ci_notices.forwarded(pull, format_time(time.time()), session, follower)
            await trio.to_thread.run_sync(post_fleet_event, event, news.text)
    return pull


async def _tell(session: str, record: CiRecord, news: ci_notices.CiNotice) -> CiRecord:
    """Noted first: waking can take long, and a host that stops meanwhile must not tell again."""
    noted = await _save(session, replace(record, told=(*record.told, news.key)[-_TOLD:]))
    try:
        await send_message(
            news.receiver, MessageDraft(CRAZE, news.text, no_reply=True), wake=news.wakes
        )
    except Failure:  # Nothing was stored.
        await _save(session, record)
        raise
    return noted


async def _lose_sight(session: str) -> None:
    """What cannot be seen must not go on showing as passing."""
    with suppress(Failure):
        if (record := read_ci(session)) and record.pull.ci != "unknown":
            await _save(session, replace(record, pull=replace(record.pull, ci="unknown")))


def _follower(session: str) -> str:
    """Read at each look, so that a rule moves with its session to a new parent."""
    if not ((rule := read_rule(session)) and "ci" in rule.events):
        return ""
    identities = read_all_metadata()
    parent = identities.get(session, SessionMetadata()).parent
    return "" if identities.get(parent, SessionMetadata()).deleted_at else parent


async def _save(session: str, record: CiRecord) -> CiRecord:
    await trio.to_thread.run_sync(save_ci, session, record)
    return record


async def _rest(seconds: float, keep_open: Fence | None) -> None:
    with trio.move_on_after(seconds):
        with suppress(FenceRaised), await keep_open.admit() if keep_open else nullcontext():
            await trio.sleep_forever()
        await trio.sleep_forever()
