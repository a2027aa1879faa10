from base64 import b64encode

import pytest

from craze.agents.interface import AgentFailed
from craze.llm.api.messages import Image, TokenUsage
from protocol.control.errors import Refusal
from protocol.control.events import MetaEvent, NoticeEvent
from protocol.control.queries import Refreshed
from protocol.control.settings import Spend
from tests.agents.native.scripted import picture, reply


async def test_a_switch_is_reported_before_it_is_answered(session):
    assert await session.set("effort", "HIGH") == "high"
    assert [e.cause for e in session.all(MetaEvent) if e.state.config] == ["", "c-1/1"]
    await session.set("model", "small")
    assert session.section("config").options == ()
    await session.set("model", "big")
    await session.turn("hi", "hello")
    assert session.model.requests[0].effort == "high"
    assert {row.id: row.recent for row in session.section("catalog").models} == {
        "big": 1,
        "small": 2,
    }


@pytest.mark.parametrize("kind", ["model", "mode", "effort"])
async def test_a_refused_switch_changes_nothing(session, kind):
    with pytest.raises(Refusal, match="nonsense"):
        await session.set(kind, "nonsense")
    await session.turn("hi", "hello")
    assert (session.model.models, session.model.requests[0].effort) == (["big"], "low")
    assert not any(event.cause for event in session.all(MetaEvent))


async def test_start_flags_are_not_remembered(native_home):
    async with native_home.open(model="small", effort="high") as session:
        assert "no effort high" in session.all(NoticeEvent)[0].notice.text
    async with native_home.open(effort="High") as session:
        assert (session.section("model"), session.section("config").effort.current) == (
            "big",
            "high",
        )
    with pytest.raises(AgentFailed, match="nonsense"):
        async with native_home.open(model="nonsense"):
            pass


async def test_refresh_reads_the_model_files_again(native_home, session):
    assert await session.agent.refresh_models(str(native_home.native_dir)) == Refreshed(
        "current", 0, True
    )
    native_home.add_to_models('[models.new]\nprovider = "test"\nwire_model = "new-1"')
    assert await session.agent.refresh_models("/elsewhere") == Refreshed("applied", 1, False)
    assert "new" in [row.id for row in session.section("catalog").models]
    native_home.add_to_models("not toml")
    assert await session.agent.refresh_models(None) == Refreshed("failed", 1)
    assert (await session.turn("hi", "hello")).stop_reason == "end_turn"


async def test_usage_is_priced_by_model_for_the_turn_and_the_session(session):
    await session.turn("one", reply("1", usage=TokenUsage(input=1000, output=100, cache_read=2000)))
    usage = session.section("usage")
    assert (usage.context_tokens, usage.context_window) == (3100, 100_000)
    assert usage.turn == Spend(1000, 100, 0, 2000, 0, 4_000_000_000)  # $0.002 + $0.001 + $0.001
    await session.set("model", "small")
    await session.turn("two", "2")
    assert session.section("usage").turn == Spend(100, 10, unpriced=True)
    assert session.section("usage").session == Spend(1100, 110, 0, 2000, 0, 4_000_000_000, True)


async def test_only_attachments_are_sent_as_images(native_home, session):
    paths = [
        native_home.write(p, picture())
        for p in (native_home.home / ".craze/attachments/a.gif", "b.gif")
    ]
    paths[0].parent.chmod(0o700)
    await session.turn("look", "ok", images=tuple(map(str, paths)))
    (message,) = session.model.requests[0].messages
    assert message.content[1] == Image("image/gif", b64encode(picture()).decode())
    assert message.text == f"look\n[Image #2: {paths[1]}]"


async def test_a_session_takes_up_a_new_entry_for_its_model_and_keeps_a_removed_one(native_home):
    entry = 'provider = "test"\nwire_model = "new-1"\ncontext_window = 8000\nefforts = ["max"]'
    async with native_home.open(model="test/new-1") as session:
        await session.turn("one", "1")
        assert session.section("usage").context_window == 0
        for toml in (f'[models.new]\n{entry}\ndefault_effort = "max"', ""):
            native_home.add_to_models(toml)
            await session.turn("more", "ok")
            assert session.section("usage").context_window == 8000
            assert (session.section("model"), session.model.requests[-1].effort) == ("new", "max")


async def test_a_resume_keeps_the_alias_where_two_name_one_model(native_home):
    native_home.add_to_models('[models.brief]\nprovider = "test"\nwire_model = "big-1"')
    async with native_home.open() as first:
        await first.turn("one", "1")
        await first.set("model", "brief")
    async with native_home.open(resume=first.id) as second:
        assert second.section("model") == "brief"
