"""What a user of a detached session sees after its ACP agent has misbehaved."""

import pytest

from craze.store.index import read_index
from tests.delegation.delegator import Delegator
from tests.support.waiting import wait_until


@pytest.fixture
def desk(world):
    return Delegator(world)


def entries(desk):
    return desk.snapshot.main.entries


def test_a_load_that_fails_half_way_keeps_the_row_and_repeats_nothing(desk, world):
    desk.new("hi")
    world.run("craze", "stop", desk.short)
    desk.configure("load-half")
    assert "the session file is damaged" in desk.send("again", exits=1)["error"]["message"]
    assert len(read_index()) == 1
    world.wait_for_no_processes("serve")
    desk.configure("load")
    assert desk.send("again")["message"] == "echo: again"
    prompts = [entry.text for entry in entries(desk) if entry.kind == "user"]
    assert prompts == ["hi", "again"]


def test_text_outside_a_turn_is_no_part_of_the_next_answer(desk, world):
    gate = world.fifo()
    desk.configure("stray-text")
    desk.new("one", env={"CRAZE_FAKE_GATE": gate})
    world.release(gate)
    wait_until(lambda: "stray text" in entries(desk)[-1].text, "the stray text")
    assert desk.send("two")["message"] == "echo: two"


def test_an_update_in_the_next_turn_changes_the_old_row(desk):
    desk.configure("old-tool")
    desk.new("one")
    desk.send("two")
    shown = [entry.tool.status if entry.tool else entry.kind for entry in entries(desk)]
    assert (shown[:2], shown.count("completed")) == (["user", "completed"], 1)


def test_an_agent_that_ignores_a_cancel_is_ended_and_the_session_goes_on(desk, world):
    owner = desk.start_new("run ignore-cancel")
    [stubborn] = world.processes("craze-fake-agent")
    world.run("craze", "cancel", desk.short)
    assert '"status":"cancelled"' in owner.finish().stdout
    assert not stubborn.is_running()
    assert desk.send("hi")["message"] == "echo: hi"


def test_a_death_fails_the_turn_and_the_next_prompt_starts_the_agent_again(desk):
    assert "agent exited: exit status 3: " in desk.new("run crash-child", exits=3)["error"]
    assert desk.send("hi")["message"] == "echo: hi"
    assert desk.prompts == ["run crash-child", "hi"]


def test_split_and_broken_characters_reach_the_journal_and_json_encodable(desk):
    assert desk.new("run bytewise")["message"] == "日本語🙂"
    assert "\ufffd" not in desk.journal.read_text(encoding="utf-8")
    assert "\ufffd" in desk.send("run surrogate")["message"]
    assert desk.send("run noise")["status"] == "completed"
    assert "run noise" in desk.journal.read_text(encoding="utf-8")
