"""The real host and session in the test's process, over memory streams, with a scripted agent."""

from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import trio
import trio.testing

from actors import StopRequest
from craze.agents.interface import AgentLaunch
from craze.client.transport import Unreachable
from craze.host.actor import HostConfig, open_host
from craze.host.journal_sync import JournalSync
from craze.host.session_setup import HOST_CAPABILITIES
from craze.session.config import SessionConfig
from craze.store.journal_lines import JournalHeader
from protocol.control.launch import LaunchSpec
from protocol.control.session_info import Catalogs, ProviderName, RetryHorizon, SessionInfo
from tests.support.line_client import LineClient
from tests.support.scripted_agent import Script

NEW_YEAR = 1767225600
INFO = SessionInfo(
    session_id="session-fake-1",
    provider_session_id="",
    incarnation="INCARNATION-1",
    host_id="0123456789ab",
    workspace="/work",
    provider=ProviderName("", "cursor"),
    catalogs=Catalogs(),
    capabilities=replace(HOST_CAPABILITIES, stop=True, presence=False),
    retry_horizon=RetryHorizon(),
)
ASKING = LaunchSpec(permission_mode="prompt")


class ScriptedHost:
    def __init__(self, script, config, claim):
        self.script, self.config, self._claim = script, config, claim
        self.handle = self.resources = None
        self.stop = StopRequest()
        self.stopped = trio.Event()

    @property
    def agent(self):
        return self.script.runs[-1]

    async def stream(self, *, buffered=True):
        """Unless `buffered`, a write waits until the other end reads, as on a full socket."""
        if self.stopped.is_set():
            raise Unreachable("no such socket")
        pair = trio.testing.memory_stream_pair if buffered else trio.testing.lockstep_stream_pair
        ours, theirs = pair()
        await self.handle.accept(theirs)
        return ours

    @asynccontextmanager
    async def dial(self):
        async with await self.stream() as stream:
            yield stream

    async def connect(self, *, buffered=True, **hello):
        client = LineClient(
            await self.stream(buffered=buffered), self.config.session.info.session_id
        )
        await client.hello(**hello)
        return client

    async def attach(self, *, buffered=True, **params):
        """An attached client that has read all its news."""
        client = await self.connect(buffered=buffered)
        client.attached = await client.call("session.attach", **params)
        await client.news()
        return client

    async def run(self, task_status):
        try:
            async with open_host(self._prepare, self.stop) as self.handle:
                task_status.started()
                await self.stop.wait()
        finally:
            self.stopped.set()

    async def _prepare(self, resources):
        self.resources, resources.claim = resources, self._claim
        session = replace(self.config.session, wakes=resources.fences.commands)
        return replace(self.config, session=session)


@asynccontextmanager
async def scripted_host(
    script=None,
    *,
    info=INFO,
    spec=ASKING,
    resume="",
    replay=True,
    journal=False,
    idle_limit=None,
    claim=None,
    notifies=False,
    **session,
):
    script = script or Script()
    journal_sync = JournalSync(
        JournalHeader(incarnation=info.incarnation, provider="stub", cwd=info.workspace),
        enabled=journal,
    )
    launch = AgentLaunch(
        spec=spec,
        workspace=Path(info.workspace),
        craze_session_id=info.session_id,
        resume=resume,
        replay=replay,
    )
    session.setdefault("clock", lambda: NEW_YEAR + int(trio.current_time()))
    session = SessionConfig(
        info=info, launch=launch, make_agent=script.make, journal=journal_sync.journal, **session
    )
    config = HostConfig(
        session=session, journal_sync=journal_sync, idle_limit=idle_limit, notifies=notifies
    )
    host = ScriptedHost(script, config, claim)
    async with trio.open_nursery() as nursery:
        await nursery.start(host.run)
        await trio.testing.wait_all_tasks_blocked()
        yield host
        host.stop.make("the test is over")
