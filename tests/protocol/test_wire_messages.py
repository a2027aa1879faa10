"""Every message of the public fixtures, through our types and our checks."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import get_args

import pytest

from protocol import jsonrpc
from protocol.codec import from_json
from protocol.control.errors import Refusal
from protocol.control.hub import HUB_METHODS, HubNotification
from protocol.control.notifications import HostNotification
from protocol.control.requests import HOST_METHODS, read_call, read_envelope
from tests.support.wire import Step, differences, scenario, scenario_names


def by_method(*kinds):
    return {kind.METHOD: kind for kind in kinds}


TYPES = {
    "host": {"calls": HOST_METHODS, "notifications": by_method(*get_args(HostNotification))},
    "hub": {"calls": HUB_METHODS, "notifications": by_method(*get_args(HubNotification))},
}
"""What each kind of endpoint speaks."""

REFUSED_BY_THE_CHECKS = ("hello_required", "unknown_method", "unknown_field", "hub_only")


@dataclass(frozen=True)
class Exchange:
    endpoint: str
    greeted: bool
    request: Step
    reply: Step

    @property
    def kind(self):
        return TYPES[self.endpoint]["calls"].get(self.request.body["method"])

    @property
    def fails_a_check(self):
        error = self.reply.body.get("error")
        return self.request.invalid or (error and error["data"]["reason"] in REFUSED_BY_THE_CHECKS)

    def read(self):
        request = read_envelope(json.dumps(self.request.body).encode())
        return read_call(request, TYPES[self.endpoint]["calls"], greeted=self.greeted)


def conversations():
    for name in scenario_names():
        by_connection = defaultdict(list)
        for step in scenario(name):
            if step.connection:
                by_connection[step.connection].append(step)
        yield from by_connection.values()


def sorted_out():
    """The exchanges, and the notifications with their types."""
    exchanges, notifications = [], []
    for steps in conversations():
        endpoint, greeted, asked = "hub" if steps[0].to_hub else "host", False, {}
        for step in steps:
            if step.direction == "c2s":
                asked[step.body["id"]] = step
            elif "method" in step.body:
                kind = TYPES[endpoint]["notifications"].get(step.body["method"])
                notifications += [(step, kind)] if kind or endpoint == "host" else []
            else:
                exchange = Exchange(endpoint, greeted, asked.pop(step.body["id"]), step)
                exchanges += [exchange] if exchange.kind or endpoint == "host" else []
                succeeded = "result" in step.body and exchange.request.body["method"]
                greeted = greeted or succeeded == "hello"
                if succeeded == "session.connect":
                    endpoint, greeted = "host", False
    return exchanges, notifications


EXCHANGES, NOTIFICATIONS = sorted_out()


def received(step):
    return jsonrpc.parse(json.dumps(step.body).encode())


def changes(step, message):
    written = json.loads(jsonrpc.frame(message))
    return [f"{step.place} {line}" for line in differences(step.body, written)]


def with_each(exchanges, check):
    assert exchanges
    return [line for exchange in exchanges for line in check(exchange)]


def test_valid_requests_are_written_back_as_they_came():
    def check(exchange):
        return changes(
            exchange.request, replace(received(exchange.request), params=exchange.read())
        )

    assert with_each([each for each in EXCHANGES if not each.fails_a_check], check) == []


def test_results_are_written_back_as_they_came():
    def check(exchange):
        reply = received(exchange.reply)
        result = from_json(exchange.kind.result_type(), reply.result)
        return changes(exchange.reply, replace(reply, result=result))

    assert with_each([each for each in EXCHANGES if "result" in each.reply.body], check) == []


def test_errors_are_written_back_as_they_came():
    def check(exchange):
        reply = received(exchange.reply)
        read = Refusal.from_error(reply.error)
        # Made afresh from the reason alone, so that our table of codes is checked too.
        ours = Refusal(read.reason, "", cause=read.cause, result=read.result, number=read.number)
        return changes(exchange.reply, replace(reply, error=ours.to_error()))

    assert with_each([each for each in EXCHANGES if "error" in each.reply.body], check) == []


def test_notifications_are_written_back_as_they_came():
    def check(notification):
        step, kind = notification
        message = received(step)
        return changes(step, replace(message, params=from_json(kind, message.params)))

    assert with_each(NOTIFICATIONS, check) == []


def test_invalid_requests_get_the_recorded_error():
    def check(exchange):
        with pytest.raises(Refusal) as refused:
            exchange.read()
        reply = jsonrpc.ErrorResponse(exchange.request.body["id"], refused.value.to_error())
        return changes(exchange.reply, reply)

    assert with_each([each for each in EXCHANGES if each.fails_a_check], check) == []


@pytest.mark.parametrize(
    ("recorded", "ours", "paths"),
    [
        ({"error": {"message": "a"}}, {"error": {"message": "b"}}, []),
        ({"a": 1}, {"a": True}, ["a"]),
        ({"a": None}, {"b": None}, ["a", "b"]),
        ({"a": [{"b": 1}]}, {"a": [{"b": 2}, 3]}, ["a.0.b", "a.1"]),
    ],
)
def test_the_comparison_misses_only_what_is_tolerated(recorded, ours, paths):
    assert [line.partition(":")[0] for line in differences(recorded, ours)] == paths
