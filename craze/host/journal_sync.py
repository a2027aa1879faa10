"""The actor that syncs the journal to disk in a thread, so that the session never waits for it."""

import logging

import trio

from actors import Latest, Reply, Started
from craze.store.journal import Journal
from craze.store.journal_lines import JournalHeader

FINAL_SYNC_SECONDS = 0.5

log = logging.getLogger(__name__)


class JournalSync:
    def __init__(self, header: JournalHeader, *, enabled: bool) -> None:
        self.failure = Reply[str]()
        """Answered with the reason if the journal can no longer be written."""
        self.journal = Journal(header, self._fail, enabled=enabled)
        self._is_wanted = Latest(False)

    def request_sync(self) -> None:
        """Ask for a sync. Requests that come during one are served by a single further sync."""
        self._is_wanted.publish(True)

    async def run(self, started: Started[None]) -> None:
        started(None)
        try:
            while await self._is_wanted.wait_for(bool):
                self._is_wanted.publish(False)
                await self._sync()
        finally:
            with trio.move_on_after(FINAL_SYNC_SECONDS, shield=True):
                await self._sync()
            self.journal.close()

    async def _sync(self) -> None:
        await trio.to_thread.run_sync(self.journal.sync, abandon_on_cancel=True)

    def _fail(self, why: str) -> None:
        log.warning("%s", why)
        self.failure.send(why)
