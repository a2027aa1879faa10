import math

import pytest
import trio

from craze.workspace.sandbox import proxy
from craze.workspace.sandbox.network import Network
from tests.simulation.harness import is_caught
from tests.simulation.workspace.sandbox_proxy import simulate_proxy


def test_the_invariants_hold_and_visits_end_in_every_way():
    visits = [visit for seed in range(40) for visit in simulate_proxy(seed)]
    assert {visit.status for visit in visits} >= {"403", "502", "504"}
    whole = {visit.way for visit in visits if visit.client.got == visit.download}
    assert whole == {"tunnel", "plain", "forwarded"}


def allow(*_):
    pass


def planted_in(name, change):
    """The proxy's own function, called with changed arguments."""
    real = getattr(proxy, name)
    return proxy, name, lambda *arguments: real(*change(*arguments))


async def connect_by_name(_, port):
    return await trio.open_tcp_stream("ok.test", port)


async def relay_without_closing(client, server, first, real=proxy._relay):
    server.aclose = trio.lowlevel.checkpoint
    await real(client, server, first)


FAULTS = {
    "no list": (Network, "pattern_for", allow, "not listed"),
    "no look at addresses": (Network, "check_addresses", allow, "denied host"),
    "a second lookup": (proxy, "_connect", connect_by_name, "without a check"),
    "no report": (*planted_in("_proxy", lambda n, _, c: (n, allow, c)), "not reported"),
    "no reason": (*planted_in("_refuse", lambda c, s, w: (c, s.replace(b"5", b"2"), w)), "told"),
    "a byte more": (*planted_in("_relay", lambda c, s, f: (c, s, f + b"x")), "changed|not whole"),
    "one at a time": (proxy, "_CONNECTIONS", 1, "held up|not told|not reported"),
    "no half close": (proxy, "_HALF_CLOSED_SECONDS", 0, "not whole"),
    "no end to silence": (proxy, "_HALF_CLOSED_SECONDS", math.inf, "for ever"),
    "no reset": (proxy, "_RESET_ON_CLOSE", proxy._END_ON_CLOSE, "proper end"),
    "no close": (proxy, "_relay", relay_without_closing, "outlived|for ever"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_proxy, complaint)
