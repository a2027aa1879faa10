"""A browser and an editor, as clients of a real host."""

from contextlib import suppress
from functools import partial

import pytest
import trio

from craze.errors import Failure
from craze.gateways.acp.asks import AskRelay
from craze.gateways.acp.prompts import OpenPrompts
from craze.gateways.acp.updates import UpdateWriter
from craze.web.connection import SharedByPages
from craze.web.screens import asks, session
from craze.web.screens.transcript import TranscriptWindow
from tests.simulation.harness import is_caught
from tests.simulation.sessions.host import simulate


@pytest.mark.parametrize("client", ["browser", "editor"])
@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 60), marks=pytest.mark.long)])
def test_the_invariants_hold(client, seeds):
    assert "idle" in {simulate(seed, client) for seed in seeds}


def test_a_checks_prompt_is_not_repeated_when_the_agent_is_too_busy_to_implement_a_plan():
    assert simulate(195860, "editor")


async def run_each_copy(shared, act, job, has_run):
    return await job()


async def ignore_after_a_restart(shared, act, job, has_run, run_once=SharedByPages.run_once):
    if act.server != shared.server_id:
        await trio.sleep_forever()
    return await run_once(shared, act, job, has_run)


async def confirm_a_late_answer(remote, form):
    with suppress(Failure):
        await asks.send_answer(remote, form)


def render_each_entry_once(window, parts, model, workspace, render=TranscriptWindow.render):
    html = render(window, parts, model, workspace)
    first = vars(window).setdefault("first", {})
    parts.update({name: first.setdefault(name, parts[name]) for name in parts if "text/" in name})
    return html


def reply_and_keep(prompts, prompt, outcome, finish=OpenPrompts.finish):
    finish(prompts, prompt, outcome)
    prompts.all.append(prompt)


def call_it_done(prompts, prompt, outcome, finish=OpenPrompts.finish):
    finish(prompts, prompt, "end_turn")


FAULTS = {
    "no receipt": ("browser", SharedByPages, "run_once", run_each_copy, "repeated|twice"),
    "no answer": ("browser", SharedByPages, "run_once", ignore_after_a_restart, "got no answer"),
    "a false arrival": ("browser", session, "has_arrived", lambda *_: True, "lost or repeated"),
    "a late answer": ("browser", session, "send_answer", confirm_a_late_answer, "another answer"),
    "a stale part": ("browser", TranscriptWindow, "render", render_each_entry_once, "page differs"),
    "no reply": ("editor", OpenPrompts, "_on_turn_end", lambda *_: None, "no reply"),
    "two replies": ("editor", OpenPrompts, "finish", reply_and_keep, "two replies"),
    "a false reply": ("editor", OpenPrompts, "finish", call_it_done, "heard end_turn"),
    "no withdrawal": ("editor", AskRelay, "on_end", lambda *_, is_own: None, "still shows an ask"),
    "no history": ("editor", UpdateWriter, "of_history", lambda *_: (), "editor's text"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    client, owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(partial(simulate, name=client), complaint)
