"""Starting a session that has waited, so that it gets its prompt exactly once.

A session stores a turn before its agent hears of it. So the session's own results say whether the
prompt was sent, and no scheduler has to remember that. Until then nothing has run, and whatever an
earlier try left is used again if it is a host, and otherwise thrown away. A killed scheduler's
prompt may still be on its way to that host, so the host itself refuses a second one.
"""

from collections.abc import Mapping
from dataclasses import replace

import trio

from craze.client.dependencies import read_turns
from craze.client.reopen import wait_for_holder
from craze.client.session import open_session
from craze.client.spawn import ask_to_stop, spawn_host
from craze.client.transport import socket_dialer
from craze.errors import Failure
from craze.store.claims import SessionHeld, claim_session
from craze.store.deferred import Condition, Deferred, DeferredStore, LandSession, StartSession
from craze.store.holds import ensure_row
from craze.store.index import remove_sessions, saved_row
from craze.store.process_groups import reap_dead_hosts
from craze.system.ids import host_id
from craze.tasks.deferred.handoff import combined_files, with_last_messages
from craze.workspace.worktrees.names import suggested_name
from craze.workspace.worktrees.record import worktree_of
from craze.workspace.worktrees.removal import discard
from protocol.control.commands import Prompt
from protocol.control.errors import Refusal
from protocol.control.spawn import HostRequest

AGENT_SECONDS = 180
_SAVE_SECONDS = 10
_POLL_SECONDS = 0.05
_STOP_SECONDS = 10


async def start_session(
    record: Deferred, start: StartSession, steps: "StartSteps"
) -> Deferred | None:
    """Returns the record that lands the session, if it has `--land`."""
    if not steps.was_prompted():
        socket = await steps.find_host() or await steps.spawn_host()
        await steps.await_agent(socket)
        if steps.is_withdrawn():
            await steps.stop_host(socket)
            return None
        try:
            if start.prompt:
                await steps.send_prompt(socket)
        except Refusal as refusal:
            if refusal.reason != "already_submitted":
                raise
    await steps.await_saved()
    if not start.land:
        return None
    return replace(
        record, when=Condition(after_turn=True), action=LandSession(), failures=0, error=""
    )


class StartSteps:
    """All that `start_session` does to the outside world. Each step may raise `ExpectedError`."""

    def __init__(self, record: Deferred, start: StartSession, env: Mapping[str, str]) -> None:
        self._record, self._id, self._start, self._env = record, record.session_id, start, env

    def was_prompted(self) -> bool:
        return read_turns(self._id, has_host=False).was_prompted

    def is_withdrawn(self) -> bool:
        stored = DeferredStore().find(self._record.id)
        return stored is None or stored.withdrawn

    async def find_host(self) -> str | None:
        """The socket of the host of an earlier try. If that has gone, clear up after it."""
        while True:
            try:
                claim = claim_session(self._id, host_id())
            except SessionHeld as held:
                if entry := await wait_for_holder(held):
                    return entry.socket
                await trio.sleep(_POLL_SECONDS)
                continue
            with claim:
                await self._discard_earlier_try()
            return None

    async def spawn_host(self) -> str:
        start = self._start
        files = await combined_files(start, self._record.when.after)
        is_confined = files.is_confined and start.spec.sandbox is None
        request = HostRequest(
            host_id=host_id(),
            session_id=self._id,
            workspace=start.workspace,
            spec=replace(start.spec, sandbox=True) if is_confined else start.spec,
            start_commit=files.commit,
            title=start.title,
            suggested_name=suggested_name(start.title or start.prompt),
            request_id=start.request_id,
            request_hash=start.request_hash,
            remember_provider=start.remember_provider,
        )
        return (await spawn_host(request, env=self._env).ready()).socket

    async def await_agent(self, socket: str) -> None:
        why = f"its agent was still starting after {AGENT_SECONDS} s"
        with trio.move_on_after(AGENT_SECONDS):
            try:
                async with open_session(socket_dialer(socket), "hub") as session:
                    await session.attach()
            except Refusal as refusal:
                why = refusal.cause or str(refusal)
            else:
                return
        await self.stop_host(socket)
        raise Failure(why)

    async def send_prompt(self, socket: str) -> None:
        text = with_last_messages(self._start.prompt, self._record.when.after)
        async with open_session(socket_dialer(socket), "hub") as session:
            await session.call(Prompt("queue", text, check=self._start.check, only_first=True))

    async def stop_host(self, socket: str) -> None:
        await ask_to_stop(socket, _STOP_SECONDS)

    async def await_saved(self) -> None:
        """Wait for the session's index row, without which it could not be recovered."""
        with trio.move_on_after(_SAVE_SECONDS):
            while not await trio.to_thread.run_sync(ensure_row, self._id):  # noqa: ASYNC110
                await trio.sleep(_POLL_SECONDS)

    async def _discard_earlier_try(self) -> None:
        if self.was_prompted():
            raise Failure("its host died just as it got the prompt")
        if worktree := worktree_of(self._id):
            await trio.to_thread.run_sync(reap_dead_hosts)  # Its setup command may still run.
            await discard(worktree)
        if await trio.to_thread.run_sync(saved_row, self._id):
            await trio.to_thread.run_sync(remove_sessions, [self._id])
