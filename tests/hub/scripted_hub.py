"""The real hub in the test's process. Its hosts are real too, on memory streams and not spawned."""

from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace

import trio
import trio.testing

from actors import open_supervisor, open_tasks
from craze.client.spawn import HostFailed
from craze.client.transport import Unreachable
from craze.hub.actor import HubConfig, admit_client, run_hub
from craze.hub.hosts import Hosts
from craze.session.config import Title
from craze.store.paths import namespace
from craze.store.registry import HostEntry, register_host
from craze.system import ids
from tests.support.line_client import LineClient
from tests.support.scripted_agent import Script
from tests.support.scripted_host import INFO, scripted_host


class ScriptedHosts(Hosts):
    """The registry is the real one."""

    def __init__(self, tasks):
        super().__init__()
        self.requests, self.ended = [], []
        self.rigs, self.registrations, self.dialers = {}, {}, {}
        self.open_host = lambda request: scripted_host(Script(), **self.settings_for(request))
        self._tasks = tasks

    def dialer(self, entry):
        return self.dialers.get(entry.host_id, _refuse)

    async def environment(self, sent):
        return sent or {}

    def spawn(self, request, env):
        self.requests.append(request)
        return _Spawned(self, request)

    def settings_for(self, request, info=INFO, session_id=""):
        session_id = session_id or request.load or ids.uuid7()
        info = replace(info, host_id=request.host_id, session_id=session_id)
        title = Title(request.title, pinned=bool(request.title))
        return {"info": replace(info, workspace=request.workspace or "/work"), "title": title}

    def enlist(self, info, dialer=None, **more):
        """Put a host in the registry. With no dialer, its socket refuses."""
        registration = self.registrations[info.host_id] = register_host(info.host_id)
        entry = HostEntry(
            host_id=info.host_id,
            pid=999999999,
            started_at="2026-01-01T00:00:00Z",
            socket=f"/run/{namespace()}/{info.host_id}.sock",
            craze_session_id=info.session_id,
            provider=info.provider.name,
            workspace=info.workspace,
            ready=True,
        )
        registration.write(replace(entry, **more))
        self.dialers[info.host_id] = dialer or _refuse
        return registration

    async def add(self, script=None, *, info=None, **more):
        """A running host that the hub did not start."""
        return await self.run(scripted_host(script, info=info or fresh_info()), **more)

    async def run(self, opening, **more):
        async def keep(task_status):
            async with opening as opened:
                host = getattr(opened, "rig", opened)
                info = host.config.session.info
                self.rigs[info.host_id] = host
                with self.enlist(info, host.dial, **more):
                    task_status.started(host)
                    await host.stop.wait()

        return await self._tasks.start(keep)


@dataclass
class _Spawned:
    hosts: ScriptedHosts
    request: object

    async def ready(self, **_):
        request = self.request
        if (opening := self.hosts.open_host(request)) is None:
            raise HostFailed("it exited before it was ready")
        await self.hosts.run(
            opening, request_id=request.request_id, request_hash=request.request_hash
        )

    async def end(self):
        self.hosts.ended.append(self.request.host_id)
        host = self.hosts.rigs[self.request.host_id]
        host.stop.make("ended by the hub")
        await host.stopped.wait()


@asynccontextmanager
async def _refuse():
    raise Unreachable("connection refused")
    yield


def fresh_info(**capabilities):
    capabilities = replace(INFO.capabilities, **capabilities)
    return replace(INFO, host_id=ids.host_id(), session_id=ids.uuid7(), capabilities=capabilities)


@dataclass
class ScriptedHub:
    config: HubConfig
    actor: object = None
    stopped: trio.Event = field(default_factory=trio.Event)

    @property
    def hosts(self):
        return self.config.hosts

    async def stream(self, *, buffered=True):
        if self.config.stop.made:
            raise Unreachable("no such socket")
        pair = trio.testing.memory_stream_pair if buffered else trio.testing.lockstep_stream_pair
        ours, theirs = pair()
        await admit_client(self.actor.value, theirs)
        return ours

    @asynccontextmanager
    async def dial(self):
        async with await self.stream() as stream:
            yield stream

    async def connect(self, **options):
        client = HubClient(await self.stream(**options))
        await client.hello()
        return client

    async def stop(self):
        self.config.stop.make("the test said so")
        await self.stopped.wait()

    async def run(self, task_status):
        async with open_supervisor() as supervisor:
            self.actor = await supervisor.start("hub", run_hub, self.config)
            task_status.started()
            await self.actor.join()
        self.stopped.set()


class HubClient(LineClient):
    async def send(self, method, **params):
        if self.session_id:  # It has been spliced.
            return await super().send(method, **params)
        request_id = str(next(self._ids))
        await self.write({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        return request_id

    async def rows(self):
        return {row["hostId"]: row for row in (await self.call("sessions.list"))["sessions"]}


@asynccontextmanager
async def open_hosts():
    async with open_tasks() as tasks, AsyncExitStack() as stack:
        hosts = ScriptedHosts(tasks)
        stack.callback(lambda: [each.remove() for each in hosts.registrations.values()])
        yield hosts


@asynccontextmanager
async def open_hub_over(hosts, hub_id="HUB-ID", idle_seconds=1e6):
    hub = ScriptedHub(HubConfig(hub_id=hub_id, hosts=hosts, idle_seconds=idle_seconds))
    async with trio.open_nursery() as nursery:
        await nursery.start(hub.run)
        await trio.testing.wait_all_tasks_blocked()
        yield hub
        await hub.stop()


@asynccontextmanager
async def open_scripted_hub(**options):
    async with open_hosts() as hosts, open_hub_over(hosts, **options) as hub:
        yield hub
