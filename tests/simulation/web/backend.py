"""The machine behind the web's screens: real hosts and a real hub, any of which may be killed.

The registry, the sockets and the spawning of a host are models. The agents are scripted.
"""

import time
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import trio

from actors import StopRequest, open_supervisor, open_tasks
from craze.client.locator import HostAddress, NotRunning
from craze.client.machines import machine as machines
from craze.client.roster.actor import start_roster
from craze.client.transport import Unreachable
from craze.errors import Failure
from craze.fleet.asks import inbox
from craze.fleet.listing import feed
from craze.hub import create, requests
from craze.hub.connection import run_connection
from craze.hub.create_actor import run_creates
from craze.store.paths import namespace
from craze.store.registry import HostEntry
from craze.store.turn_results import ResultStore
from craze.web.screens import session
from protocol.control.hub import CreateOptions, ProviderOption
from tests.simulation.link import linked_streams
from tests.support.scripted_host import INFO, NEW_YEAR, scripted_host

_OPTIONS = CreateOptions(providers=(ProviderOption("cursor", "Cursor", "ready"),), recent_dirs=())


@asynccontextmanager
async def open_machine(rng, make_script=None):
    """`make_script` gives the agent of each host that the hub spawns."""
    async with open_tasks() as tasks:
        machine = _Machine(rng, tasks, make_script)
        with machine.standing_in():
            yield machine
            tasks.cancel_scope.cancel()


class _Process:
    """To all others, a kill is the end of its sockets."""

    def __init__(self, rng):
        self._rng, self._streams = rng, []
        self.accept, self.is_up, self.is_dead = None, trio.Event(), trio.Event()

    @asynccontextmanager
    async def dial(self):
        await self.is_up.wait()
        if self.is_dead.is_set():
            raise Unreachable("no such socket")
        ours, theirs = linked_streams(self._rng.choice([1, 1, 4]))
        self._streams.append(theirs)
        async with ours:
            await self.accept(theirs)
            yield ours

    def kill(self):
        self.is_dead.set()
        self.is_up.set()
        for stream in self._streams:
            stream.is_closed = True
            stream.reader.unpark_all()
            stream.peer.reader.unpark_all()


class _Machine:
    """It has the methods of the hub's `Hosts`, which include those of a `HostRegistry`."""

    def __init__(self, rng, tasks, make_script):
        self._rng, self._tasks, self._make_script = rng, tasks, make_script
        self._entries, self._processes, self._reserved, self._hub = {}, {}, {}, None

    # Hosts.

    def _new_host_id(self):
        return self._rng.name("").zfill(12)

    async def start_host(self, session_id, script, keeps_results=False):
        results = ResultStore(session_id) if keeps_results else None
        entry = self._launch(self._new_host_id(), session_id, script, results)
        await self._processes[entry.socket].is_up.wait()
        return entry

    def kill_host(self, entry):
        self._entries.pop(entry.host_id, None)
        self._processes[entry.socket].kill()

    def _launch(self, host_id, session_id, script, results=None, **request):
        socket = f"/{namespace()}/{self._rng.name('socket')}"
        entry = HostEntry(
            host_id=host_id, pid=1, socket=socket, craze_session_id=session_id, **request
        )
        self._processes[socket] = process = _Process(self._rng)
        self._tasks.start_soon(self._run_host, entry, process, script, results)
        return entry

    async def _run_host(self, entry, process, script, results):
        ids = {"session_id": entry.craze_session_id, "incarnation": self._rng.name("run-")}
        info = replace(INFO, host_id=entry.host_id, **ids)
        async with scripted_host(script, info=info, clock=time.time, results=results) as host:
            process.accept, self._entries[entry.host_id] = host.handle.accept, entry
            process.is_up.set()
            await process.is_dead.wait()

    def live(self, strict=False):
        return [*self._entries.values()]

    def find(self, host_id):
        return self._entries.get(host_id)

    def stamp(self):
        return tuple(self._entries)

    def dialer(self, entry):
        return self._processes[entry.socket].dial

    def waiting(self):
        return []

    def landing_holds(self):
        return {}

    async def environment(self, caller_env):
        return {}

    def spawn(self, request, env):
        async def end():
            self.kill_host(entry)

        if self._rng.chance(0.1):
            raise Failure("no process can be started")
        marks = {"request_id": request.request_id, "request_hash": request.request_hash}
        entry = self._launch(
            request.host_id, self._rng.name("session-"), self._make_script(), **marks
        )
        return SimpleNamespace(ready=self._processes[entry.socket].is_up.wait, end=end)

    @contextmanager
    def _reserved_host_id(self, request_id):
        yield self._new_host_id()

    # The hub.

    def kill_hub(self):
        if self._hub:
            self._hub.kill()

    def _dial_hub(self):
        if self._hub is None or self._hub.is_dead.is_set():
            self._hub = _Process(self._rng)
            self._tasks.start_soon(self._run_hub, self._hub)
        return self._hub.dial()

    async def _run_hub(self, process):
        async def accept(stream):
            tasks.start_soon(run_connection, lambda _: None, hub, stream)

        await trio.testing.wait_all_tasks_blocked()  # A host is up sooner than a new hub.
        async with open_supervisor() as tree, open_tasks() as tasks:
            roster = await start_roster(tree, self, "hub", 1)
            creates = (await tree.start("creates", run_creates, self, None)).value
            hub = requests.HubContext(
                hub_id="hub", hosts=self, roster=roster, creates=creates, stop=StopRequest()
            )
            process.accept = accept
            process.is_up.set()
            await process.is_dead.wait()

    # The ways to them.

    @property
    def locator(self):
        async def find(wanted):
            await trio.lowlevel.checkpoint()
            for entry in self.live():
                if entry.craze_session_id == wanted:
                    return HostAddress(wanted, entry.host_id, self.dialer(entry))
            raise NotRunning(wanted)

        return SimpleNamespace(find=find, flags="")

    @contextmanager
    def standing_in(self):
        clock = trio.lowlevel.current_clock()
        replacements = {
            time: {"time": lambda: NEW_YEAR + clock.current_time()},
            machines: {
                "live_host": self.find,
                "socket_dialer": lambda socket: self._processes[socket].dial,
                "local_hub_dialer": lambda start: self._dial_hub,
                "caller_environment": dict,
            },
            feed: {"HostRegistry": lambda: self},
            inbox: {"running_sessions": self.live, "is_host_alive": self.find},
            create: {"reserved_host_id": self._reserved_host_id},
            requests: {"create_options": lambda _: _OPTIONS},
            session: {"locator_for": lambda _: self.locator},
        }
        with ExitStack() as patches:
            for module, names in replacements.items():
                patches.enter_context(patch.multiple(module, **names))
            yield
