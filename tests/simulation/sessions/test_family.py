"""A family's rights and budgets, at random, and in the races that once left a child too free."""

from contextlib import suppress
from functools import partial
from unittest.mock import patch

import pytest
import trio

from craze.fleet import update
from craze.host import family, launch
from craze.host.requests import Requests
from craze.session import authority
from craze.session.budget_guard import BudgetGuard
from craze.store import usage_ledger
from craze.store.callers import current_rights
from protocol.control.commands import SetPermissions
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec
from protocol.control.rights import UNLIMITED
from tests.simulation.harness import is_caught
from tests.simulation.sessions.budgets import simulate_budgets
from tests.simulation.sessions.family import simulate_family
from tests.simulation.sessions.family_hosts import Machine, simulate_hosts
from tests.support.scripted_agent import ScriptedAgent

TIGHTEN = SetPermissions("prompt")


@pytest.mark.parametrize("simulate", [simulate_family, simulate_budgets])
def test_the_invariants_hold(simulate):
    simulate(0)


def test_the_deadline_of_a_turns_earlier_stop_does_not_end_the_agent_in_a_later_one():
    assert "went on" in simulate_budgets(152973)


@pytest.mark.long
@pytest.mark.parametrize(
    ("simulate", "rare"),
    [(simulate_family, {"loaded", "deny"}), (simulate_budgets, {"loaded", "went on", "midnight"})],
)
def test_the_rare_things_happen(simulate, rare):
    met = set()
    assert any(rare <= (met := met | simulate(seed)) for seed in range(300))


class Agent(ScriptedAgent):
    async def apply_limits(self, spec):
        is_child = bool(spec.parent)
        await trio.sleep(2 if is_child else 0)
        if is_child and self.script.machine.child_refuses:
            raise Refusal("failed", "it will not")
        return await super().apply_limits(spec)


class Story(Machine):
    """A parent with two children, none of which has a limit."""

    agent_type, child_refuses = Agent, False

    def __init__(self, story, rng, folder):
        super().__init__(rng, folder)
        self._story = story

    async def start(self, parent=""):
        await self.serve(
            new := self.new_session(parent), LaunchSpec(provider="native", parent=parent)
        )
        await self.prompt(new)
        return new

    async def be_used(self):
        parent = await self.start()
        await self._story(self, parent, await self.start(parent), await self.start(parent))
        await trio.sleep(30)
        children = [each for each in self.parents if each != parent and self.is_known(each)]
        assert {current_rights(each).level for each in children} == {"asking"}


async def the_parent_stops_at_once(machine, parent, *_):
    await machine.call(parent, TIGHTEN)
    machine.host_of(parent).stop.make("SIGTERM")


async def the_parent_is_killed_and_loaded(machine, parent, *_):
    await machine.call(parent, TIGHTEN)
    await trio.sleep(1)
    machine.host_of(parent).kill()
    await trio.sleep(1)
    await machine.serve(parent)


async def the_children_refuse(machine, parent, *children):
    machine.child_refuses = True
    await machine.call(parent, TIGHTEN)
    await trio.sleep(10)
    assert not any(map(machine.host_of, children))


async def a_child_is_starting(machine, parent, *_):
    async def slowly(*arguments, record=launch.record_parent_and_labels):
        await machine.call(parent, TIGHTEN)
        await trio.sleep(10)
        await record(*arguments)

    with patch.object(launch, "record_parent_and_labels", slowly), suppress(Refusal):
        await machine.start(parent)


async def a_loosening_is_on_its_way(machine, parent, child, _):
    async def slowly(requests, call, authorize=Requests._authorize):
        await authorize(requests, call)
        await trio.sleep(10 if getattr(call, "permissions", "") == "bypass" else 0)

    with patch.object(Requests, "_authorize", slowly):
        async with trio.open_nursery() as calls:
            calls.start_soon(machine.call, child, SetPermissions("bypass"), parent)
            await trio.sleep(1)
            await machine.call(parent, TIGHTEN)


@pytest.mark.parametrize(
    "story",
    [
        the_parent_stops_at_once,
        the_parent_is_killed_and_loaded,
        the_children_refuse,
        a_child_is_starting,
        a_loosening_is_on_its_way,
    ],
)
def test_children_are_tightened_with_their_parent(story):
    simulate_hosts("family", 0, partial(Story, story))


async def tighten_nobody(session_id):
    return []


def charge_twice(*arguments, charge=usage_ledger._charge):
    charge(*arguments)
    charge(*arguments)


def open_alone(session, *, sources, open_account=usage_ledger.open_account, **limits):
    open_account(session, sources=(), **limits)


FAULTS = {
    "no passing down": (simulate_family, update, "_tighten_all", tighten_nobody, "more rig"),
    "no cap at birth": (simulate_family, family, "current_rights", lambda _: UNLIMITED, "more rig"),
    "all are kin": (simulate_family, authority, "is_descendant", lambda *_: True, "a stranger"),
    "all may allow": (simulate_family, authority, "_privileged_action", lambda *_: None, "allowed"),
    "no limit": (simulate_budgets, BudgetGuard, "_reached", lambda _: None, "past the limit"),
    "no payers": (simulate_budgets, usage_ledger, "open_account", open_alone, "missed|past the"),
    "twice": (simulate_budgets, usage_ledger, "_charge", charge_twice, "twice|was room"),
    "no midnight": (
        simulate_budgets,
        usage_ledger,
        "day_of",
        lambda _: "2026-01-01",
        "was room|twice",
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    simulate, owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate, complaint)
