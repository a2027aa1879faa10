"""The pool of `pools.py`, with the user's limits, and sessions that are loaded again.

Here each job has a home of its own, in which the real `in_job.py` answers the hub, and the ledgers
on both sides are real. A job's host and git are models.
"""

import math
from contextlib import nullcontext, suppress
from types import SimpleNamespace

import trio

from craze.client.machines import transfer
from craze.client.pools.sessions import resume_record
from craze.client.waiting import find_waiting
from craze.errors import Failure
from craze.fleet import update
from craze.store.budget_rules import LedgerEntry
from craze.store.copies import copy_of
from craze.store.paths import config_path, craze_dir
from craze.store.usage_ledger import Spender, adopt_use, daily_allowances, settle, use_of
from craze.tasks.pools import in_job, start
from protocol.control.rights import rights_of
from protocol.transfer import GetRoom, ResumeInJob, StartInJob, Tighten
from tests.simulation.harness import simulation
from tests.simulation.machines.homes import Homes, on_machine, several_homes
from tests.simulation.machines.pools import PoolHub, run_night
from tests.simulation.seeded_random import SeededRandom
from tests.store.rows import row
from tests.support.scheduling import run_seeded

_TOLD_SECONDS = 45
"""In this time one job's use reaches the hub, and goes on to the others."""
_GIT = ["worktree_of", "open_state_shell", "read_state", "check_files", "source_checkout"]
_HOST = ["start_session", "tighten_session", "ensure_host", "saved_row", "_restore"]


class LimitedHub(PoolHub):
    def __init__(self, rng, cluster):
        super().__init__(rng, cluster)
        self._home, self._levels, self._tightened = craze_dir().parent, {}, set()
        self._uses, self._users, self._is_capped = [], 0, rng.chance(0.3)
        config_path().write_text(f"max_daily_tokens = {1 if self._is_capped else 10**6}")

    def stand_ins(self):
        more = {in_job: _HOST, transfer: ["send_request"]}
        ours = super().stand_ins()
        return ours | more | {start: [*ours[start], *_GIT, "keep_state", "push_refs"]}

    def has_work(self):
        return self._users or super().has_work()

    # The user.

    def new_session(self, session_id):
        super().new_session(session_id)
        self._use(None)
        for act in (self._raise_the_cap, self._tighten_soon, self._load_again):
            self._users += 1
            self.cluster.start_soon(self._act, act, session_id)

    async def _act(self, act, session_id):
        await act(session_id)
        self._users -= 1

    async def _raise_the_cap(self, session_id):
        await self.pause(10)
        self._is_capped = False
        config_path().write_text(f"max_daily_tokens = {10**6}")

    async def _tighten_soon(self, session_id):
        """It comes just as a job gets the session."""
        jobs = self.rng.choice([0, 1, 2, 2])
        await self._wait_for(lambda: self._jobs_reached(session_id) >= jobs)
        await self.tighten(session_id)

    async def tighten(self, session_id):
        """A failure promises nothing."""
        with on_machine(self._home), suppress(Failure):
            if copy_of(session_id):
                await transfer.tighten_there(session_id, "read-only")
            elif waiting := find_waiting(session_id):
                update._change_start(waiting, update.SessionChanges(permissions="read-only"))
            self._tightened.add(session_id)

    def _jobs_reached(self, session_id):
        return sum(self.jobs[name].session_id == session_id for name in self._levels)

    async def _load_again(self, session_id):
        def has_no_host():
            copy = copy_of(session_id)
            return copy and (copy.is_gone or self.jobs[copy.job].session == "gone")

        if await self._wait_for(has_no_host):
            await self.pause(self.rng.choice([1, 10]))
            self.jobs_due[session_id] += 1
            self.store.save(resume_record(copy_of(session_id)))

    async def _wait_for(self, condition):
        for _ in range(60):
            await self.pause(2)
            if condition():
                return True
        return False

    # The cap and the permissions.

    def _use(self, job):
        spender = Spender(job.session_id if job else "local", "demo", "")
        settle(spender, LedgerEntry(tokens=1), self.now())
        self._uses.append((trio.current_time(), job))

    async def submit(self, name):
        self.require(not self._is_capped, "a job was submitted past the cap")
        await super().submit(name)

    async def spend_time(self, job):
        name = next(name for name, each in self.jobs.items() if each is job)
        if is_long := job.session == "idle" and self.rng.chance(0.15):
            with on_machine(self._home):
                self._use(None)
        with on_machine(self._home / name):
            if job.session == "working":
                self._use(job)
            await trio.sleep(_TOLD_SECONDS + 15 if is_long else self.rng.uniform(0, 2))
            caps = daily_allowances(self.now())
        with on_machine(self._home):
            copy = copy_of(job.session_id)
        if copy and copy.job == name and job.takes_room:
            is_loose = job.session_id in self._tightened and self._levels[name] != "read-only"
            self.require(not is_loose, "a tightened session runs as it was")
            self._check_cap(caps, is_settled=is_long and not self.failure_odds)

    def _check_cap(self, caps, *, is_settled):
        used, before = sum(each.used for each in caps), trio.current_time() - _TOLD_SECONDS
        self.require(caps, "a job has no cap")
        self.require(used <= len(self._uses), "some use counts twice")
        if is_settled and (self.calm_from or math.inf) < before - 15:
            counted = (
                at for at, job in self._uses if not job or (job.work_here and not job.is_lost)
            )
            self.require(used >= sum(at < before for at in counted), "a job's cap misses some use")

    # The link.

    async def send_request(self, machine, request):
        await self.reach_job(machine.route)
        with on_machine(self._home / machine.route.command[-1]):
            craze_dir().mkdir(parents=True, exist_ok=True)
            if isinstance(request, Tighten):
                await self.tighten_session(request.session_id, request.level)
            answer = (
                None if isinstance(request, Tighten | GetRoom) else await in_job.answer(request)
            )
        if isinstance(request, StartInJob | ResumeInJob) and self.rng.chance(6 * self.failure_odds):
            raise Failure("the reply was lost")
        await self.travel()
        return answer

    async def ask_machine(self, machine, request, answer):
        if isinstance(request, GetRoom):
            return await super().ask_machine(machine, request, answer)
        return await self.send_request(machine, request)

    async def fetch(self, job):
        with on_machine(self._home / copy_of(job.session_id).job):
            use = use_of(job.session_id)
        await self.pause(self.rng.choice([0, 0, 6]))
        await self.travel()
        adopt_use(job.session_id, "", use)

    # A job's host.

    def _name_here(self):
        return craze_dir().parent.name

    async def start_session(self, record, action, steps):
        if not (job := self.jobs[self._name_here()]).session:
            self._levels[self._name_here()] = rights_of(action.spec).level
            self.start_host(job)
        await self.pause()

    async def tighten_session(self, session_id, level):
        if level == "read-only":
            self._levels[self._name_here()] = level

    def saved_row(self, session_id):
        return row(session_id) if self._name_here() in self._levels else None

    async def _restore(self, request):
        adopt_use(request.session_id, "", request.use)
        self._levels[self._name_here()] = rights_of(request.spec).level
        return row(request.session_id)

    async def ensure_host(self, saved, **_):
        if (job := self.jobs[self._name_here()]).session in ("", "gone"):
            self.start_host(job)
        await self.pause(2)

    # git.

    def worktree_of(self, session_id):
        path = copy_of(session_id).workspace
        return SimpleNamespace(path=path, git_dir=path, target="main", base="")

    def open_state_shell(self, session):
        return nullcontext(session)

    async def read_state(self, session):
        return copy_of(session.id).agreed, ""

    async def check_files(self, shell):
        return ()

    def source_checkout(self, worktree):
        return "/work"

    async def keep_state(self, *_):
        return "ref"

    async def push_refs(self, machine, *_):
        await self.reach_job(machine.route)


async def _run(rng, home):
    trio.lowlevel.add_instrument(Homes())
    with on_machine(home):
        craze_dir().mkdir()
        return await run_night(rng, LimitedHub, rng.choice([1, 1, 2]))


def simulate_pool_limits(seed):
    """Return how many jobs brought work home."""
    with simulation("pool_limits", seed), several_homes() as home:
        return run_seeded(seed, _run, SeededRandom(seed), home)
