"""The host's stop: one list of bounded steps, from refusing new work to releasing the claim.

A signal, `session.stop`, idleness and a lost socket only *request* the stop. The host
actor runs the list, once, however it ends: on a request, a crash, a cancellation, or a start that
failed halfway. Each step releases one thing, and does nothing if the start never took it.

Cancelling a nursery has no order, so every child is shielded, and ends only when its step cancels
it. A step waits for its grace period at most. It then leaves the child behind, cancelled, and the
next step runs: a stalled disk or an agent that will not die cannot keep the claim, which the next
host of this session needs. That host may be running by the time a stalled write resumes, so the
index write checks `holds_claim` under the index's lock, and the rights record is withdrawn first.
"""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import trio

from actors import ActorGone, Child, Fence, Started, StopRequest, StopStep, Supervisor
from craze.errors import Failure
from craze.host.endpoint import HostEndpoint
from craze.host.family import LimitWatcher
from craze.session.actor import SessionHandle
from craze.session.config import SessionConfig
from craze.session.messages import Close
from craze.store.claims import Claim
from craze.store.journal_lines import DiagNote
from protocol.control.errors import Refusal

BY_CLIENT = "session.stop"
"""The cause of a stop that a client asked for."""
HOST_ONLY = "session.stop, keeping the turn"

log = logging.getLogger(__name__)


class Fences:
    """The two ways in which work enters a host. `actor.py` explains how they are used."""

    def __init__(self) -> None:
        self.commands = Fence()
        """Admits clients' commands, and the turns that nobody typed, such as a wake."""
        self.attaches = Fence()
        """Admits whatever keeps the host open only to watch: a client, or the CI watch."""

    @property
    def tickets(self) -> int:
        return self.commands.tickets + self.attaches.tickets

    def raise_(self) -> None:
        self.commands.raise_()
        self.attaches.raise_()

    def lower(self) -> None:
        self.commands.lower()
        self.attaches.lower()


@dataclass
class HostResources:
    """What a host has taken so far, and how it gives all of it back.

    The host's own task fills this in as it starts. No child is given it.
    """

    tree: Supervisor
    stop: StopRequest
    fences: Fences = field(default_factory=Fences)
    session_closed: trio.Event = field(default_factory=trio.Event)
    claim: Claim | None = None
    remove_unused_worktree: Callable[[], Awaitable[None]] | None = None
    endpoint: HostEndpoint | None = None
    session_config: SessionConfig | None = None
    journal_sync: Child[None] | None = None
    session: Child[SessionHandle] | None = None
    limit_watcher: LimitWatcher | None = None
    connections: Child[Supervisor] | None = None
    workers: list[Child[Any]] = field(default_factory=list)
    """The children that use the session, in the order in which they started."""
    _closing: Child[None] | None = None
    _claim_released: bool = False

    def stop_steps(self) -> list[StopStep]:
        return [
            StopStep("refuse new work", partial(self.request_stop, "closed")),
            StopStep("journal the cause", self._journal_cause),
            StopStep("close the session", self._close_session),
            StopStep("stop reading requests", self.session_closed.set),
            StopStep("flush connections", self._flush_connections),
            *(StopStep(f"stop the {child.name}", child.stop) for child in reversed(self.workers)),
            StopStep("finish the index write", self._finish_closing, grace=30),
            StopStep("end the agent", partial(_stop_child, self.session), grace=30),
            StopStep("withdraw the rights record", self._withdraw_rights),
            StopStep("sync the journal", partial(_stop_child, self.journal_sync)),
            StopStep("remove socket and registry entry", self._close_endpoint),
            StopStep("checkpoint the cut turn", self._checkpoint_cut_turn, grace=8),
            StopStep("remove an unused worktree", self._remove_worktree, grace=8),
            StopStep("release the claim", self._release_claim),
            StopStep("finish tightening descendants", self._finish_tightening, grace=600),
        ]

    def request_stop(self, cause: str) -> None:
        """Refuse new work from this instant, and have the host actor run the stop.

        This is a plain call and not a message: work could be admitted while a message waited.
        """
        self.fences.raise_()
        if self.endpoint:
            self.endpoint.publish_stopping()
        self.stop.make(cause)

    def holds_claim(self) -> bool:
        """Whether no other host can have taken the session over yet. A thread may call this."""
        return not self._claim_released

    def _journal_cause(self) -> None:
        if self.session and self.session_config:
            log.info("stopping: %s", self.stop.cause)
            note = DiagNote(kind="host_stop", fields={"cause": self.stop.cause})
            self.session_config.journal.write_note(note)

    async def _close_session(self) -> None:
        """The session emits its closing events at once, and answers when its index row is saved.

        A child waits for that answer, so that a later step can go on waiting if the index is busy.
        """
        if self.session:
            self._closing = await self.tree.start(
                "session close", _ask_to_close, self.session.value, self.stop.cause == BY_CLIENT
            )
            await self._closing.join()

    async def _flush_connections(self) -> None:
        """Each connection ends by itself once it has written the replies and events it owes."""
        if self.connections:
            await self.connections.value.join()

    async def _finish_closing(self) -> None:
        if self._closing:
            await self._closing.join()

    def _withdraw_rights(self) -> None:
        """A session that was left behind must not delete the next host's record as it ends."""
        if self.session_config and self.session_config.rights:
            self.session_config.rights.withdraw()

    def _close_endpoint(self) -> None:
        if self.endpoint:
            self.endpoint.close()

    async def _checkpoint_cut_turn(self) -> None:
        """This comes after the agent has ended, so that the files no longer change."""
        if self.session_config and (checkpointer := self.session_config.checkpointer):
            try:
                await self._run_as_child("last checkpoint", checkpointer.end)
            except Failure as failure:
                log.warning("no checkpoint: %s", failure)

    async def _remove_worktree(self) -> None:
        if self.remove_unused_worktree:
            await self._run_as_child("worktree removal", self.remove_unused_worktree)

    def _release_claim(self) -> None:
        self._claim_released = True
        if self.claim:
            self.claim.release()

    async def _finish_tightening(self) -> None:
        if self.limit_watcher:
            await self.limit_watcher.finish()

    async def _run_as_child(self, name: str, job: Callable[[], Awaitable[object]]) -> None:
        """Await `job` in a way that a deadline ends, even if `job` is stuck in a thread."""

        async def run(finished: Started[None]) -> None:
            await job()
            finished(None)

        # Cancelling `start` cancels the child, and does not wait for it.
        await self.tree.start(name, run)


async def _ask_to_close(started: Started[None], session: SessionHandle, by_person: bool) -> None:
    started(None)
    with suppress(ActorGone):  # The session has crashed.
        try:
            await session.ref.ask(Close, by_person)
        except Refusal as refusal:
            log.warning("%s", refusal)


async def _stop_child(child: Child[Any] | None) -> None:
    if child:
        await child.stop()
