"""A reboot under working sessions, and then `craze recover --all` and `craze wait`, many at once.

Recoveries are killed, and hosts die or idle out under the waits. See `computer.py` for what is a
model.
"""

import math
from collections import Counter

import trio

from actors import Latest
from craze.client.follow.context import Deadline, FollowContext
from craze.client.follow.wait_for_many import wait_for_many, whole_ids
from craze.client.hub import create_session
from craze.client.hub_finder import local_hub_dialer
from craze.client.locator import LocalLocator
from craze.errors import Failure
from craze.fleet.sessions import read_fleet
from craze.store.holds import saved_holds
from craze.store.turn_results import ResultStore
from craze.tasks import recover
from protocol.control.hub import Create, TaskTerms
from tests.simulation.hub.computer import Computer


class _Reboot(Computer):
    def __init__(self, kernel, home):
        super().__init__(kernel, home)
        self.config = "max_working = 1\n" if self.rng.chance(0.25) else ""
        self.tasks, self.recovered, self.killed_hosts = {}, Counter(), Counter()
        self.has_rebooted, self.deaths_left = False, self.rng.choice([0, 0, 1, 2])

    async def take_turn(self, agent, prompt):
        await trio.sleep(self.rng.choice([0, 0.5, 2] if self.has_rebooted else [0, 60, 60, 60]))
        await self.answer(agent, prompt)

    def on_spawn(self, process):
        if self.has_rebooted and self.deaths_left and self.rng.chance(0.5):
            self.deaths_left -= 1
            self.kernel.soon(lambda: self._kill(process))

    def _kill(self, process):
        if process.is_running:
            self.met.add(f"a {process.name} dies")
            if request := process.request:
                self.killed_hosts[request.load or request.session_id] += 1
            process.kill()

    async def _submit(self):
        for _ in range(self.rng.choice([1, 2, 2, 3])):
            name, task = self.rng.name("task-"), None
            if self.tasks and self.rng.chance(0.3):
                task = TaskTerms(after=(self.rng.choice([*self.tasks]),))
            provider = self.rng.choice(["one", "two"])
            call = Create(cwd=self.workspace, prompt=name, provider=provider, task=task)
            self.tasks[(await create_session(local_hub_dialer(), call)).session.session_id] = name

    async def _recover_all(self):
        async def on_done(session, outcome):
            self.met.add(outcome)
            self.recovered[session.id] += outcome == "recovered"

        def on_failure(failure):
            self.require(self.killed_hosts or "a hub dies" in self.met, f"recover: {failure}")

        await self.pause()
        recover.save_missing_rows(on_failure)
        sessions = await recover.sessions_to_recover(read_fleet())
        try:
            await recover.resume_deferred_work()
        except Failure as failure:
            on_failure(failure)
        await recover.recover_each(sessions, on_done, on_failure, tries_limited=False)

    async def _wait(self, first_only, seconds):
        async def report(context, outcome):
            reported.append(session_id := context.followed.session)
            self._check_outcome(session_id, outcome, deadline)
            await self.pause()

        deadline, reported = Deadline(Latest(0), trio.current_time() + seconds), []
        context = FollowContext(LocalLocator(str), deadline)
        wanted = self.rng.sample([*self.tasks], self.rng.randint(1, len(self.tasks)))
        await wait_for_many(
            context, await whole_ids(context, wanted), report, first_only=first_only
        )
        self.require(len({*reported}) == len(reported), "a result was given twice")
        if not first_only:
            self.require({*reported} == {*wanted}, "a result is missing")
        elif trio.current_time() < deadline.at:
            self.require(len(reported) == 1, f"--any gave {len(reported)} results")

    def _check_outcome(self, session_id, outcome, deadline):
        prompts = [each for each in self.heard if each.session_id == session_id]
        is_late = trio.current_time() >= deadline.at
        self.met.add(status := "error" if isinstance(outcome, Failure) else outcome.status)
        if status == "completed":
            answers = [f"answer {self.heard.index(each)}" for each in prompts if each.is_answered]
            self.require(outcome.message in answers, "a result is untrue")
        elif status == "running":
            self.require(is_late, "a wait ended early")
        elif status == "error":
            excuse = is_late or self.killed_hosts[session_id] or "a hub dies" in self.met
            self.require(excuse, f"a wait failed: {outcome}")
        else:
            was_cut_off = session_id in self.cut_off or self.killed_hosts[session_id]
            self.require(was_cut_off and status in ("failed", "interrupted"), f"untrue: {outcome}")

    async def _wait_a_while(self):
        await trio.sleep(self.rng.uniform(0, 6))
        await self.command(self._wait, self.rng.chance(0.5), self.rng.choice([1, 3, 8]))

    async def use(self):
        await self.command(self._submit)
        self.kernel.soon((power_cut := trio.Event()).set)
        with trio.move_on_after(3):
            await power_cut.wait()
        for process in self.kernel.running():
            process.kill()
        self.has_rebooted, self.cut_off = True, {*saved_holds()}
        async with trio.open_nursery() as terminals:
            for _ in range(self.rng.randint(1, 3)):
                terminals.start_soon(lambda: self.command(self._recover_all, kill_odds=0.4))
            for _ in range(self.rng.randint(0, 2)):
                terminals.start_soon(self._wait_a_while)
        self.deaths_left = 0
        self.kernel.calm_down()
        await self.command(self._recover_all)
        await self.command(self._wait, False, math.inf)
        await self.until(self._all_completed, "a task was lost")
        for session_id, name in self.tasks.items():
            texts = [each.text for each in self.heard if each.session_id == session_id]
            cuts = (session_id in self.cut_off) + self.killed_hosts[session_id]
            assert [t.rpartition("Your task:")[2].strip() for t in texts].count(name) <= 1, (
                f"{name} was given twice"
            )
            assert len(texts) <= 1 + cuts, f"{name} went on too often"
            assert self.recovered[session_id] <= cuts, f"{name} was said to be recovered twice"

    def _all_completed(self):
        states = (ResultStore(each).state() for each in self.tasks)
        return all(s.last and s.last.status == "completed" and not s.open_turn for s in states)


def simulate_recovery(seed):
    return _Reboot.simulate("recoveries", seed)
