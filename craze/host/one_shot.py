"""A session with no socket, claim or index row, for a command that runs it to its end."""

import logging
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar, cast

import trio

from actors import ActorGone, StopStep, open_supervisor, stop_in_order
from craze.errors import Failure
from craze.host.index_row import record_parent_and_labels
from craze.host.provider_defaults import save_provider_defaults
from craze.host.session_setup import configure_session
from craze.session.actor import SessionHandle, run_session
from craze.session.event_log import Logged, LogSubscription
from craze.session.messages import Close, HandleCall
from craze.store.config import Config
from craze.store.process_groups import reap_dead_hosts
from craze.system.ids import uuid7
from protocol.control.calls import SessionCall
from protocol.control.commands import SessionCommand
from protocol.control.session_info import SessionInfo
from protocol.control.spawn import HostRequest
from protocol.text import MIB

R = TypeVar("R")
_UNREAD_BYTES = MIB

log = logging.getLogger(__name__)


class OneShotSession:
    """Made by `open_one_shot_session`."""

    def __init__(
        self, request: HostRequest, config: Config, session: SessionHandle, reader: LogSubscription
    ) -> None:
        self._request, self._config, self._session, self._reader = request, config, session, reader

    async def started(self) -> SessionInfo:
        """Wait for the start, or raise `Failure` with the reason that it failed."""
        outcome = await self._session.start.wait()
        if outcome.error is not None:
            raise Failure(outcome.error)
        try:
            await trio.to_thread.run_sync(
                save_provider_defaults, self._request, self._config, outcome.info
            )
        except Failure as failure:
            log.warning("%s", failure)
        return outcome.info

    async def call(self, call: SessionCall[R]) -> R:
        """Send a command or a query, which needs no ids here. Raises `Refusal`."""
        return cast(R, await self._session.ref.ask(HandleCall, cast(SessionCommand, call), ""))

    async def events(self) -> list[Logged]:
        """The next events. None is ever skipped: while they go unread, the agent waits."""
        while items := await self._reader.take():
            if batch := [item for item in items if isinstance(item, Logged)]:
                return batch
        return []

    async def _close(self) -> None:
        with suppress(ActorGone):
            await self._session.ref.ask(Close, False)


@asynccontextmanager
async def open_one_shot_session(
    request: HostRequest, config: Config
) -> AsyncIterator[OneShotSession]:
    """Start the agent at once, and leave no process behind when the block ends."""
    reader = LogSubscription(0, sys.maxsize, sys.maxsize)  # `pace` bounds it instead.
    session_config, journal_sync = configure_session(
        request, config, uuid7(), hosting="one shot", pace=partial(reader.wait_below, _UNREAD_BYTES)
    )
    await record_parent_and_labels(session_config.info.session_id, session_config.launch.spec)
    async with open_supervisor() as tree:
        await tree.start("journal sync", journal_sync.run)
        session = await tree.start("session", run_session, session_config, reader)
        one_shot = OneShotSession(request, config, session.value, reader)
        await trio.to_thread.run_sync(reap_dead_hosts)
        try:
            yield one_shot
        finally:
            await stop_in_order([StopStep("close the session", one_shot._close)])
