"""What a user of a detached session sees after its ACP agent has misbehaved."""

import pytest

from craze.store.index import read_index
from tests.delegation.delegator import Delegator
from tests.support.waiting import wait_until


@pytest.fixture
def user(world):
    return Delegator(world)


def entries(user):
    return user.snapshot.main.entries


@pytest.mark.long
def test_a_load_that_fails_half_way_keeps_the_row_and_repeats_nothing(user, world):
    user.new("hi")
    world.run("craze", "stop", user.short)
    user.configure("load-half")
    assert "the session file is damaged" in user.send("again", exits=1)["error"]["message"]
    assert len(read_index()) == 1
    world.wait_for_no_processes("serve")
    user.configure("load")
    assert user.send("again")["message"] == "echo: again"
    prompts = [entry.text for entry in entries(user) if entry.kind == "user"]
    assert prompts == ["hi", "again"]


def test_text_outside_a_turn_is_no_part_of_the_next_answer(user, world):
    gate = world.fifo()
    user.configure("stray-text")
    user.new("one", env={"CRAZE_FAKE_GATE": gate})
    world.release(gate)
    wait_until(lambda: "stray text" in entries(user)[-1].text, "the stray text")
    assert user.send("two")["message"] == "echo: two"


def test_an_update_in_the_next_turn_changes_the_old_row(user):
    user.configure("old-tool")
    user.new("one")
    user.send("two")
    shown = [entry.tool.status if entry.tool else entry.kind for entry in entries(user)]
    assert (shown[:2], shown.count("completed")) == (["user", "completed"], 1)


@pytest.mark.long
def test_an_agent_that_ignores_a_cancel_is_ended_and_the_session_goes_on(user, world):
    owner = user.start_new("run ignore-cancel")
    [stubborn] = world.processes("craze-fake-agent")
    world.run("craze", "cancel", user.short)
    assert '"status":"cancelled"' in owner.finish().stdout
    assert not stubborn.is_running()
    assert user.send("hi")["message"] == "echo: hi"


def test_a_death_fails_the_turn_and_the_next_prompt_starts_the_agent_again(user):
    assert "agent exited: exit status 3: " in user.new("run crash-child", exits=3)["error"]
    assert user.send("hi")["message"] == "echo: hi"
    assert user.prompts == ["run crash-child", "hi"]


def test_split_and_broken_characters_reach_the_journal_and_json_encodable(user):
    assert user.new("run bytewise")["message"] == "日本語🙂"
    assert "\ufffd" not in user.journal.read_text(encoding="utf-8")
    assert "\ufffd" in user.send("run surrogate")["message"]
    assert user.send("run noise")["status"] == "completed"
    assert "run noise" in user.journal.read_text(encoding="utf-8")
