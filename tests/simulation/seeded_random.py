"""The one source of chance in a run."""

import itertools
import random

import trio


class SeededRandom(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self._numbers = itertools.count(1)
        self._scale = self.choice([0.15] * 16 + [0.5] * 3 + [1])

    def few(self, least, most):
        """How many of something. Most runs are small throughout, since most faults need little."""
        return least + int(self.random() * (most - least + 1) * self._scale)

    def chance(self, odds):
        return self.random() < odds

    def name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    async def pause(self):
        """Whole seconds and single steps, so that many things happen at the very same instant."""
        if self.chance(0.35):
            await trio.sleep(self.choice([1, 1, 1, 2, 3]))
        for _ in range(self.randrange(6)):
            await trio.lowlevel.checkpoint()
