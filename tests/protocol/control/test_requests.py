"""The checks on a request. Most rows also fail a later check, which shows the order."""

import json

import pytest

from protocol.control import hub
from protocol.control.commands import QueueEdit
from protocol.control.errors import Refusal
from protocol.control.hello import ClientName, Hello
from protocol.control.queries import Attach, ListSessions
from protocol.control.requests import HOST_METHODS, HUB_ONLY_METHODS, read_call, read_envelope
from protocol.lines import LineTooLong

HUB_METHODS = {"hello": Hello}
HELLO = {"protocols": [1], "client": {"kind": "test"}}
SESSION = {"sessionId": "s"}
COMMAND = {"sessionId": "s", "commandId": "1"}


def read(method, params=..., *, served=HOST_METHODS, greeted=True):
    members = {} if params is ... else {"params": params}
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, **members}).encode()
    return read_call(read_envelope(line), served, greeted=greeted)


def refusal(*args, **options):
    with pytest.raises(Refusal) as raised:
        read(*args, **options)
    return raised.value


@pytest.mark.parametrize(
    ("line", "number", "reason", "echoed"),
    [
        (LineTooLong(4), -32600, "line_too_long", None),
        (b'{"id":1,', -32700, "bad_request", None),
        (b'[{"jsonrpc":"2.0","id":1,"method":"hello"}]', -32600, "bad_request", None),
        (b'"hello"', -32600, "bad_request", None),
        (b'{"jsonrpc":"2.0","method":"hello"}', -32600, "bad_request", None),
        (b'{"id":null,"extra":1}', -32600, "bad_request", None),
        (b'{"id":true,"extra":1}', -32600, "bad_request", None),
        (b'{"jsonrpc":"2.0","id":"4","method":"nope","extra":1}', -32600, "bad_request", "4"),
        (b'{"jsonrpc":"1.0","id":4,"method":"nope"}', -32600, "bad_request", 4),
        (b'{"id":0,"method":"nope"}', -32600, "bad_request", 0),
        (b'{"jsonrpc":"2.0","id":4}', -32600, "bad_request", 4),
        (b'{"jsonrpc":"2.0","id":4,"method":["hello"]}', -32600, "bad_request", 4),
    ],
)
def test_a_bad_envelope(line, number, reason, echoed):
    reply = read_envelope(line)
    assert (reply.id, reply.error.code) == (echoed, number)
    assert reply.error.data == {"code": "bad_request", "reason": reason}


@pytest.mark.parametrize(
    ("method", "served", "greeted", "expected"),
    [
        ("nope", HOST_METHODS, False, (-32601, "unsupported", "unknown_method")),
        ("session.create", HOST_METHODS, False, (-32000, "bad_request", "hello_required")),
        ("session.state", HOST_METHODS, False, (-32000, "bad_request", "hello_required")),
        ("session.create", HOST_METHODS, True, (-32000, "unsupported", "hub_only")),
        ("sessions.subscribe", HOST_METHODS, True, (-32000, "unsupported", "roster_unsupported")),
        ("session.state", HUB_METHODS, True, (-32000, "unsupported", "host_only")),
        ("session.state", HOST_METHODS, True, (-32602, "bad_request", "unknown_field")),
    ],
)
def test_the_method_is_checked_before_the_params(method, served, greeted, expected):
    refused = refusal(method, {"sessionId": 1, "extra": 1}, served=served, greeted=greeted)
    assert (refused.number, refused.code, refused.reason) == expected


def test_an_unknown_member_is_named_at_any_depth():
    refused = refusal("session.attach", {"sessionId": 1, "cursor": {"extra": 1}})
    assert refused.reason == "unknown_field"
    assert "cursor.extra" in str(refused)


@pytest.mark.parametrize(
    ("method", "params", "named"),
    [
        ("sessions.list", None, "object"),
        ("sessions.list", [], "object"),
        ("session.state", {}, "sessionId"),
        ("session.state", {"sessionId": None}, "sessionId"),
        ("session.prompt", {**COMMAND, "mode": "later"}, "mode"),
        ("session.prompt", {**COMMAND, "mode": "queue", "text": None}, "text"),
        ("session.attach", {**SESSION, "budget": {"maxItems": 0}}, "budget"),
        ("session.cancel", SESSION, "commandId"),
        *(
            ("session.cancel", {**SESSION, "commandId": bad}, "commandId")
            for bad in (1, "", "0", "01", "-1", "1\n", "١", str(2**64))
        ),
        ("hello", {**HELLO, "protocols": []}, "protocols"),
    ],
)
def test_bad_params(method, params, named):
    refused = refusal(method, params)
    assert (refused.number, refused.code, refused.reason) == (-32602, "bad_request", "bad_request")
    assert named in str(refused)


@pytest.mark.parametrize(
    ("method", "params", "call"),
    [
        ("sessions.list", ..., ListSessions()),
        ("session.attach", {**SESSION, "cursor": None, "budget": None}, Attach(session_id="s")),
        (
            "session.queue.edit",
            {**COMMAND, "rowId": "q", "text": "", "expectedVersion": None},
            QueueEdit("q", "", session_id="s", command_id="1"),
        ),
    ],
)
def test_what_counts_as_absent(method, params, call):
    assert read(method, params) == call


def test_hello_alone_comes_first_and_may_have_unknown_members():
    assert read("hello", {**HELLO, "later": 1}, greeted=False) == Hello((1,), ClientName("test"))


def test_a_host_knows_each_method_of_the_hub_by_name():
    assert set(HUB_ONLY_METHODS) == hub.HUB_METHODS.keys() - HOST_METHODS.keys()
