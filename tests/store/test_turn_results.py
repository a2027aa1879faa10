"""The stored results of a session, as a host writes them and as later releases must read them."""

import json
import shutil
from pathlib import Path

import pytest

from craze.errors import Failure
from craze.store.turn_results import ResultStore
from craze.system.redaction import Redactor
from protocol.control.events import Err, TextEvent
from protocol.control.results import ResultQuery
from tests.hub.scripted_hub import open_scripted_hub
from tests.support.scripted_host import scripted_host

KEY = "sk-0123456789abcdefghij"


@pytest.fixture
def store():
    store = ResultStore("sample")
    shutil.copytree(Path(__file__).parent / "samples/results-1", store.folder)
    return store


async def fail_a_turn(store, text="hi", **plan):
    """With a prompt queued behind it. Returns the notices."""
    async with scripted_host(results=store, **plan) as rig:
        client = await rig.attach()
        await client.prompt(text)
        await client.prompt(f"then {text}")
        await rig.agent.report(TextEvent(text))
        await rig.agent.end(error=Err(f"no {text}"))
        await client.news()
        snapshot = (await client.call("session.snapshot"))["snapshot"]
    return [each["text"] for each in snapshot["main"]["entries"] if each["kind"] == "note"]


def test_the_sample_opens_and_its_newest_needs_no_other(store):
    first = store.find(ResultQuery(number=1)).result
    assert (first.status, first.message, first.check.exit_code) == ("failed", "Done.", 2)
    assert [each.line for each in store.prompts().unsent] == [
        "never sent, as the turn ahead of it failed: and the docs"
    ]
    (store.folder / "1-turn-1.json").write_text("{")
    assert store.find().result.number == 2


async def test_a_load_counts_on_keeps_unknown_members_and_stores_no_key(store, autojump_clock):
    await fail_a_turn(store, KEY, redactor=Redactor(lambda: frozenset({KEY})))
    assert (store.summary().number, len(store.prompts().unsent)) == (3, 2)
    assert json.loads((store.folder / "state.json").read_text())["fromLater"] == 1
    assert not any(KEY in path.read_text() for path in store.folder.iterdir())


async def test_damage_is_set_aside_and_no_result_is_written_over(store, autojump_clock):
    (store.folder / "state.json").write_text('{"version":1,"cou')
    with pytest.raises(Failure, match=r"state\.json is damaged"):
        store.find()
    await fail_a_turn(store)
    assert [result.number for _, result in store.results_after(0)] == [3, 2, 1]
    assert (store.folder / "state.json.damaged").exists()


async def test_a_newer_version_is_refused_and_left_alone(store, autojump_clock):
    (store.folder / "state.json").write_text('{"version":2}')
    before = {path: path.read_bytes() for path in store.folder.iterdir()}
    notes = await fail_a_turn(store)
    assert notes[0].endswith("state.json was written by a newer craze")
    assert {path: path.read_bytes() for path in store.folder.iterdir()} == before


async def test_the_hub_gives_a_stored_result_to_another_machine(store, autojump_clock):
    async with open_scripted_hub() as rig:
        client = await rig.connect()
        found = await client.call("sessions.result", id="sample", of={"number": 1})
        assert found["result"]["message"] == "Done."
        assert await client.call("sessions.result", id="../sample") == "failed"
