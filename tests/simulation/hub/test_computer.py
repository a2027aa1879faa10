"""The simulations in which hosts, hubs and clients are all real."""

from contextlib import nullcontext

import pytest

from craze.client import importing
from craze.client.follow import wait_for_many
from craze.host import launch
from craze.hub import actor as hub
from craze.hub import create, hosts, subscription
from craze.hub.endpoint import HubEndpoint
from craze.session import usage_limit_guard, usage_limit_rules
from craze.tasks import recover
from craze.tasks.deferred import actions
from tests.simulation.harness import is_caught
from tests.simulation.hub import recoveries
from tests.simulation.hub.computer import Computer
from tests.simulation.hub.hub_clients import simulate_hub
from tests.simulation.hub.imports import simulate_imports
from tests.simulation.hub.recoveries import simulate_recovery
from tests.simulation.hub.shared_limits import simulate_shared_limit

RARE = {
    simulate_hub: {"kill the hub", "taken over", "joined"},
    simulate_recovery: {"recovered", "queued", "completed"},
    simulate_imports: {"kill -9", "Ctrl-C", "the agent fails"},
    simulate_shared_limit: {"done by one", "done by two", "spared a try", "loaded by the hub"},
}


@pytest.mark.parametrize("simulate", RARE)
def test_the_invariants_hold(simulate):
    simulate(0)


@pytest.mark.long
@pytest.mark.parametrize("simulate", RARE)
def test_the_rare_paths_are_reached(simulate):
    missing, seeds = {*RARE[simulate]}, iter(range(100))
    while missing:
        missing -= simulate(next(seeds))


@pytest.mark.long
def test_a_seed_repeats_exactly(monkeypatch):
    runs, start_agent = [], Computer.start_agent

    async def note(computer, agent):
        runs[-1].append((agent.launch.craze_session_id, computer.now()))
        await start_agent(computer, agent)

    monkeypatch.setattr(Computer, "start_agent", note)
    for _ in range(2):
        runs.append([])
        simulate_recovery(1)
    assert runs[0] == runs[1] != []


async def do_nothing(*_, **__):
    pass


async def no_lock(*_):
    return nullcontext()


async def hubs_own_environment(_):
    return {"KEY": "key-of-a-terminal"}


async def leave_at_once(connection, mailbox):
    await mailbox.tell(hub.ConnectionEnded())


async def wait_for_all(*given, first_only):
    await wait_for_many.wait_for_many(*given, first_only=False)


async def load_only(row, env, *, goes_on, load=recover._load):
    await load(row, env, goes_on=False)
    return goes_on


FAULTS = {
    "no take-over": (simulate_hub, create, "_host_of_earlier_try", lambda *_: None, "two sessions"),
    "no claim": (simulate_hub, launch, "_claim", lambda *_, **__: None, "two hosts"),
    "one environment": (
        simulate_hub, hosts, "session_environment", hubs_own_environment, "another's environment",
    ),
    "no removals": (
        simulate_hub, subscription, "net_change",
        lambda *views, real=subscription.net_change: (real(*views)[0], ()), "not the truth",
    ),
    "clients are not counted": (simulate_hub, hub, "_report_end", leave_at_once, "idled out"),
    "the record stays": (simulate_hub, HubEndpoint, "close", lambda _: None, "left its record"),
    "a load is all": (simulate_recovery, recover, "_load", load_only, "lost|recovered twice"),
    "any is all": (simulate_recovery, recoveries, "wait_for_many", wait_for_all, "--any gave"),
    "imports overlap": (simulate_imports, importing, "take_lock", no_lock, "without|lost|failed"),
    "half an import": (simulate_imports, importing, "_is_unfinished", lambda _: False, "without"),
    "no shared limit": (
        simulate_shared_limit, usage_limit_guard.UsageLimitGuard, "_limit_in_force",
        lambda _: None, "was known",
    ),
    "no hand-over": (
        simulate_shared_limit, usage_limit_guard.UsageLimitGuard, "_prepare_fallback", do_nothing,
        "not handed over",
    ),
    "no spacing": (simulate_shared_limit, usage_limit_rules, "WAKE_SECONDS", 0, "woke at once"),
    "a load skips its turn": (
        simulate_shared_limit, usage_limit_guard.UsageLimitGuard, "hold_again", lambda *_: None,
        "woke at once",
    ),
    "no reload": (simulate_shared_limit, actions, "reopen_session", do_nothing, "lost"),
}  # fmt: skip


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    simulate, owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate, complaint, range(100))
