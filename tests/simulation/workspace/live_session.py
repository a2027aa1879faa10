"""A session in a worktree, as another process finds it: by the registry, its claim and its socket.

The host, the session and its stored results are real. The socket is a memory stream, and the agent
is a script.
"""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import trio

from craze.client import locator, transport
from craze.client.find import running_sessions
from craze.fleet.sessions import KnownSession
from craze.store.claims import claim_session
from craze.store.index import restore_rows
from craze.store.metadata_rules import SessionMetadata
from craze.store.registry import HostEntry, register_host
from craze.store.turn_results import ResultStore
from craze.system.ids import uuid7
from craze.workspace.worktrees.creation import create_worktree
from tests.store.rows import row
from tests.support.scripted_agent import Script
from tests.support.scripted_host import INFO, NEW_YEAR, scripted_host


def now():
    return NEW_YEAR + trio.current_time()


class LiveSessions:
    """`before_dial` is awaited by whoever connects to a host."""

    def __init__(self, before_dial):
        self._before_dial, self._scripts, self._hosts = before_dial, {}, {}
        self._loading, self.nursery = trio.Lock(), None

    async def add(self, root, name, on_prompt):
        """Save a session whose agent calls `on_prompt(agent, text)`. No host runs it yet."""
        id = f"session-{name}"
        _, path = await create_worktree(str(root), id, name=name)
        restore_rows([saved := row(id, craze_id=id, cwd=str(path), title=name)])
        self._scripts[id] = Script(on_prompt=on_prompt)
        return KnownSession(id, saved.provider, str(path), SessionMetadata(), rows=(saved,))

    @contextmanager
    def standing_in(self):
        with (
            patch.object(transport, "dial", self.dial),
            patch.object(locator, "ensure_host", self.ensure_host),
        ):
            yield

    async def ensure_host(self, saved, **_):
        async with self._loading:
            for entry in running_sessions():
                if entry.craze_session_id == saved.id:
                    return entry
            return await self.nursery.start(self._serve, saved)

    def stop_all(self):
        for host in self._hosts.values():
            host.stop.make("SIGTERM")

    async def dial(self, path):
        await self._before_dial()
        return await self._hosts[path.name].stream()

    async def _serve(self, saved, task_status):
        host_id = f"{len(self._hosts):012x}"
        info = replace(INFO, session_id=saved.id, host_id=host_id, workspace=saved.cwd)
        entry = HostEntry(host_id=host_id, pid=1, socket=host_id, craze_session_id=saved.id)
        with claim_session(saved.id, host_id), register_host(host_id) as registration:
            async with scripted_host(
                self._scripts[saved.id],
                info=replace(info, incarnation=uuid7()),
                results=ResultStore(saved.id),
                clock=now,
            ) as host:
                self._hosts[host_id] = host
                registration.write(entry)
                task_status.started(entry)
                await host.stopped.wait()
