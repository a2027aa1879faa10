import json

import pytest
from jsonschema import Draft202012Validator

from tests.schemas.checking import Traffic
from tests.schemas.generate import FOLDER, documents
from tests.support.wire import scenario, scenario_names


def test_the_published_schemas_are_current():
    published = {path.name: json.loads(path.read_text()) for path in FOLDER.iterdir()}
    assert published == documents(), "run `make schemas`"


@pytest.mark.long
def test_they_are_valid_schemas():
    for document in documents().values():
        Draft202012Validator.check_schema(document)


def test_the_public_recordings_pass():
    faults = []
    for name in scenario_names():
        traffic, faulty_requests = {}, {}
        for step in (step for step in scenario(name) if step.connection):
            fresh = Traffic("hub" if step.to_hub else "host", closed=False)
            checker = traffic.setdefault(step.connection, fresh)
            key = step.connection, step.body.get("id")
            if step.direction == "c2s":
                faulty_requests[key] = checker.sent(step.body)
            else:
                faults += checker.received(step.body)
                faults += faulty_requests[key] if "result" in step.body else []
    assert faults == []


@pytest.mark.parametrize(
    "params",
    [
        {"subscription": "s-1", "seq": "1", "event": {"type": "text"}},
        {"subscription": "s-1", "event": {"type": "text"}},
        {"subscription": "s-1", "seq": 1, "event": {"type": "text", "text": None}},
        {"subscription": "s-1", "seq": 1, "event": {"type": "tool"}},
        {"subscription": "s-1", "seq": 1, "event": {"type": "text", "colour": "red"}},
    ],
)
def test_a_wrong_line_fails(params):
    assert Traffic("host").received({"jsonrpc": "2.0", "method": "event", "params": params})


def test_a_kind_of_event_from_a_later_release_passes():
    params = {"subscription": "s-1", "seq": 1, "event": {"type": "new", "colour": "red"}}
    line = {"jsonrpc": "2.0", "method": "event", "params": params}
    assert Traffic("host", closed=False).received(line) == []
