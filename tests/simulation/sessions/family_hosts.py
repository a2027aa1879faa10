"""A machine on which real hosts start, find each other, are killed and load again.

All that `craze serve` does is real, on the real stores. Processes, sockets and agents are models.
A process is a tree of tasks, which sees the home through a link of its own. A kill points that link
at an empty folder and cuts the process's sockets, so nothing that it does from then on is seen.
"""

import errno
import itertools
import math
import os
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import trio

from actors import Reply, StopRequest
from craze.client import transport
from craze.client.session import open_session
from craze.errors import Failure
from craze.host import actor, endpoint, launch, session_setup
from craze.session.config import SessionConfig
from craze.store import callers, session_rights
from craze.store.index import saved_row
from protocol.control import commands
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec
from protocol.control.spawn import HostRequest
from protocol.errors import ExpectedError
from tests.simulation.harness import empty_home, simulation
from tests.simulation.link import linked_streams
from tests.simulation.seeded_random import SeededRandom
from tests.support.scheduling import run_seeded
from tests.support.scripted_agent import Script

_PROCESS = ContextVar("process", default=None)


class HostProcess(Script):
    def __init__(self, machine, request, session_id):
        super().__init__(session_id=f"agent-of-{session_id}")
        self.machine, self.request, self.id = machine, request, session_id
        self.home = machine.folder / request.host_id
        self.home.symlink_to("home")
        self.stop, self.streams = StopRequest(), []
        self.connect, self.backlog = trio.open_memory_channel(math.inf)
        self.is_killed = self.is_gone = False
        self.left_at = math.inf
        """When it was killed, or began to stop."""

    def make(self, launch):
        self.runs.append(self.machine.agent_type(self, launch))
        return self.runs[-1]

    async def run(self, ready):
        _PROCESS.set(self)
        await self.machine.steps()
        try:
            async with launch._launch(self.request, self.stop, detached=True):
                ready.send(None)
                await self.stop.wait()
                self.left_at = min(self.left_at, trio.current_time())
        except Failure as failure:
            ready.refuse(Refusal("failed", str(failure)))
        finally:
            self.is_gone = True
            self._cut_sockets()

    def kill(self):
        if not (self.is_killed or self.is_gone):
            self.is_killed, self.left_at = True, min(self.left_at, trio.current_time())
            self.home.unlink()
            self.home.mkdir(0o700)
            self._cut_sockets()
            self.stop.make("killed")

    def _cut_sockets(self):
        self.connect.close()
        for stream in self.streams:
            stream.close()


class Machine(trio.abc.Instrument):
    agent_type = None
    midnight = time.mktime((2026, 1, 2, 0, 0, 0, 0, 0, -1))

    def __init__(self, rng, folder):
        self.rng, self.folder, self.complaints, self.met = rng, folder, [], set()
        self.hosts, self.parents = {}, {}
        """Every process by its host id, and the parent of each session that has started."""
        self.began_at = self.midnight - 3600
        self._numbers, self._running = itertools.count(1), None
        (folder / "home/.craze").mkdir(0o700, parents=True)
        self.configure()

    def configure(self, *lines):
        settings = ["journal = false", *lines, "[notifications]", "enabled = false"]
        (self.folder / "home/.craze/config.toml").write_text("\n".join(settings))

    def now(self):
        return self.began_at + trio.current_time()

    def require(self, condition, complaint):
        """A host would take an error here for a crash of its agent, so it is only noted."""
        self.complaints += [] if condition else [complaint]

    async def steps(self, most=6):
        """Let others run, in no time."""
        for _ in range(self.rng.randint(1, most)):
            await trio.lowlevel.checkpoint()

    def lineage(self, session_id):
        """The session and its ancestors."""
        return [session_id, *self.lineage(self.parents[session_id])] if session_id else []

    def host_of(self, session_id):
        live = (each for each in self.hosts.values() if not (each.is_gone or each.is_killed))
        return next((each for each in live if each.id == session_id), None)

    def is_known(self, session_id):
        """Whether it runs, or can be loaded."""
        return self.host_of(session_id) or saved_row(session_id)

    def new_session(self, parent=""):
        self.parents[session_id := f"session-{next(self._numbers):08}"] = parent
        return session_id

    async def serve(self, session_id, spec=None):
        """Start a session with `spec`, or else load it. Raises `Refusal`."""
        request = HostRequest(
            host_id=f"{next(self._numbers):012}",
            workspace=str(self.folder),
            spec=spec or LaunchSpec(),
            load="" if spec else session_id,
        )
        self.hosts[request.host_id] = process = HostProcess(self, request, session_id)
        self._processes.start_soon(process.run, ready := Reply())
        await ready.wait()

    def connect(self, session_id, caller=""):
        """A client of the session, for a person or else for the session `caller`."""
        host = self.host_of(session_id)
        dialer = transport.socket_dialer(host.request.host_id if host else "none")
        return open_session(_introduced(dialer, caller), "test", redial_pauses=())

    async def call(self, session_id, call, caller=""):
        """Whether the call is known to have succeeded."""
        with suppress(ExpectedError):
            async with self.connect(session_id, caller) as session:
                await session.call(call)
                return True
        return False

    async def prompt(self, session_id):
        with suppress(ExpectedError):
            async with self.connect(session_id) as session:
                await session.attach(lambda _: None, when="ready")
                await session.call(commands.Prompt("queue", self.rng.name("task-")))

    async def disturb(self, session_id):
        """Stop or kill the session's host, or load the session if it has none."""
        if (host := self.host_of(session_id)) is None:
            with suppress(Refusal):
                await self.serve(session_id)
                self.met.add("loaded")
        elif self.rng.chance(0.5):
            host.kill()
        else:
            host.stop.make("SIGTERM")

    async def run(self):
        trio.lowlevel.add_instrument(self)
        with trio.fail_after(7200):
            async with trio.open_nursery() as self._processes:
                await self.be_used()
                for host in self.hosts.values():
                    host.stop.make("SIGTERM")

    # What the kernel does.

    def before_task_step(self, task):
        if (process := task.context.get(_PROCESS)) is not self._running:
            self._running = process
            os.environ["HOME"] = str(process.home if process else self.folder / "home")

    async def _dial(self, path):
        await trio.lowlevel.checkpoint()
        host, client = self.hosts.get(str(path)), _PROCESS.get()
        if not host or host.is_gone or host.is_killed or (client and client.is_killed):
            raise OSError(errno.ECONNREFUSED, "connection refused")
        ours, theirs = linked_streams(1)
        host.connect.send_nowait(theirs)
        host.streams.append(theirs)
        if client:
            client.streams.append(ours)
        return ours

    async def _listen(self, started, endpoint, accept, *_):
        started(None)
        async for stream in _PROCESS.get().backlog:
            await accept(stream)

    @contextmanager
    def standing_in(self):
        processes = SimpleNamespace(
            start_time=lambda pid: int(_PROCESS.get().request.host_id),
            may_still_run=lambda pid, start: not self.hosts[f"{start:012}"].is_killed,
            pid_scope=lambda: "boot",
        )
        models = [
            (time, "time", self.now),
            (session_setup, "SessionConfig", partial(SessionConfig, clock=self.now)),
            (session_rights, "processes", processes),
            (callers, "ancestry", lambda pid: [SimpleNamespace(leader=0, environ={})]),
            (transport, "dial", self._dial),
            (actor, "listen", self._listen),
            (actor, "SpareDescriptor", lambda: None),
            (endpoint, "socket_path", str),
            (endpoint, "bind_listener", lambda path: SimpleNamespace(path=path, close=lambda: 0)),
            (launch, "uuid7", lambda: _PROCESS.get().id),
            (session_setup, "agent_maker", lambda *_: _PROCESS.get().make),
        ]
        with ExitStack() as patches:
            patches.enter_context(patch.dict(os.environ, HOME=str(self.folder / "home")))
            for name in ("CRAZE_HOME", "CRAZE_SESSION_ID"):
                os.environ.pop(name, None)
            for model in models:
                patches.enter_context(patch.object(*model))
            yield


def _introduced(dialer, caller):
    @asynccontextmanager
    async def dial():
        async with dialer() as stream:
            if caller:  # This is how the hub passes a session's connection on.
                with suppress(trio.BrokenResourceError):
                    await stream.send_all(f"for {caller}\n".encode())
            yield stream

    return dial


def simulate_hosts(name, seed, machine_type):
    """Return the names of the rare things that happened."""
    with simulation(name, seed), empty_home() as folder:
        machine = machine_type(SeededRandom(seed), folder)
        with machine.standing_in():
            run_seeded(seed, machine.run)
        assert not machine.complaints, machine.complaints[0]
    return machine.met
