"""The runner: it polls the forge, and keeps an actor for each assignment."""

import logging
import random
from collections.abc import Sequence

import trio

from actors import Supervisor, fan_out, open_supervisor
from craze.forge.errors import Revoked, Unavailable
from craze.runner import issue_reader
from craze.runner.assignment import run_assignment, stop_work
from craze.runner.backoff import pause
from craze.runner.context import LabelledIssue, Poll, RunnerContext
from craze.runner.open_issues import Offers
from craze.runner.record import Assignment
from craze.runner.steps import next_step

log = logging.getLogger(__name__)


async def run_runner(services: RunnerContext, interval: float) -> None:
    """Cancelling this leaves the sessions at work, for the next runner to take up."""
    try:
        async with open_supervisor() as assignments:
            await _Poller(services, assignments).run(interval)
    except BaseException as error:
        if BaseExceptionGroup("", [error]).subgroup(Revoked):
            await stop_all_work(services)
        raise


async def stop_all_work(services: RunnerContext) -> None:
    unfinished = [each for each in services.records.read_all() if not each.stopped]
    await fan_out(lambda each: stop_work(services, each), unfinished, limit=8)


class _Poller:
    def __init__(self, services: RunnerContext, assignments: Supervisor) -> None:
        self._services, self._assignments = services, assignments
        self._offers = Offers(services.forge, services.profile.label)
        saved = services.records.read_all()
        self._known = {each.key for each in saved}
        self._waiting = [each for each in saved if next_step(each) != "done"]
        self._standing = frozenset(each.key for each in self._waiting)
        self._latest: Sequence[LabelledIssue] = ()
        self._trouble = ""

    async def run(self, interval: float) -> None:
        quiet_polls, services = 0, self._services
        while True:
            before, retry_after = self._latest, await self._try_poll()
            is_quiet = self._latest == before and not services.slots.borrowed_tokens
            quiet_polls = quiet_polls + 1 if is_quiet or self._trouble else 0
            with trio.move_on_after(pause(interval, quiet_polls, retry_after, random.random())):
                if services.once:
                    return await self._assignments.join()
                await trio.sleep_forever()

    async def _try_poll(self) -> float:
        """The seconds for which the forge wants to be left alone."""
        try:
            await self._poll()
        except Unavailable as failure:
            if self._services.once and not self._services.polls.value.number:
                raise
            if not self._trouble:
                log.info("%s; trying again", failure)
            self._trouble = str(failure)
            return failure.retry_after
        if self._trouble:
            log.info("the forge answers again")
        self._trouble = ""
        return 0

    async def _poll(self) -> None:
        """With `once`, later polls only learn what was withdrawn."""
        services, number = self._services, self._services.polls.value.number
        self._latest = await self._offers.read(self._standing)
        for offer in () if services.once and number else self._latest:
            if offer.key not in self._known:
                self._waiting += filter(None, [await issue_reader.accept(services, offer)])
                self._known.add(offer.key)
        self._standing = frozenset(offer.key for offer in self._latest)
        services.polls.publish(Poll(number + 1, self._standing))
        while self._waiting:
            await self._start(self._waiting.pop(0))

    async def _start(self, assignment: Assignment) -> None:
        name = f"assignment {assignment.key}"
        await self._assignments.start(name, run_assignment, self._services, assignment)
