"""The real CI watch, in hosts and a runner that are killed, on a forge that fails.

Its record, its lock, the inboxes and the events are real. The forge is a model, on which commits
are pushed and checks are run again, and so is waking a session.
"""

import re
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, asynccontextmanager
from unittest.mock import patch

import trio

from actors import Fence, Latest, open_tasks
from craze.client import direct_messages
from craze.forge import ci_rules, ci_watch
from craze.forge.profiles import Profile
from craze.store.ci_records import read_ci, set_rule
from craze.store.message_rules import inbox_of
from craze.store.messages import begin_wake, read_stream
from craze.store.session_metadata import save_parent_and_labels
from craze.workspace.repository import Repository
from tests.simulation.forge.issue_model import ADDRESS
from tests.simulation.forge.pull_model import PullForge, PullLink
from tests.simulation.harness import empty_home, simulation
from tests.simulation.processes import Processes, killed_after
from tests.simulation.seeded_random import SeededRandom
from tests.support.scheduling import run_seeded
from tests.support.scripted_host import NEW_YEAR

_CHILD, _PARENT = (f"01900000-0000-7000-8000-00000000000{digit}" for digit in "12")
_INTERVAL, _FEW_WAKES = 10, 2
_SETTLED = 5 * _INTERVAL
"""By then a watch that is not disturbed has seen any change."""
_STATES = {"pending": "pending", "failure": "failing", "success": "passing", "cancelled": "unknown"}
_NOTICE = re.compile(r"CI is (\w+) on pull request #\d+ at ([\w-]+)")


class _World:
    def __init__(self, rng):
        self.rng, self.processes, self.failure_odds = rng, Processes(rng), rng.choice([0, 0.2])
        self.has_parent, self.states, self.nudges = rng.chance(0.4), defaultdict(set), Latest(0)

    # What the watch reaches.

    @asynccontextmanager
    async def open_forge(self, address, token):
        yield self.link

    async def profile_of(self, source):
        return Profile(**vars(source), ci_interval=_INTERVAL)

    async def run_sync(self, function, *arguments, **_):
        """A process can be killed before and after each thing that it stores."""
        await self.processes.step()
        done = function(*arguments)
        await self.processes.step()
        return done

    async def wake(self, *_):
        await trio.sleep(self.rng.choice([0, 0, 20]))

    # The processes.

    async def host(self):
        checkout = Repository(self.home, self.home, self.home)
        await ci_watch.watch_ci(lambda _: None, _CHILD, checkout, Fence(), self.nudges)

    async def runner(self):
        while True:
            await ci_watch.poll_ci(self.link, _CHILD, "topic", self.wake)
            await trio.sleep(self.rng.uniform(0, _SETTLED))

    async def suffer(self, process):
        while True:
            with killed_after(self.rng.randrange(self.rng.choice([15, 100]))):
                await process()
            await trio.sleep(self.rng.choice([0, _INTERVAL]))

    # The people, and CI.

    async def push(self):
        """As `craze pr` does it, or as a colleague."""
        self.forge.refs["refs/heads/topic"] = self.rng.name("commit-")
        pull = self.forge.open_pull("topic") or self.rng.choice([None, self.forge.pull()])
        if pull:
            await ci_watch.adopt_pull(_CHILD, ADDRESS, pull, "topic")
            self.nudges.publish(self.nudges.value + 1)

    def run_checks(self):
        head, status = self.forge.tip("topic"), self.rng.choice([*_STATES, "failure", "failure"])
        self.forge.set_check(head, status)
        self.states[head].add(_STATES[status])
        return head, _STATES[status]

    # The promises.

    def notices(self, receiver):
        """The state and the commit that each message names."""
        bodies = [each.body for each in read_stream(inbox_of(receiver), after=0)]
        told = [_NOTICE.search(body).groups() for body in bodies]
        assert max(Counter(told).values(), default=1) == 1, f"told twice: {told}"
        for body, (state, head) in zip(bodies, told, strict=True):
            assert state in self.states[head], f"a notice is untrue: {body}"
            if receiver == _CHILD:
                assert f"ci.invalid/{head}" in body, f"a notice has no link: {body}"
                assert f"the log of {head}" in body, f"a notice has no log: {body}"
        return told

    def judge(self, head, state):
        failures, wakes = self.notices(_CHILD), len(begin_wake(_CHILD))
        assert read_ci(_CHILD).pull.ci == state, "the saved state is out of date"
        assert state != "failing" or (state, head) in failures, "a failure was never told"
        assert wakes >= min(len(failures), _FEW_WAKES), "a failure woke nobody"
        assert wakes <= _FEW_WAKES, "the agent was woken too often"
        if self.has_parent and state != "unknown":
            assert (state, head) in self.notices(_PARENT), "the parent was never told"
        return len(failures)


async def _run(world):
    rng = world.rng
    async with open_tasks() as tasks:
        world.forge = PullForge(tasks)
        world.link = PullLink(world.forge, rng, "me")
        world.link.failure_odds = world.failure_odds
        await world.push()
        async with open_tasks() as watchers:
            for process in [world.host, world.runner][: rng.randint(1, 2)]:
                watchers.start_soon(world.suffer, process)
            for _ in range(rng.randint(1, 2) + rng.few(0, 20)):
                if rng.chance(0.5):
                    await world.push()
                head, state = world.run_checks()
                await trio.sleep(rng.choice([0.1, 0.3, _INTERVAL, _SETTLED]))
        world.link.failure_odds = 0
        tasks.start_soon(world.host)
        await trio.sleep(_SETTLED)
        failures = world.judge(head, state)
        world.link.failure_odds = 1
        await trio.sleep(_SETTLED)
        assert read_ci(_CHILD).pull.ci == "unknown", "a state outlived the forge's last answer"
    return failures


def simulate_ci_watch(seed):
    """Return how many failures the session was told of."""
    world = _World(SeededRandom(seed))
    with simulation("ci_watches", seed), empty_home() as world.home, ExitStack() as patches:
        for stand_in in [
            (time, "time", lambda: NEW_YEAR),
            (trio.to_thread, "run_sync", world.run_sync),
            (ci_rules, "MAX_WAKES", _FEW_WAKES),
            (ci_watch, "open_forge", world.open_forge),
            (ci_watch, "profile_of", world.profile_of),
            (direct_messages, "_wake", world.wake),
        ]:
            patches.enter_context(patch.object(*stand_in))
        if world.has_parent:
            save_parent_and_labels(_CHILD, _PARENT, ())
            set_rule(_CHILD, ("ci",))
        return run_seeded(seed, _run, world)
