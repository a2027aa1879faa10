"""Work on another machine: random days, planted faults, and the faults that such days found."""

import inspect
from dataclasses import replace
from itertools import accumulate
from unittest.mock import patch

import pytest

from craze.store.copies import mark_gone, require_copy, save_copy
from craze.tasks import bring_home, transfer_server
from craze.workspace.landing import work_state
from craze.workspace.landing.blocked import Blocked
from craze.workspace.worktrees import creation
from tests.simulation.harness import is_caught
from tests.simulation.machines.transfers import SESSION, simulate_transfers
from tests.simulation.processes import killed_after
from tests.support.repository import write


@pytest.mark.parametrize(
    "wanted", [{"sent"}, pytest.param({"killed", "failed", "sent", "kept"}, marks=pytest.mark.long)]
)
def test_the_invariants_hold_and_these_things_happen(wanted):
    seen = accumulate(map(simulate_transfers, range(40)))
    assert any(wanted <= {*+each} for each in seen)


async def killed_in(module, name, command):
    """Run `command`, and kill it just after its call of that function."""
    real = getattr(module, name)
    with killed_after(1000) as life:

        def call_and_die(*arguments):
            result = real(*arguments)
            life.steps_left = 0
            return result

        async def await_and_die(*arguments):
            await real(*arguments)
            life.steps_left = 0

        stand_in = await_and_die if inspect.iscoroutinefunction(real) else call_and_die
        with patch.object(module, name, stand_in):
            await command()
    assert life.was_killed


async def undone_work_stays_undone(both):
    await both.start()
    await both.bring_home()
    both.take_turn()
    await killed_in(bring_home, "apply_state", both.bring_home)
    both.take_turn(undoes=True)


async def a_worktree_that_has_only_its_record_is_made_again(both):
    await both.start()
    await killed_in(creation, "save_record", both.bring_home)


async def an_empty_worktree_does_not_pass_for_the_work_of_a_lost_machine(both):
    await both.start()
    await killed_in(creation, "_add", both.bring_home)
    copy = require_copy(SESSION)
    mark_gone(SESSION)
    with pytest.raises(Blocked, match="none of its files came from box"):
        await bring_home.exchange_work(SESSION, print, whole=True)
    save_copy(copy)


async def an_edit_during_the_fetch_is_kept(both):
    async def edit_and_fetch(*arguments, fetch=bring_home._fetch):
        both.edits.add("user-edit")
        write(both.copy, {"user-edit": "mine"})
        await fetch(*arguments)

    await both.start()
    await both.bring_home()
    both.take_turn()
    with patch.object(bring_home, "_fetch", edit_and_fetch):
        await both.bring_home()


@pytest.mark.long
@pytest.mark.parametrize(
    "story",
    [
        undone_work_stays_undone,
        a_worktree_that_has_only_its_record_is_made_again,
        an_empty_worktree_does_not_pass_for_the_work_of_a_lost_machine,
        an_edit_during_the_fetch_is_kept,
    ],
)
def test_a_story_ends_with_both_sides_agreed(story):
    simulate_transfers(0, story)


async def do_nothing(*_):
    pass


async def keep_only_what_is_sent(worktree, state, name):
    return await work_state.keep_state(worktree, state, "outgoing")


async def move_the_branch_first(shell, state):
    await shell.move_branch(state.tip, await shell.sync())
    await work_state.apply_state(shell, state)


async def apply_to_the_base(shell, state):
    await work_state.apply_state(shell, replace(state, tree=shell.worktree.base))


def store_as_whole_files(journals, session_id, parts, store=bring_home.store_records):
    store(journals, session_id, [replace(each, offset=0) for each in parts])


def store_no_results(journals, session_id, parts, store=bring_home.store_records):
    store(journals, session_id, [each for each in parts if "-turn-" not in each.name])


async def empty_it_first(shell, state):
    await shell.git.run("rm", "-r", "--force", "--ignore-unmatch", ".")
    await work_state.apply_state(shell, state)


async def take_the_copy_as_it_is(session_id, report, bring=bring_home.bring_home):
    if not bring_home.require_copy(session_id).agreed:
        await bring(session_id, report)


FAULTS = {
    "no backup": (bring_home, "keep_state", keep_only_what_is_sent, "user's work"),
    "no way back": (bring_home, "_send", do_nothing, "user's work|rerun left"),
    "the branch first": (transfer_server, "apply_state", move_the_branch_first, "deleted"),
    "emptied first": (bring_home, "apply_state", empty_it_first, "went back"),
    "the wrong files": (transfer_server, "apply_state", apply_to_the_base, "agent's work"),
    "no offset": (bring_home, "store_records", store_as_whole_files, "the journal"),
    "no results": (bring_home, "store_records", store_no_results, "result is missing"),
    "a stale copy": (bring_home, "bring_home", take_the_copy_as_it_is, "did not come"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_transfers, complaint, range(100))
