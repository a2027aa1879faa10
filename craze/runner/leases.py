"""The lease by which one runner at a time holds an assignment.

A lease is a ref on the forge, at a commit whose message says who holds it and for how long. Each
change names the commit that it replaces, and git refuses it if the ref has moved. So of two runners
exactly one wins, whatever their clocks say. Clocks only decide when a takeover may be tried.
"""

import hashlib
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import trio

from actors import Latest, Started
from craze.errors import Failure
from craze.forge.errors import Rejected, Unavailable
from craze.forge.git_remote import GitRemote, RefUpdate
from craze.runner.context import RunnerContext
from craze.runner.record import AssignmentKey, AssignmentStore
from protocol.codec import DecodeError, decode, encode, leftovers, member
from protocol.errors import ExpectedError
from protocol.frozen import frozen

VERSION = 1
_RENEWALS = 4
"""How many heartbeats fit into a lease."""
_AUTHOR = ("-c", "user.name=craze", "-c", "user.email=craze@localhost")


class LeaseLost(Failure):
    def __init__(self) -> None:
        super().__init__("another runner has the claim")


@frozen(kw_only=True)
class Lease:
    """The message of a claim's commit. Anybody who can read the repository can read it."""

    version: int = member(VERSION, always=True)
    claim: str
    """The `Assignment.claim` of its holder."""
    runner: str = ""
    renewed_at: float = 0
    seconds: float = 0
    ended: bool = False
    takeovers: int = 0
    first_claim: str = ""
    accounts: tuple[str, ...] = ()
    """The logins of all who have held it."""
    vouched: str = ""
    """A digest of the issue's text, once a holder has found that it may go to an agent."""
    unknown: Mapping[str, object] = leftovers()

    @property
    def expires_at(self) -> float:
        """A holder that names no time, as the first release does, may still be at work."""
        return self.renewed_at + self.seconds if self.seconds and not self.ended else math.inf


async def read_lease(remote: GitRemote, key: AssignmentKey) -> tuple[str, Lease | None]:
    """An assignment's lease and its commit, if it has been claimed."""
    for _ in range(3):  # A heartbeat can replace the commit between the look and the fetch.
        if not (commit := await remote.fetch_ref(_ref(key))):
            return "", None
        status, printed, _ = await remote.git.attempt("cat-file", "commit", commit)
        if not status:
            with suppress(DecodeError):
                if (lease := decode(Lease, printed.partition(b"\n\n")[2])).version <= VERSION:
                    return commit, lease
            return commit, Lease(claim=commit)
    raise Unavailable("the claim changes too quickly to be read")


class LeaseKeeper:
    """Takes, renews and ends the lease of one assignment. Its methods are safe to repeat."""

    def __init__(self, context: RunnerContext, store: AssignmentStore) -> None:
        self._context, self._store = context, store
        self._changing = trio.Lock()
        self._lost_claim = Latest("")

    async def take(self) -> Lease:
        """Take the lease if it is free or has expired. Return the one that stands, ours or not."""
        remote, record = self._context.remote, self._store.record
        commit, found = await read_lease(remote, record.key)
        if found and (found.claim == record.claim or time.time() < found.expires_at):
            return found
        digest = hashlib.sha256(encode([record.title, record.body])).hexdigest()
        earlier = found or Lease(claim=record.claim)
        wanted = replace(
            earlier,
            takeovers=max(earlier.takeovers + bool(found), record.takeovers),
            vouched=digest if not record.held_back or digest == earlier.vouched else "",
        )
        refusal = Rejected("the forge did not keep the claim")
        try:
            await remote.push(await self._renewal(wanted, commit))
        except Rejected as error:
            refusal = error
        now_at, standing = await read_lease(remote, record.key)
        if standing is None or now_at == commit:
            raise refusal
        return standing

    async def confirm(self) -> None:
        """Raise `LeaseLost`, or else see to it that most of the lease's time is still to run."""
        async with self._changing:
            commit, lease = await self._own_lease()
            is_due = abs(time.time() - lease.renewed_at) >= lease.seconds / _RENEWALS
            if is_due or lease.seconds != self._context.lease_seconds:
                await self._push(await self._renewal(lease, commit))

    async def push_with(self, update: RefUpdate) -> None:
        """Make `update` and a renewal in one atomic push, which only the holder can make."""
        async with self._changing:
            commit, lease = await self._own_lease()
            await self._push(update, await self._renewal(lease, commit))

    async def end(self) -> None:
        """Mark the assignment as over, so that no runner takes it up."""
        async with self._changing:
            commit, lease = await self._own_lease()
            await self._push(await self._renewal(replace(lease, ended=True), commit))

    async def beat(self, started: Started[None]) -> None:
        """Renew the lease for as long as the assignment is claimed."""
        started(None)
        while True:
            await trio.sleep(self._context.lease_seconds / _RENEWALS)
            if self._store.record.claimed:
                with suppress(ExpectedError):  # The assignment's own steps report a forge's fault.
                    await self.confirm()

    async def wait_until_lost(self) -> None:
        await self._lost_claim.wait_for(lambda claim: claim == self._store.record.claim)

    async def _own_lease(self) -> tuple[str, Lease]:
        record = self._store.record
        commit, lease = await read_lease(self._context.remote, record.key)
        if lease is None or lease.claim != record.claim:
            self._lost_claim.publish(record.claim)
            raise LeaseLost
        return commit, lease

    async def _push(self, *updates: RefUpdate) -> None:
        try:
            await self._context.remote.push(*updates)
        except Rejected as refusal:
            if (await self._own_lease())[0] != updates[-1].replacing:
                raise Unavailable("an earlier heartbeat arrived late") from None
            raise refusal

    async def _renewal(self, lease: Lease, replacing: str) -> RefUpdate:
        """The commit has no parent, so it can replace another only by naming it."""
        context, record, git = self._context, self._store.record, self._context.remote.git
        login = await context.forge.own_login()
        renewed = replace(
            lease,
            claim=record.claim,
            runner=f"{login}/{context.runner_name}",
            renewed_at=time.time(),
            seconds=context.lease_seconds,
            first_claim=lease.first_claim or record.first_claim or record.claim,
            accounts=(*dict.fromkeys([*lease.accounts, login]),),
        )
        making = (*_AUTHOR, "commit-tree", "--no-gpg-sign", await git.line("mktree"))
        commit = (await git.run(*making, stdin=encode(renewed))).decode().strip()
        return RefUpdate(commit, _ref(record.key), replacing)


def _ref(key: AssignmentKey) -> str:
    return f"refs/craze/claims/{key}"
