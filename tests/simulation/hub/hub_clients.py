"""The real hub, with clients that create, reopen, attach and subscribe at once.

Hubs are killed and signalled, hosts are killed and idle out, and clients lose their connections and
ask again. See `computer.py` for what is a model.
"""

from contextlib import suppress
from functools import partial

import trio

from actors import open_tasks
from craze.client.hub import create_session, reopen_session, spliced_dialer
from craze.client.hub_finder import local_hub_dialer
from craze.client.machines.machine import Machine
from craze.client.roster.from_hubs import open_rosters
from craze.client.session import open_session
from craze.client.transport import Unreachable
from craze.store.hub_record import read_hub_record
from craze.store.index import saved_row
from craze.store.registry import live_hosts
from protocol.control.errors import Refusal
from protocol.control.hub import Create, TaskTerms
from protocol.errors import ExpectedError
from tests.simulation.hub.computer import IDLE_SECONDS, Computer
from tests.simulation.hub.kernel import current_process

_TRIES = 8


class _Day(Computer):
    def __init__(self, kernel, home):
        super().__init__(kernel, home)
        self.harms, self.harms_left = set(), self.rng.choice([0, 1, 1, 2, 3])
        self.keys, self.created, self.reopen_keys, self.rosters = {}, {}, {}, []

    # The harm.

    def on_spawn(self, process):
        if process.name == "hub":
            self.require("KEY" not in process.env, "the hub has its starter's environment")
            self.kernel.start("watch", self._watch_stop, process)
        else:
            process.hub = current_process()
            self._check_environment(process)
        while self.harms_left and self.rng.chance(0.5):
            self.harms_left -= 1
            self.kernel.soon(partial(self._harm, process))

    def _harm(self, newest):
        harm = self.rng.choice(["kill the hub", "signal the hub", "kill a host", "drop a link"])
        kind = {"kill a host": "host", "drop a link": "client"}.get(harm, "hub")
        if victims := self.kernel.running(kind):
            victim = newest if newest in victims else self.rng.choice(victims)
            self.harms.add(harm)
            self.met.add(harm)
            if harm == "drop a link":
                for stream in victim.streams:
                    stream.peer.is_closed = True
                    stream.reader.unpark_all()
                    stream.peer.reader.unpark_all()
            elif harm == "signal the hub":
                victim.stop.make("SIGTERM")
            else:
                victim.kill()

    # The clients.

    async def _ask_until_answered(self, ask):
        """Returns None after a refusal, which only a host's death excuses."""
        for _ in range(_TRIES):
            try:
                return await ask()
            except Unreachable as error:
                self.require(self.harms, f"no answer, though nothing was harmed: {error}")
            except Refusal as refusal:
                if refusal.reason != "closing":
                    self.require("kill a host" in self.harms, f"refused for no reason: {refusal}")
                    return None
            await self.pause()
        raise AssertionError("the hub never answers")

    async def _create(self, call):
        await self.pause()
        send = partial(create_session, local_hub_dialer(), call)
        if created := await self._ask_until_answered(send):
            session_id = created.session.session_id
            self.met |= {"taken over"} if created.prompt == "unknown" else set()
            self.created.setdefault(call.request_id, []).append(created)
            await self._attach(session_id)

    async def _attach(self, session_id):
        """Through a splice, until the turn is over."""
        try:
            async with open_session(spliced_dialer(local_hub_dialer(), session_id), "cli") as host:
                await host.attach()
                self.require(host.row.session_id == session_id, "spliced to the wrong host")
                await trio.sleep(self.rng.choice([0, 0, 1]))
        except ExpectedError as error:
            has_left = all(host.stop.made for host in self.hosts_of(session_id))
            self.require(self.harms or has_left, f"a splice failed for no reason: {error}")

    async def _reopen(self, session_id, answers):
        await self.pause()
        self.reopen_keys.setdefault(session_id, set()).add(key := self.rng.name("key-"))
        send = partial(reopen_session, local_hub_dialer(), session_id, environment={"KEY": key})
        if reopened := await self._ask_until_answered(send):
            self.require(reopened.session.session_id == session_id, "another session was reopened")
            answers.append(reopened)
            await self._attach(session_id)

    async def _subscribe(self, until):
        await self.pause()
        async with open_rosters([Machine("here")]) as roster:
            self.rosters.append(roster)
            await until.wait()

    async def _work_with_a_session(self):
        name, task = self.rng.name("task-"), TaskTerms() if self.rng.chance(0.25) else None
        env = {"KEY": f"key-{name}"} if self.rng.chance(0.8) else None
        self.keys[name] = {env["KEY"] if env else "of the login shell"}
        self.keys[name] |= {"of the login shell"} if task else set()  # A later hub has no other.
        call = Create(cwd=self.workspace, prompt=name, request_id=name, environment=env, task=task)
        await self._at_once(self.rng.choice([1, 1, 2]), self._create, call)
        if name in self.created and self.rng.chance(0.4):
            session_id, answers = self.created[name][0].session.session_id, []
            await self.until(lambda: saved_row(session_id) or self.harms, "it was not saved")
            for host in self.hosts_of(session_id):
                host.stop.make("SIGTERM")
            if saved_row(session_id):
                await self._at_once(self.rng.randint(2, 3), self._reopen, session_id, answers)
                spawners = [each.session.host_id for each in answers if not each.joined]
                self.require(len(spawners) == len({*spawners}), "two reopens made one host")
                self.met |= {"joined"} if len(spawners) < len(answers) else set()

    async def _at_once(self, count, main, *arguments):
        async with trio.open_nursery() as clients:
            for _ in range(count):
                clients.start_soon(self.command, main, *arguments)

    async def use(self):
        done = trio.Event()
        for _ in range(self.rng.choice([0, 1, 1, 2])):
            self.kernel.start("client", self._subscribe, done)
        async with trio.open_nursery() as people:
            for _ in range(self.rng.few(1, 6)):
                people.start_soon(self._work_with_a_session)
        self.harms_left = 0
        self.kernel.calm_down()
        await self.until(self._rosters_are_true, "a subscriber's roster is not the truth", 30)
        for host in self.kernel.running("host"):  # One that nobody attached to would wait a minute.
            host.stop.make("SIGTERM")
        await trio.sleep(self.rng.choice([0, IDLE_SECONDS + 1]))
        await self.until(self._rosters_are_true, "a subscriber's roster is not the truth", 30)
        done.set()
        await self.until(lambda: not self.kernel.running(), "a process is left")
        self._check_sessions()

    # What must hold.

    def _rosters_are_true(self):
        truth = [(e.host_id, "reachable", "idle") for e in live_hosts() if not e.stopping]
        return all(
            roster.loaded
            and truth == [(r.host_id, r.status, r.session and r.session.activity) for r in rows]
            for (roster,) in (each.value for each in self.rosters)
            for rows in [roster.rows]
        )

    def _check_environment(self, host):
        request = host.request
        keys = self.reopen_keys[request.load] if request.load else self.keys[request.request_id]
        self.require(host.env.get("KEY") in keys, "a session got another's environment")

    async def start_agent(self, agent):
        """Only a new hub makes a request's session again, and only if the first has no host."""
        host = current_process()
        for other, its_agent in self.agents if host.request.request_id else ():
            is_same_session = its_agent.launch.craze_session_id == agent.launch.craze_session_id
            if other.request.request_id == host.request.request_id and not is_same_session:
                is_gone = other.stop.made or not other.is_running
                self.require(is_gone and other.hub is not host.hub, "a create made two sessions")
        await super().start_agent(agent)

    async def _watch_stop(self, hub):
        async with open_tasks() as tasks:
            tasks.start_soon(self._check_idle_exit, hub)
            await hub.ended.wait()
        if not hub.was_killed:
            record = read_hub_record()
            self.require(not (record and record.pid == hub.pid), "the hub left its record")
            self.require(all(each.is_closed for each in hub.streams), "it left a connection open")

    async def _check_idle_exit(self, hub):
        if await hub.stop.wait() == "idle":
            clients = [s for s in hub.streams if not (s.is_closed or s.peer.is_closed)]
            self.require(not clients, "the hub idled out under a client")

    def _check_sessions(self):
        for name, answers in self.created.items():
            prompts = [each for each in self.heard if each.text == name]
            if "kill a host" not in self.harms and any(a.prompt == "accepted" for a in answers):
                assert prompts, f"{name} was accepted, and never reached its agent"
            assert len(prompts) == len({each.session_id for each in prompts}), "prompted twice"
        for path in self.home.rglob("*"):
            with suppress(IsADirectoryError, FileNotFoundError):
                assert b"key-task" not in path.read_bytes(), f"an environment is stored in {path}"


def simulate_hub(seed):
    return _Day.simulate("hub_clients", seed)
