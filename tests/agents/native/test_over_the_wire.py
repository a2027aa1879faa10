"""The loop and the real wire together, in this process, against a strict model service."""

import pytest

from craze.agents.interface import TurnEnded
from protocol.control.events import NoticeEvent, TextEvent
from tests.support.model_server import APIS, Call, ModelServer, Reply, overflow


@pytest.fixture
def serve(native_home, monkeypatch):
    def configured(api, **options):
        for name, value in server.configure(native_home.native_dir.parent, api, **options).items():
            monkeypatch.setenv(name, value)
        return server

    with ModelServer() as server:
        yield configured


@pytest.mark.parametrize("then", ["silence", "pings"])
async def test_a_stalled_stream_times_out_and_its_retry_can_be_cancelled(native_home, serve, then):
    serve("chat", idle_timeout=1).otherwise = Reply("Hel", then=then)
    async with native_home.open(scripted=False) as session:
        await session.begin("hi")
        assert "retry 1 of 3" in (await session.next(NoticeEvent)).notice.text
        assert await session.cancel() == TurnEnded("cancelled")


@pytest.mark.parametrize("api", APIS)
async def test_the_service_accepts_the_history_after_every_kind_of_break(native_home, serve, api):
    count = Call("bash", {"command": "echo x >> count"})
    server = serve(api)
    server.script(
        Reply(calls=[count], thinking="Signed.", stop="end_turn"),
        Reply("Cut", [Call("bash", '{"command": "echo x >> cou')], stop="max_tokens"),
        Reply("Half", thinking="Never signed.", then="silence"),
        overflow(),
        Reply("The goal is to count. " * 30),
        Reply("Short now.", thinking="Of the first model."),
        Reply("Switched."),
    )
    async with native_home.open(scripted=False) as session:
        assert await session.turn("one") == TurnEnded("max_tokens")
        await session.begin("two")
        await session.next(TextEvent, lambda event: event.text == "Half")
        await session.cancel()
        assert await session.turn("three") == TurnEnded("end_turn")
        await session.set("model", "mock/other")
        await session.set("mode", "plan")
        assert await session.turn("four") == TurnEnded("end_turn")
    assert (native_home.workspace / "count").read_text() == "x\n"
    assert server.requests[-1].texts("thinking") == []
    assert server.requests[-1].texts("assistant") == ["Cut", "Half", "Short now."]
