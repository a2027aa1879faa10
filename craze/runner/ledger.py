"""An assignment's record as it stands. Nothing is acted on before it is on the disk."""

import logging

import trio

from craze.runner.record import Assignment, Records

log = logging.getLogger(__name__)


class Ledger:
    def __init__(self, records: Records, now: Assignment) -> None:
        self._records, self.now = records, now

    async def write(self, changed: Assignment) -> None:
        """A cancellation comes before the write or after it. Raises `Failure`."""
        await trio.to_thread.run_sync(self._records.save, changed)
        self.now = changed

    def log(self, text: str) -> None:
        log.info("#%d: %s", self.now.issue, text)
