"""The real scheduler, records and actions, in a hub that is killed and started again.

Cancelling the scheduler stands for `kill -9`: none of its code is shielded, and its locks go with
it. What lies behind a socket or in another process is a model, which each simulation puts in.
"""

import os
import time
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import trio

from actors import Latest
from craze.client.roster.rows import RosterView
from craze.hub.scheduler import DeferredWork, run_scheduler
from craze.store.deferred import DeferredStore
from craze.tasks.deferred.actions import Unstored, carry_out
from tests.support.scripted_host import NEW_YEAR


class MortalHub(DeferredWork):
    def __init__(self, rng):
        super().__init__()
        self.rng, self.store, self.slept = rng, DeferredStore(), 0
        self.given_up, self.complaints, self._actions = [], [], 0
        self._folder = str(self.store.folder)
        self.store.folder.mkdir(0o700)

    def now(self):
        return NEW_YEAR + trio.current_time() + self.slept

    def stamp(self):
        """A folder's time is by the real clock, but each write makes a file with a new number."""
        return {(each.inode(), each.stat().st_mtime_ns) for each in os.scandir(self._folder)}

    async def carry_out(self, record):
        self._actions += 1
        try:
            return await carry_out(record, Unstored(_no_variables))
        finally:
            self._actions -= 1

    def has_work(self):
        """The action of a withdrawn record may still be under way."""
        return self._actions or self.any_pending()

    async def report_failure(self, record):
        self.given_up.append(record.session_id)

    async def run(self):
        await run_scheduler(lambda _: None, self, Latest(RosterView()))

    async def live_and_die(self, lives, longest):
        for _ in range(lives):
            with trio.move_on_after(self.rng.uniform(0, longest)):
                await self.run()

    async def pause(self, longest=0.5):
        await trio.sleep(self.rng.uniform(0, longest))

    def require(self, condition, complaint):
        """The scheduler would take an error here for a failure of its action, so it is noted."""
        self.complaints += [] if condition else [complaint]

    @contextmanager
    def standing_in(self, names_by_module):
        """Be the wall clock, and each of these modules' ways to another process."""
        with ExitStack() as patches:
            patches.enter_context(patch.object(time, "time", self.now))
            for module, names in names_by_module.items():
                for name in names:
                    patches.enter_context(patch.object(module, name, getattr(self, name)))
            yield
        assert not self.complaints, self.complaints[0]


async def _no_variables():
    return {}
