from contextlib import suppress
from dataclasses import replace

import pytest

from craze.agents.native.event_sink import EventSink
from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.mcp.server import SupervisedServer
from craze.agents.native.tools import call, webfetch
from craze.agents.native.transcript import parsing
from craze.agents.native.work import shell_tools
from craze.errors import Failure
from tests.simulation.harness import is_caught
from tests.simulation.native.turns import simulate_native


def test_the_invariants_hold_and_a_seed_repeats():
    def story(seed):
        return [(each.block, each.runs, each.words) for each in simulate_native(seed)]

    assert [*map(story, range(4))] == [*map(story, range(4))]


@pytest.mark.long
def test_calls_end_in_every_way():
    results = (each.result for seed in range(1000) for each in simulate_native(seed))
    unseen = {"was interrupted", "user cancelled", "and said", "it ended with", "did not answer"}
    unseen |= {"did call", "page of", "private address", "timed out", "Exit code", "Wrote"}
    for result in filter(None, results):
        if not (unseen := {words for words in unseen if words not in result.text}):
            break
    assert not unseen


def do_nothing(*_):
    pass


async def ask_without_words(self, ask, real=EventSink.ask):
    return (answer := await real(self, ask)) and replace(answer, reason="")


async def call_again(self, *arguments, real=SupervisedServer.call, **how):
    with suppress(Failure):
        return await real(self, *arguments, **how)
    return await real(self, *arguments, **how)


async def call_once(self, *arguments, real=SupervisedServer.call, **_):
    return await real(self, *arguments, may_repeat=False)


async def connect_once(self, real=SupervisedServer._connected):
    return self._connection or await real(self)


def one_rule(label, _key, real=call.AllowRule):
    return real(label)


FAULTS = {
    "a prompt is saved late": (Conversation, "save_waiting", do_nothing, "forgotten"),
    "cut text is dropped": (Conversation, "save_interrupted", do_nothing, "forgotten"),
    "open calls stay open": (parsing, "_unanswered", lambda _: [], "not valid"),
    "no card": (call, "verdict", lambda *_: "allow", "unapproved"),
    "always for any command": (shell_tools, "AllowRule", one_rule, "bash ran unapproved"),
    "no words": (EventSink, "ask", ask_without_words, "words at a card"),
    "a blind repeat": (SupervisedServer, "call", call_again, "ran twice"),
    "no repeat after a restart": (SupervisedServer, "call", call_once, "healthy MCP server"),
    "no new connection": (SupervisedServer, "_connected", connect_once, "healthy MCP server"),
    "no look at addresses": (webfetch, "refuse_private", do_nothing, "unchecked address"),
    "no time limit": (webfetch, "SECONDS", 300, "too long"),
    "more redirects": (webfetch, "REDIRECTS", 6, "too many redirects"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_native, complaint, range(1000))
