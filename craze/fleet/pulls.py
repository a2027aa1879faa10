"""Keeps the saved state of open pull requests fresh, for sessions whose host is not watching.

Whoever shows a session, or decides by its pull request, asks here first. No message is sent.
"""

from collections.abc import Iterable
from contextlib import suppress

import trio

from actors import fan_out
from craze.client.find import running_sessions
from craze.errors import Failure
from craze.fleet.host_calls import ask_host
from craze.store.ci_records import PullSource, read_ci, seconds_since_poll, sessions_with_pulls
from craze.store.registry import HostEntry
from protocol.control.queries import CheckInbox
from protocol.errors import ExpectedError

_FOLLOW_SECONDS = 20
_NUDGE_SECONDS = 3


async def refresh_pulls(
    session_ids: Iterable[str], *, within: float = 3, fresh_for: float = 3
) -> None:
    """Ask the forge about those that nobody has asked about for `fresh_for` seconds.

    What it does not answer `within` that many seconds stays as it was.
    """
    if due := _due(session_ids, fresh_for):
        from craze.forge.ci_watch import PullRefresher  # It imports httpx2.

        with trio.move_on_after(within):
            async with PullRefresher() as refresher:
                await refresher.refresh(due)


async def follow_pulls() -> None:
    """Refresh every session's pull request now and then, until cancelled."""

    async def find_due() -> dict[str, PullSource]:
        return await trio.to_thread.run_sync(
            lambda: _due(sessions_with_pulls(), _FOLLOW_SECONDS / 2), abandon_on_cancel=True
        )

    while not await find_due():  # noqa: ASYNC110 - other processes write the records
        await trio.sleep(_FOLLOW_SECONDS)
    from craze.forge.ci_watch import PullRefresher

    async with PullRefresher() as refresher:
        while True:
            await refresher.refresh(await find_due())
            await trio.sleep(_FOLLOW_SECONDS)


async def nudge_ci_watches(session_id: str = "") -> None:
    """Have one session's host, or every host, look for a connection and a pull request now."""

    async def nudge(host: HostEntry) -> None:
        with suppress(ExpectedError):  # A host that is starting looks anyway.
            await ask_host(host, CheckInbox(), _NUDGE_SECONDS)

    hosts = [each for each in running_sessions() if session_id in ("", each.craze_session_id)]
    await fan_out(nudge, hosts, limit=16)


def _due(session_ids: Iterable[str], fresh_seconds: float) -> dict[str, PullSource]:
    due = {}
    for each in session_ids:
        with suppress(Failure):
            source = record.source if (record := read_ci(each)) and record.pull.is_open else None
            if source and seconds_since_poll(each) > fresh_seconds:
                due[each] = source
    return due
