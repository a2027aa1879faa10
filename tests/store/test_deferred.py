"""The folder of deferred records."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from craze.store.deferred import DeferredStore, ReloadSession

SAMPLE = json.loads((Path(__file__).parent / "samples/deferred-1.json").read_text())


@pytest.fixture
def store(home):
    return DeferredStore()


def put(store, name, text):
    store.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = store.folder / f"{name}.json"
    path.touch(0o600)
    path.write_text(text if isinstance(text, str) else json.dumps(text))
    return path


def test_the_sample_opens_and_a_change_keeps_what_a_later_release_added(store):
    path = put(store, "task-b", {**SAMPLE, "later": 1})
    (record,) = store.tasks()
    assert (record.when.after, record.action.check.command) == (("a",), "make test")
    assert (record.lands, record.is_pending) == (True, True)
    assert store.swap(record, replace(record, failures=1))
    assert json.loads(path.read_text()) == {**SAMPLE, "later": 1, "failures": 1}
    assert not store.swap(record, None)


def test_a_record_that_cannot_be_used_holds_up_no_other(store):
    put(store, "task-b", SAMPLE)
    put(store, "torn", "{")
    put(store, "newer", {**SAMPLE, "id": "newer", "version": 2})
    put(store, "strange", {**SAMPLE, "id": "strange", "action": {"type": "dance"}})
    put(store, "bad-time", {**SAMPLE, "id": "bad-time", "when": {"notBefore": "soon"}})
    put(store, "copy", SAMPLE)
    listing = store.listing()
    assert {each.id: each.is_pending for each in listing.records} == {
        "task-b": True,
        "strange": False,
    }
    assert len(listing.problems) == 4


def test_withdrawing_keeps_only_the_start_and_a_purge_keeps_nothing(store):
    put(store, "task-b", SAMPLE)
    load = replace(store.find("task-b"), id="load-b", action=ReloadSession())
    store.save(load)
    store.save(other := replace(load, id="load-c", session_id="c"))
    assert (store.withdraw("b"), store.withdraw("b")) == (True, False)
    assert (store.find("task-b").withdrawn, store.find("load-b")) == (True, None)
    store.withdraw("b", keep_start=False)
    assert store.listing().records == (other,)


@pytest.mark.parametrize(("failures", "is_kept"), [(0, True), (3, False)])
def test_only_a_pending_record_outlasts_a_second_request_for_it(store, failures, is_kept):
    put(store, "task-b", {**SAMPLE, "failures": failures})
    earlier = store.find("task-b")
    again = replace(earlier, failures=0, error="asked again")
    store.save_unless_pending(again)
    assert store.find("task-b") == (earlier if is_kept else again)
