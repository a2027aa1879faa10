"""An assignment's record as it stands. Nothing is acted on before it is on the disk."""

import logging
from dataclasses import replace

import trio

from craze.runner.record import Assignment, HeldWrite, Records

log = logging.getLogger(__name__)


class AssignmentStore:
    def __init__(self, records: Records, now: Assignment) -> None:
        self._records, self.now = records, now
        self._writing = trio.Lock()

    async def write(self, changed: Assignment) -> None:
        """A cancellation comes before the write or after it. Raises `Failure`.

        The proxy may have held a write since `changed` was made, and that is kept.
        """
        async with self._writing:
            await self._save(replace(changed, held_writes=self.now.held_writes))

    async def add_held(self, write: HeldWrite) -> None:
        async with self._writing:
            await self._save(replace(self.now, held_writes=(*self.now.held_writes, write)))

    async def _save(self, changed: Assignment) -> None:
        await trio.to_thread.run_sync(self._records.save, changed)
        self.now = changed

    def log(self, text: str) -> None:
        log.info("#%d: %s", self.now.issue, text)
