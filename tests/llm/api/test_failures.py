"""Every way a request goes wrong becomes one typed error."""

import socket

import pytest
import trio

from craze.llm.api.errors import ApiErrorBody, model_error
from craze.llm.api.exchange import exchange
from craze.llm.api.messages import ModelError, ModelRequest, TextDelta
from craze.system.http import HttpClient
from tests.llm.api.builders import ONE_FOR_EACH_API, ask, target, user
from tests.support.model_server import KEY, Call, Events, Refuse, Reply, overflow

every_api = pytest.mark.parametrize("driver", ONE_FOR_EACH_API)
HI = ModelRequest(system="", messages=[user("hi")])
NOW = 1_800_000_000


async def failure(server, driver, reply, **changes):
    server.script(reply)
    with pytest.raises(ModelError) as caught:
        await ask(target(server.url, driver, **changes))
    return caught.value


@every_api
@pytest.mark.parametrize("then", ["silence", "pings"])
async def test_one_delta_and_then_nothing_times_out(server, driver, then, mock_clock):
    async def keep_time(_deltas):
        mock_clock.rate = 3000

    server.script(Reply(["one", "two"], then=then))
    with pytest.raises(ModelError, match=r"^Mock sent nothing for 300s$") as caught:
        async with HttpClient() as http:
            await exchange(http, target(server.url, driver), HI, keep_time, str)
    assert (caught.value.kind, caught.value.retryable) == ("timeout", True)


async def test_a_slow_listener_is_no_silence(server, mock_clock):
    async def dawdle(_deltas):
        mock_clock.jump(1000)
        await trio.lowlevel.checkpoint()

    server.script(Reply(["one", "two"], bytewise=True))
    async with HttpClient() as http:
        step = await exchange(http, target(server.url, "openai-compat"), HI, dawdle, str)
    assert step.message.text == "onetwo"


async def test_a_cancel_hangs_up_and_later_steps_share_a_connection(server, mock_clock):
    async def cancel(_deltas):
        scope.cancel()

    server.script(Reply("one", then="pings"), Reply("two"), Reply("three"))
    async with HttpClient() as http:
        with trio.CancelScope() as scope:
            await exchange(http, target(server.url, "anthropic"), HI, cancel, str)
        for _ in range(2):
            await exchange(http, target(server.url, "anthropic"), HI, cancel, str)
    assert scope.cancelled_caught
    assert len(server.connections) == 2


@every_api
@pytest.mark.parametrize(("then", "kind"), [("cut", "network"), ("error", "server")])
async def test_a_reply_that_breaks_off_may_be_retried(server, driver, then, kind):
    server.script(Reply(["one", "two"], [Call("read")], then=then))
    deltas = []
    with pytest.raises(ModelError) as caught:
        await ask(target(server.url, driver), deltas=deltas)
    assert (caught.value.kind, caught.value.retryable, deltas) == (kind, True, [TextDelta("one")])


@every_api
@pytest.mark.parametrize(
    ("reply", "kind", "retryable"),
    [
        (Events([b'data: {"type": "cut in the mid']), "truncated", True),
        (Events([b"data: {not json\n\n", b"more"]), "malformed", False),
        (Events(["[1]"]), "malformed", False),
        (Refuse(200, body=b"<html>", headers={"content-type": "text/html"}), "malformed", False),
        (Refuse(200, "busy"), "server", True),
        (Refuse(307, headers={"location": "/elsewhere"}), "bad_request", False),
        (Reply(calls=[Call("read", id="")]), "malformed", False),
        (Reply(calls=[Call("read", id="a"), Call("read", id="a")]), "malformed", False),
        (Reply(input=0, output=0), "empty", False),
        (overflow(), "overflow", False),
    ],
)
async def test_bad_replies(server, driver, reply, kind, retryable):
    error = await failure(server, driver, reply)
    assert (error.kind, error.retryable) == (kind, retryable)


async def test_an_endless_event_is_a_named_error(server):
    error = await failure(server, "openai-compat", Events([b"data: " + b"x" * 17 * 2**20]))
    assert str(error) == "Mock sent an event of over 16 MiB"


async def test_nobody_listening():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ModelError) as caught:
            await ask(target(f"http://{address}", "openai-compat"))
    assert str(caught.value) == f"the connection to Mock at {address} failed: connection refused"
    assert caught.value.retryable


async def test_no_key_and_no_escape_reaches_an_error(server):
    said = "x" * 490 + f"{KEY}\x1b[2J\nsecond line"
    error = await failure(server, "anthropic", Refuse(400, said))
    assert str(error) == "Mock refused the request (HTTP 400): " + "x" * 490 + "[gone] …"
    error = await failure(server, "openai-compat", Reply(), key="a-wrong-key")
    assert str(error) == "Mock refused the credentials (HTTP 401): log in"


def judged(status, document, headers=None, driver="openai-compat"):
    complaint = ApiErrorBody(document, status, headers)
    return model_error(complaint, target("", driver), now=NOW, redact=str)


@pytest.mark.parametrize(
    ("status", "document", "kind", "retryable"),
    [
        (408, None, "server", True),
        (409, "conflict", "server", True),
        (529, {"error": {"type": "overloaded_error"}}, "server", True),
        (429, {"error": {"message": "slow down"}}, "rate_limit", True),
        (429, {"error": {"code": "insufficient_quota"}}, "quota", False),
        (0, {"error": {"code": 402, "message": "no credit"}}, "quota", False),
        (0, {"type": "error", "error": {"type": "rate_limit_error"}}, "rate_limit", True),
        (0, {"type": "error", "error": {"type": "invalid_request_error"}}, "bad_request", False),
        (403, {"detail": "no"}, "auth", False),
        (404, {"error": "model not found"}, "not_found", False),
        (413, None, "overflow", False),
        (500, {"error": {"type": "exceed_context_size_error"}}, "overflow", False),
        (400, {"object": "error", "message": "maximum context length is 8"}, "overflow", False),
        (400, [{"error": {"message": "exceeds the context window"}}], "overflow", False),
    ],
)
def test_kinds(status, document, kind, retryable):
    error = judged(status, document)
    assert (error.kind, error.retryable) == (kind, retryable)


def test_who_decides_on_a_retry():
    assert judged(400, None, {"x-should-retry": "true"}).retryable
    assert not judged(500, None, {"x-should-retry": "false"}).retryable
    assert not judged(429, None, driver="chatgpt").retryable
    passing = {"error": {"code": "subscription_sharing_usage_unavailable"}}
    assert judged(403, passing, driver="chatgpt").retryable


@pytest.mark.parametrize(
    ("headers", "details", "seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "9"}, {}, 1.5),
        ({"retry-after": "9"}, {}, 9),
        ({"retry-after": "Fri, 15 Jan 2027 08:01:00 GMT"}, {}, 60),
        ({"retry-after": "-5"}, {}, 0),
        ({"x-ratelimit-reset": f"{NOW + 30}000"}, {}, 30),
        ({}, {"resets_in_seconds": 7200}, 7200),
        ({}, {"resets_at": NOW + 90}, 90),
        ({"retry-after": "soon"}, {}, None),
        ({"retry-after": "inf"}, {}, None),
    ],
)
def test_the_reset_time(headers, details, seconds):
    assert judged(429, {"error": details}, headers).resets_in == seconds
