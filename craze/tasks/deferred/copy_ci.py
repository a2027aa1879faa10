"""The CI watch of a session on another machine, whose host has no token and so cannot watch."""

import logging
import time
from collections.abc import Mapping

import trio

from actors import Latest
from craze.client.follow.context import Deadline, FollowContext
from craze.client.follow.send import send_only
from craze.client.machines.link import link_environment
from craze.fleet.sessions import read_fleet
from craze.forge.ci_rules import poll_delay
from craze.forge.ci_watch import AWAKE_SECONDS, poll_ci
from craze.forge.connect import open_forge
from craze.forge.connections import profile_of
from craze.store.ci_records import read_ci
from craze.store.deferred import Deferred, DeferredStore
from craze.store.message_rules import CRAZE
from craze.store.messages import confirm_wake, owed_notice
from craze.tasks.remote_commands import locator_of
from protocol.errors import ExpectedError
from protocol.times import parse_time

_QUIET_SECONDS = 15 * 60
"""How long after a push a check may still begin."""
_NO_PUSH = "Do not push: `craze pr` on the user's machine takes your work to the forge."

log = logging.getLogger(__name__)


async def watch_copy_ci(record: Deferred, env: Mapping[str, str]) -> None:
    """Poll until the checks of the latest push are over. Raises `ExpectedError`."""
    session_id, ci = record.session_id, read_ci(record.session_id)
    if not (ci and ci.source and (profile := await profile_of(ci.source))):
        return
    async with open_forge(profile.address, profile.token) as forge:
        while DeferredStore().find(record.id) == record:
            pull = await poll_ci(forge, session_id, ci.pull.branch)
            if not (pull and pull.is_open):
                return
            try:
                with link_environment(env):
                    await _pass_notice_on(session_id)
            except ExpectedError as error:  # The notice stays owed, for the next poll.
                log.warning("CI watch: %s", error)
            limit = AWAKE_SECONDS if pull.pending else _QUIET_SECONDS
            if time.time() > parse_time(record.created_at) + limit:
                return
            await trio.sleep(poll_delay(pull, profile.ci_interval))


async def _pass_notice_on(session_id: str) -> None:
    """A notice is stored in an inbox of this machine, so it goes there as a prompt."""
    if (message := await trio.to_thread.run_sync(owed_notice, session_id)) is None:
        return
    if message.sender_id == CRAZE.id:
        session = await trio.to_thread.run_sync(lambda: read_fleet().find(session_id))
        context = FollowContext(locator_of(session), Deadline(Latest(0)))
        await send_only(context, session_id, f"{message.body}\n\n{_NO_PUSH}")
    await trio.to_thread.run_sync(confirm_wake, session_id, message.seq)
