"""Checkpoints and the index, on a disk that takes its time and sometimes fails."""

import trio

from craze.errors import Failure
from craze.workspace.checkpoints.interface import CheckpointResult
from protocol.control.workspace import Rewound


class WildDisk:
    def __init__(self, rng):
        self._rng = rng
        self.has_a_record_open = False

    def on_event(self, event):
        pass

    async def begin(self, turn, prompt):
        await self._rng.pause()
        self.has_a_record_open = True
        return self._unless_it_fails(CheckpointResult())

    async def end(self, *, told=False):
        self.has_a_record_open = False
        await self._rng.pause()
        return self._unless_it_fails(CheckpointResult(turn=1))

    async def rewind(self, call):
        await self._rng.pause()
        return self._unless_it_fails(Rewound(call.turn, 1, ()))

    async def save(self, record):
        await trio.sleep(self._rng.choice([0, 0, 1]))  # The stop waits only so long for it.
        self._unless_it_fails(None)

    def _unless_it_fails(self, result):
        if self._rng.chance(0.05):
            raise Failure("the disk is full")
        return result
