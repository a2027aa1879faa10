"""One seeded run: the real host, session and clients on the virtual clock, with a wild agent."""

from dataclasses import replace

import trio
import trio.testing

from actors import open_tasks
from craze.store.turn_results import ResultStore
from craze.system.ids import uuid7
from protocol.control.launch import LaunchSpec
from tests.simulation.gateways.editor import be_at_an_editor
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.sessions import invariants
from tests.simulation.sessions.agent import WildScript
from tests.simulation.sessions.disk import WildDisk
from tests.simulation.sessions.user import Observations, be_a_user, come_late
from tests.simulation.web.browser import be_at_a_browser
from tests.support.scheduling import run_seeded
from tests.support.scripted_host import ASKING, INFO, scripted_host

_FIRST_USERS = {"host": be_a_user, "browser": be_at_a_browser, "editor": be_at_an_editor}

_SPECS = (
    replace(ASKING, mode="plan"),
    LaunchSpec(mode="plan"),
    LaunchSpec(mode="plan", unattended=True),
    LaunchSpec(mode="ask"),
    replace(ASKING, unattended=True),
    *[ASKING] * 5,
)


def simulate(seed, name="host"):
    """Return why the host stopped. `name` says what the first of its users sits at."""
    with simulation(name, seed), empty_home():
        host, observed = run_seeded(seed, _run, SeededRandom(seed), _FIRST_USERS[name])
        invariants.check(host, observed)
    return host.stop.cause


class _Steps(trio.abc.Instrument):
    """Watches the stop, since no journal shows when the fences went up.

    Each step also takes a little time, so that timers fire in the middle of other work.
    """

    def __init__(self, rng, resources, observed):
        self._rng, self._longest = rng, rng.choice([0, 0.005, 0.03, 0.03])
        self._resources, self._observed = resources, observed
        self._clock, self.is_leaving = trio.lowlevel.current_clock(), trio.Event()

    def after_task_step(self, task):
        self._clock.jump(self._longest * self._rng.random())
        resources, fences = self._resources, self._resources.fences
        if fences.commands.raised:
            self.is_leaving.set()
        if resources.stop.made and resources.session_closed.is_set():
            self._observed.closed_unfenced |= not (
                fences.commands.raised and fences.attaches.raised
            )


async def _run(rng, first_user):
    observed, info = Observations(), replace(INFO, incarnation=uuid7())
    disk, limit = WildDisk(rng) if rng.chance(0.5) else None, rng.choice([0, 1, 2, 30])
    script, kept = WildScript(rng, disk), {"checkpointer": disk, "save": disk.save} if disk else {}
    if first_user is not be_a_user:
        script.ask_odds = 0.6  # Clients then often answer the same ask.
    kept |= {"needs_restart": script.needs_restart, "checks": script.checks}
    kept["results"] = ResultStore(info.incarnation) if rng.chance(0.3) else None
    kept["spec"] = _SPECS[int(rng.random() * len(_SPECS))]
    observed.loosened = not kept["spec"].asks_permission
    with trio.fail_after(7200):
        async with scripted_host(script, info=info, journal=True, idle_limit=limit, **kept) as host:
            trio.lowlevel.add_instrument(watcher := _Steps(rng, host.resources, observed))
            async with open_tasks() as tasks:
                if rng.chance(0.5):
                    tasks.start_soon(come_late, host, rng, observed, watcher.is_leaving)
                await _be_used(host, rng, observed, first_user)
    await trio.testing.wait_all_tasks_blocked()
    assert trio.lowlevel.current_statistics().tasks_living <= 3, (
        "a task is left"
    )  # Ours and Trio's two.
    return host, observed


async def _be_used(host, rng, observed, first_user):
    async with trio.open_nursery() as users:
        others = rng.few(0, 2) if first_user is be_a_user else rng.choice([0, 1, 1])
        for user in [first_user, *[be_a_user] * others]:
            users.start_soon(user, host, rng, observed)
        if rng.chance(0.15):
            await trio.sleep(rng.few(2, 15))
            await rng.pause()
            host.stop.make("SIGTERM")
    with trio.move_on_after(3000):
        await host.stopped.wait()
