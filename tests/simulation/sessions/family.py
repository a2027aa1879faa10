"""A family and a stranger on `family_hosts.py`, whose permissions change at the worst time.

In each round, the person changes one session's permissions. Meanwhile sessions start children,
loosen and answer each other, and hosts stop, die and load. Then the rights are compared.
"""

from contextlib import suppress
from dataclasses import replace

import trio

from actors import open_tasks
from craze.fleet.sessions import read_fleet
from craze.fleet.update import SessionChanges, update_session
from craze.store.callers import current_rights
from protocol.control import commands
from protocol.control.asks import Answer
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec
from protocol.control.rights import UNLIMITED, rights_of
from protocol.errors import ExpectedError
from tests.simulation.sessions.family_hosts import Machine, simulate_hosts
from tests.support.scripted_agent import ScriptedAgent

_PERMISSIONS = ("read-only", "prompt", "prompt", "standard", "bypass")


class _Agent(ScriptedAgent):
    """It asks for one permission in each turn."""

    async def run(self, report):
        self._rng, self.rights = self.script.machine.rng, rights_of(self.launch.spec)
        await self._rng.pause()
        async with open_tasks() as self._tasks:
            await super().run(report)

    async def prompt(self, prompt):
        self._tasks.start_soon(self._turn)

    async def _turn(self):
        await (await self.ask()).wait()
        await self.end("cancelled" if self._rng.chance(0.5) else "end_turn")

    async def apply_limits(self, spec):
        await self._rng.pause()
        if self._rng.chance(0.05):
            raise Refusal("failed", "it will not")
        self.rights = rights_of(spec)
        return await super().apply_limits(spec)


class _Family(Machine):
    agent_type = _Agent

    async def be_used(self):
        rng, self._may_allow, self._loosened = self.rng, set(), set()
        await self._start("")
        for _ in range(rng.few(1, 3)):
            await self._start(rng.choice([*self.parents]))
        if rng.chance(0.3):
            await self._start("")
        for _ in range(rng.few(1, 4)):
            self._may_allow = {each for each in self.parents if current_rights(each) == UNLIMITED}
            async with trio.open_nursery() as parties:
                parties.start_soon(self._change_permissions)
                for _ in range(rng.few(2, 6)):
                    parties.start_soon(self._interfere)
            await trio.sleep(20)
            if limited := [each for each in self._known() if current_rights(each).flags]:
                await self.prompt(target := rng.choice(limited))
                await trio.sleep(1)
                await self._answer(target, rng.choice(self._known() or [target]))
            for session_id in self._known():
                if self._was_killed(session_id) and not self.host_of(session_id):
                    await self.disturb(session_id)  # Its next host finishes what that one began.
            await trio.sleep(90)
            self._compare_rights()

    async def _start(self, parent):
        rng, session_id = self.rng, self.new_session(parent)
        spec = LaunchSpec(
            provider=rng.choice(["claude", "native"]),  # Only the first restarts for its limits.
            parent=parent,
            mode=rng.choice([""] * 8 + ["plan", "ask"]),
        ).with_permissions(rng.choice(["bypass", "bypass", "bypass", *_PERMISSIONS]))
        self._may_allow.add(session_id)
        with suppress(Refusal):
            await self.serve(session_id, spec)
            await self.prompt(session_id)

    def _known(self):
        return [*filter(self.is_known, self.parents)]

    def _was_killed(self, session_id):
        return any(host.is_killed for host in self.hosts.values() if host.id == session_id)

    async def _change_permissions(self):
        """As `craze update` does it, or as `/permissions` does, which leaves more to the host."""
        rng = self.rng
        session_id = rng.choice([*filter(None, self.parents.values())])
        permissions = rng.choice(_PERMISSIONS)
        rights = current_rights(session_id)
        wanted = replace(rights, level=rights_of(LaunchSpec().with_permissions(permissions)).level)
        if not wanted.within(current_rights(self.parents[session_id])):
            return  # A person may give a child more than its parent has, but this one does not.
        self._loosened |= set() if wanted.within(rights) else {session_id}
        self._may_allow |= {*self.parents} if permissions == "bypass" else set()
        await self.steps(60)
        host = self.host_of(session_id)
        if host and rng.chance(0.5):
            await self.call(session_id, commands.SetPermissions(permissions))
        else:
            with suppress(ExpectedError):
                changes = SessionChanges(permissions=permissions)
                await update_session(read_fleet().find(session_id), changes)

    async def _interfere(self):
        rng = self.rng
        await rng.pause()
        await self.steps(120)
        if not (known := self._known()):
            return
        target = rng.choice(known)
        caller = rng.choice([rng.choice(known), self.parents[target] or target])
        match rng.randrange(6):
            case 0 | 1:
                await self.disturb(target)
                await self.steps(60)
                if rng.chance(0.3):
                    await self.disturb(target)
            case 2:
                await self._start(target)
            case 3 if caller not in self.lineage(target)[2:]:  # That one may pass the parent by.
                if caller == self.parents[target]:
                    self._loosened.add(target)
                    self._may_allow |= {target} if caller in self._may_allow else set()
                await self.call(target, commands.SetPermissions("bypass"), caller)
            case _:
                await self._answer(target, caller)

    async def _answer(self, target, caller):
        option = self.rng.choice(["allow", "deny"])
        with suppress(ExpectedError):
            async with self.connect(target, caller) as session:
                if ask := session.row.head_ask:
                    await session.call(commands.AnswerAsk(ask.id, Answer(option_id=option)))
                    self.met.add(option)
                    self.require(caller in self.lineage(target)[1:], "a stranger answered an ask")
                    self.require(
                        option == "deny" or caller in self._may_allow,
                        "a limited session allowed a permission",
                    )

    def _compare_rights(self):
        known = self._known()
        for child in known:
            parent = self.parents[child]
            # A kill can undo a loosening that was never confirmed, after a child got its share.
            if parent in known and not (parent in self._loosened and self._was_killed(parent)):
                limit, host = current_rights(parent), self.host_of(child)
                agents = [each.rights for each in (host.runs if host else ()) if each.alive]
                self.require(
                    all(each.within(limit) for each in (current_rights(child), *agents)),
                    f"{child} has more rights than its parent",
                )


def simulate_family(seed):
    return simulate_hosts("family", seed, _Family)
