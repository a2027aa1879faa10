"""One seeded run: the real host, session and clients on the virtual clock, with a wild agent."""

import logging
import traceback
from dataclasses import replace
from unittest.mock import patch

import trio
import trio.testing

from actors import open_tasks
from craze.store.turn_results import ResultStore
from craze.system.ids import uuid7
from tests.simulation import invariants
from tests.simulation.agent import WildScript
from tests.simulation.disk import WildDisk
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.user import Observations, be_a_user, come_late
from tests.support.scheduling import run_seeded
from tests.support.scripted_host import ASKING, INFO, scripted_host

FAILED = "failed"


class _Crashes(logging.Handler):
    """Supervisors log the crashes that they contain, and none may happen here."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.seen = []

    def emit(self, record):
        self.seen.append(self.format(record))


def simulate(seed):
    """Raises, with the seed in a note, if anything went wrong. Needs a temporary HOME."""
    crashes = _Crashes()
    logging.getLogger().addHandler(crashes)
    try:
        # The disk is the outside world, and virtual time would jump past a thread that waits on it.
        with patch.object(trio.to_thread, "run_sync", _no_fsync):
            host, observed = run_seeded(seed, _run, SeededRandom(seed))
        assert not crashes.seen, crashes.seen[0]
        invariants.check(host, observed)
        host.config.journal_sync.journal.path.unlink()
        if store := host.config.session.results:
            store.remove()
    except BaseException as error:
        error.add_note(f"seed {seed}: python -m tests.simulation {seed} 1")
        raise
    finally:
        logging.getLogger().removeHandler(crashes)
    return host.stop.cause


def outcome(seed):
    """A failure is printed at once, and does not cost a long run its other seeds."""
    try:
        return simulate(seed)
    except Exception:
        traceback.print_exc()
        return FAILED


async def _no_fsync(*_, **__):
    await trio.lowlevel.checkpoint()


class _Slowness(trio.abc.Instrument):
    """Each step takes a little time, so that timers fire in the middle of other work."""

    def __init__(self, rng):
        self._rng, self._most = rng, rng.choice([0, 0.005, 0.02, 0.02])

    def before_task_step(self, task):
        trio.lowlevel.current_clock().jump(self._most * self._rng.random())


class _StopWatcher(trio.abc.Instrument):
    """The journal shows the order of the stop's other steps, but not when the fences went up."""

    def __init__(self, resources, observed):
        self._resources, self._observed = resources, observed
        self.is_leaving = trio.Event()

    def after_task_step(self, task):
        resources, fences = self._resources, self._resources.fences
        if fences.commands.raised:
            self.is_leaving.set()
        if resources.stop.made and resources.session_closed.is_set():
            self._observed.closed_unfenced |= not (
                fences.commands.raised and fences.attaches.raised
            )


async def _run(rng):
    trio.lowlevel.add_instrument(_Slowness(rng))
    observed, info = Observations(), replace(INFO, incarnation=uuid7())
    disk, limit = WildDisk(rng) if rng.chance(0.5) else None, rng.choice([0, 1, 2, 30])
    script, kept = WildScript(rng, disk), {"checkpointer": disk, "save": disk.save} if disk else {}
    kept |= {"needs_restart": script.needs_restart, "checks": script.checks}
    kept["results"] = ResultStore(info.incarnation) if rng.chance(0.3) else None
    kept["spec"] = replace(ASKING, mode="plan") if rng.chance(0.3) else ASKING
    with trio.fail_after(7200):
        async with scripted_host(script, info=info, journal=True, idle_limit=limit, **kept) as host:
            trio.lowlevel.add_instrument(watcher := _StopWatcher(host.resources, observed))
            async with open_tasks() as tasks:
                if rng.chance(0.5):
                    tasks.start_soon(come_late, host, rng, observed, watcher.is_leaving)
                await _be_used(host, rng, observed)
    await trio.testing.wait_all_tasks_blocked()
    assert trio.lowlevel.current_statistics().tasks_living <= 3, (
        "a task is left"
    )  # Ours and Trio's two.
    return host, observed


async def _be_used(host, rng, observed):
    async with trio.open_nursery() as users:
        for _ in range(rng.randrange(1, 4)):
            users.start_soon(be_a_user, host, rng, observed)
        if rng.chance(0.15):
            await trio.sleep(rng.randrange(10))
            await rng.pause()
            host.stop.make("SIGTERM")
    with trio.move_on_after(3000):
        await host.stopped.wait()
