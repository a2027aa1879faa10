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
from tests.simulation.dice import Dice
from tests.simulation.disk import WildDisk
from tests.simulation.user import Ledger, be_a_user, come_late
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
            rig, ledger = run_seeded(seed, _run, Dice(seed))
        assert not crashes.seen, crashes.seen[0]
        invariants.check(rig, ledger)
        rig.config.journal_sync.journal.path.unlink()
        if store := rig.config.session.results:
            store.remove()
    except BaseException as error:
        error.add_note(f"seed {seed}: python -m tests.simulation {seed} 1")
        raise
    finally:
        logging.getLogger().removeHandler(crashes)
    return rig.stop.cause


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

    def __init__(self, dice):
        self._dice, self._most = dice, dice.choice([0, 0.005, 0.02, 0.02])

    def before_task_step(self, task):
        trio.lowlevel.current_clock().jump(self._most * self._dice.random())


class _StopWatcher(trio.abc.Instrument):
    """The journal shows the order of the stop's other steps, but not when the fences went up."""

    def __init__(self, host, ledger):
        self._host, self._ledger = host, ledger
        self.is_leaving = trio.Event()

    def after_task_step(self, task):
        host, fences = self._host, self._host.fences
        if fences.commands.raised:
            self.is_leaving.set()
        if host.stop.made and host.session_closed.is_set():
            self._ledger.closed_unfenced |= not (fences.commands.raised and fences.attaches.raised)


async def _run(dice):
    trio.lowlevel.add_instrument(_Slowness(dice))
    ledger, info = Ledger(), replace(INFO, incarnation=uuid7())
    disk, limit = WildDisk(dice) if dice.chance(0.5) else None, dice.choice([0, 1, 2, 30])
    script, kept = WildScript(dice, disk), {"recording": disk, "save": disk.save} if disk else {}
    kept |= {"needs_restart": script.needs_restart, "checks": script.checks}
    kept["results"] = ResultStore(info.incarnation) if dice.chance(0.3) else None
    kept["spec"] = replace(ASKING, mode="plan") if dice.chance(0.3) else ASKING
    with trio.fail_after(7200):
        async with scripted_host(script, info=info, journal=True, idle_limit=limit, **kept) as rig:
            trio.lowlevel.add_instrument(watcher := _StopWatcher(rig.resources, ledger))
            async with open_tasks() as tasks:
                if dice.chance(0.5):
                    tasks.start_soon(come_late, rig, dice, ledger, watcher.is_leaving)
                await _be_used(rig, dice, ledger)
    await trio.testing.wait_all_tasks_blocked()
    assert trio.lowlevel.current_statistics().tasks_living <= 3, (
        "a task is left"
    )  # Ours and Trio's two.
    return rig, ledger


async def _be_used(rig, dice, ledger):
    async with trio.open_nursery() as users:
        for _ in range(dice.randrange(1, 4)):
            users.start_soon(be_a_user, rig, dice, ledger)
        if dice.chance(0.15):
            await trio.sleep(dice.randrange(10))
            await dice.pause()
            rig.stop.make("SIGTERM")
    with trio.move_on_after(3000):
        await rig.stopped.wait()
