import pytest
import trio

from craze.host.command_dispatcher import Receipts
from protocol.control.errors import Refusal
from tests.support.scripted_agent import Script, taking
from tests.support.scripted_host import scripted_host


def verdict(receipts, key, digest=b"same", now=0):
    try:
        receipt = receipts.find(key, digest, now)
    except Refusal as refusal:
        return refusal.reason
    return receipt.outcome if receipt else "run"


@pytest.mark.parametrize(
    ("key", "digest", "now", "expected"),
    [
        (("c-1", 9), b"same", 0, "run"),
        (("c-2", 5), b"same", 0, "run"),
        (("c-1", 5), b"same", 600, "result"),
        (("c-1", 5), b"other", 0, "bad_request"),
        (("c-1", 5), b"same", 601, "unknown_command"),
        (("c-1", 4), b"same", 601, "unknown_command"),
        (("c-1", 6), b"same", 9999, "in_progress"),
        (("c-1", 6), b"other", 0, "bad_request"),
        (("c-1", 7), b"other", 0, "run"),
    ],
)
def test_a_command_seen_before(key, digest, now, expected):
    receipts = Receipts()
    for command in (5, 6, 7):
        receipts.begin(("c-1", command), b"same")
    receipts.finish(("c-1", 5), "result", 0)
    receipts.finish(("c-1", 7), Refusal("not_accepting", "nothing ran"), 0)
    assert verdict(receipts, key, digest, now) == expected


def test_only_so_many_receipts_are_kept_and_so_many_commands_run():
    receipts = Receipts()
    for command in range(1, 1026):
        receipts.begin(("c-1", command), b"same")
        receipts.finish(("c-1", command), "result", 0)
    assert [verdict(receipts, ("c-1", command)) for command in (1, 2)] == [
        "unknown_command",
        "result",
    ]
    for command in range(1, 65):
        assert verdict(receipts, ("c-2", command)) == "run"
        receipts.begin(("c-2", command), b"same")
    assert verdict(receipts, ("c-2", 65)) == "busy"


def credentials(client):
    return {"clientId": client.welcome["clientId"], "token": client.welcome["token"]}


async def test_a_resumed_client_gets_the_answer_that_it_missed(autojump_clock):
    async with scripted_host() as host:
        first = await host.connect()
        await first.prompt("once", commandId="7")
        second = await host.connect(resume=credentials(first))
        assert (second.welcome["resumed"], credentials(second)) == (True, credentials(first))
        assert await first.read() is None
        assert await second.prompt("once", commandId="7") == {"turn": "turn-1", "text": "once"}
        assert host.script.prompts == ["once"]


async def test_an_error_is_a_receipt_too(autojump_clock):
    async with scripted_host() as host:
        client = await host.connect()
        assert (
            await client.call("session.queue.remove", rowId="q-1", commandId="7") == "unknown_row"
        )
        await client.call("session.queue.add", text="now there is one")
        assert (
            await client.call("session.queue.remove", rowId="q-1", commandId="7") == "unknown_row"
        )


async def test_resuming_with_the_wrong_token(autojump_clock):
    async with scripted_host() as host:
        one, other = await host.connect(), await host.connect()
        assert (
            await host.connect(resume={**credentials(one), "token": other.welcome["token"]})
        ).welcome == "bad_token"
        stranger = await host.connect(resume={**credentials(one), "token": "0" * 32})
        assert (stranger.welcome["clientId"], stranger.welcome["resumed"]) == ("c-3", False)


@pytest.mark.parametrize(("away", "resumed"), [(1199, True), (1201, False)])
async def test_an_id_is_retired_after_twenty_minutes(away, resumed, autojump_clock):
    async with scripted_host() as host:
        client = await host.connect()
        await client.stream.aclose()
        await trio.sleep(away)
        assert (await host.connect(resume=credentials(client))).welcome["resumed"] is resumed


async def test_losing_the_connection_does_not_cancel_a_command(autojump_clock):
    async with scripted_host(Script(on_change=taking(5))) as host:
        first = await host.connect()
        change = {"setting": {"kind": "model", "value": "large"}, "commandId": "1"}
        await first.send("session.set", **change)
        await first.news()
        second = await host.connect(resume=credentials(first))
        assert await second.call("session.set", **change) == "in_progress"
        await trio.sleep(5)
        assert await second.call("session.set", **change) == {"value": "large", "rev": 2}
        assert host.script.calls == [("change", "large")]
