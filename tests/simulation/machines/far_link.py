"""A link to another machine, which drops.

Each request starts the real `craze transfer` as a task that has the other machine's home. Like the
process that it stands for, it may be killed, and it goes on when the link or its caller has gone.
"""

import math
import subprocess
from contextlib import contextmanager
from unittest.mock import patch

import trio

from craze.client.connection import ConnectionLost
from craze.client.machines import transfer
from craze.errors import Failure
from craze.tasks import transfer_server
from protocol.codec import decode, encode
from protocol.transfer import TransferRequest
from tests.simulation.machines.homes import on_machine
from tests.simulation.processes import Processes, killed_after


class FarLink(Processes):
    """`meanwhile` is called whenever something waits for the link."""

    def __init__(self, rng, far_home, far_tasks, after_each, meanwhile):
        super().__init__(rng, after_each)
        self._far_home, self._far_tasks, self._meanwhile = far_home, far_tasks, meanwhile
        self.trouble_odds = 0

    @contextmanager
    def standing_in(self):
        with super().standing_in(), patch.object(transfer, "run_craze", self._run_craze):
            yield

    def steps_to_live(self, most):
        return self._rng.randrange(most) if self._rng.chance(5 * self.trouble_odds) else math.inf

    async def _cross(self):
        await self.step()
        await trio.sleep(self._rng.choice([0, 0, 0, 0.1, 0.1, 1]))
        self._meanwhile()
        if self._rng.chance(self.trouble_odds / 2):
            raise ConnectionLost("the link broke")

    async def run(self, command, **options):
        if not any(word.startswith("ext::") for word in command):
            return await super().run(command, **options)
        try:
            await self._cross()
            done = await super().run(command, **options)
            await self._cross()
        except ConnectionLost:
            return subprocess.CompletedProcess(command, 128, b"", b"fatal: the remote end hung up")
        return done

    async def _run_craze(self, route, words, request):
        await self._cross()
        send, replies = trio.open_memory_channel(1)
        self._far_tasks.start_soon(self._answer, request, send.send_nowait)
        await self._cross()
        reply = await replies.receive()
        await self.step()
        if isinstance(reply, Failure):
            raise ConnectionLost(str(reply))
        return reply

    async def _answer(self, request, reply):
        answer = Failure("killed")
        with on_machine(self._far_home), killed_after(self.steps_to_live(60)):
            try:
                answer = encode(await transfer_server.answer(decode(TransferRequest, request)))
            except Failure as failure:
                answer = failure
        reply(answer)
