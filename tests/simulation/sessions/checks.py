"""Checks that take their time, and pass, fail or cannot start at random."""

import trio

from craze.errors import Failure
from protocol.control.workspace import Checked


class WildChecks:
    def __init__(self, rng):
        self._rng = rng
        self.running = self.overlaps = 0
        self.exit_codes = {}
        """For each command, how each of its finished runs ended."""

    def obstacle(self, command):
        return "not found" if self._rng.chance(0.05) else ""

    def fingerprints(self, command):
        return {}

    async def run(self, command):
        self.overlaps += self.running
        self.running += 1
        try:
            await self._rng.pause()
            await trio.sleep(self._rng.choice([0, 0, 0, 1, 40]))  # 40 s outlasts any idle limit.
        finally:
            with trio.CancelScope(shield=True):  # Its processes take a moment to go.
                await trio.lowlevel.checkpoint()
            self.running -= 1
        if self._rng.chance(0.05):
            raise Failure("no shell")
        self.exit_codes.setdefault(command, []).append(code := self._rng.choice([0, 1, 1]))
        return Checked(code, self._rng.name("output"))
