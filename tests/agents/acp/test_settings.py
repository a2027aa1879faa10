"""Models, modes and options: at the start, and changed later."""

import pytest
import trio

from craze.agents.acp.start_settings import ANSWER_SECONDS, match_choice
from protocol.control.errors import Refusal
from protocol.control.events import MetaEvent
from protocol.control.settings import Setting
from tests.agents.acp.canned import canned, chunk, modes, select
from tests.agents.driver import fake, launched, started

HIGH = Setting("config", "high", "effort")


async def test_start_settings_come_before_any_prompt(world):
    wanted = {"model": "Fake Small", "mode": "ask", "effort": "HIGH", "fast": True}
    async with started(world, fake("settings"), **wanted) as run:
        install = run.of(MetaEvent)[0].state
        await run.turn()
    assert run.said == "settings: mode=ask model=fake-small effort=high fast=true"
    assert (install.mode, install.model, install.config.effort.current) == (
        "ask",
        "fake-small",
        "high",
    )
    assert run.diagnostics == []


async def test_settings_that_no_longer_exist_are_only_noted(world):
    async with started(world, fake("echo"), mode="x", effort="y", fast=True) as run:
        assert (run.section("model"), run.section("mode")) == ("fake-large", "agent")
    assert run.diagnostics == ["start_setting_refused", "effort_unmatched", "fast_unmatched"]


async def test_a_model_that_the_agent_lacks_fails_a_new_session_and_not_a_load(world):
    async with launched(world, fake("echo"), model="fake-smal") as run:
        assert (await run.failed()).message.endswith("nearest names are fake-small, fake-large")
    async with started(world, fake("load"), resume="old", model="gone") as run:
        assert run.notices == ["the agent refused the model gone; using fake-large"]


async def test_a_start_setting_that_is_not_answered_fails_the_start(world, mock_clock):
    mock_clock.rate, env = 1, {"CRAZE_FAKE_SET_GATE": world.fifo()}
    async with launched(world, fake("effort"), env=env, effort="high") as run:
        await run.has_read("session/set_config_option")
        mock_clock.jump(ANSWER_SECONDS)
        assert "within 15 s when its effort was set" in (await run.failed()).message


@pytest.mark.parametrize(
    ("wanted", "hit"), [("a", "a"), ("B", "b"), ("second", "A"), ("same", None), ("z", None)]
)
def test_a_step_of_matching_wins_only_with_one_hit(wanted, hit):
    choices = [("a", "First"), ("A", "Second"), ("b", "Same"), ("c", "Same")]
    assert match_choice(wanted, choices) == hit


@pytest.mark.parametrize(
    "script", ["echo", "modelconfig", "modelconfig-refuse", "permodel-nomodel", "grok-echo"]
)
async def test_a_model_is_changed_by_whichever_method_the_agent_has(world, script):
    async with started(world, fake(script)) as run:
        assert await run.agent.change(Setting("model", "fake-small"), "c-1/1") == "fake-small"
        [event] = [event for event in run.of(MetaEvent) if event.cause == "c-1/1"]
        await run.turn("run settings")
    assert event.state.model == "fake-small"
    assert "model=fake-small" in run.said


async def test_options_belong_to_the_model(world):
    async with started(world, fake("permodel"), model="fake-thinker", effort="max") as run:
        assert run.options == {"model": "fake-thinker", "thinking": "true", "reasoning": "max"}
        with pytest.raises(Refusal) as stale:
            await run.agent.change(Setting("config", "high", "effort", "fake-large"), "")
    assert stale.value.code == "stale_model"


@pytest.mark.parametrize("script", ["permodel-noreply", "permodel-pushbefore"])
async def test_odd_replies_still_leave_the_new_value(world, script):
    async with started(world, fake(script)) as run:
        assert await run.agent.change(HIGH, "c") == "high"
    assert run.options["effort"] == "high"


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("permodel-pushafter", {"model": "fake-large", "effort": "high", "fast": "true"}),
        ("permodel-pushmodel-after", {"model": "fake-plain"}),
    ],
)
async def test_a_push_after_the_reply_wins(world, script, options):
    async with started(world, fake(script)) as run:
        assert await run.agent.change(HIGH, "c") == "high"
        await run.until(lambda: run.options == options)
    assert run.section("model") == options["model"]


@pytest.mark.parametrize(
    ("agent", "reason"),
    [
        (fake("permodel-refuse"), "failed"),
        (fake("permodel-empty"), "option_gone"),
        (
            canned(replies={"session/set_config_option": [{"result": {"configOptions": 1}}]}),
            "bad_catalog",
        ),
    ],
    ids=["refused", "gone", "unreadable"],
)
async def test_a_change_that_goes_wrong_says_how(world, agent, reason):
    async with started(world, agent) as run:
        with pytest.raises(Refusal) as refused:
            await run.agent.change(HIGH, "c")
    assert refused.value.reason == reason


async def test_models_that_come_late_reach_the_catalog(world):
    gate = world.fifo()
    async with started(world, fake("modellate"), env={"CRAZE_FAKE_GATE": gate}) as run:
        assert run.ready.catalogs.models == ()
        await trio.to_thread.run_sync(world.release, gate)
        catalog = await run.until(lambda: run.section("catalog"))
    assert (catalog.revision, len(catalog.models), run.section("model")) == (1, 2, "fake-large")


async def test_updates_before_the_sessions_id_are_held(world):
    async with started(world, fake("preinstall")) as run:
        assert (run.section("title"), run.section("model")) == ("Fake title", "fake-large")
        assert [command.name for command in run.section("commands").commands] == ["research"]


async def test_a_mode_that_the_agent_chooses_is_marked_as_its_own(world):
    session, turn = modes("default", "plan"), [chunk("[MODE_UPDATE] plan"), chunk("hi")]
    async with started(world, canned("gemini-cli", session=session, turn=turn)) as run:
        await run.turn()
    assert (run.of(MetaEvent)[-1].mode, run.said) == ("plan", "hi")


async def test_grouped_choices_and_unknown_types_of_option(world):
    grouped = select("model", "a") | {"options": [{"group": "g", "options": [{"value": "a"}]}]}
    levels = select("thought_level", "low", "high", category="thought_level")
    session = {"configOptions": [grouped, {"id": "dial", "type": "slider"}, 7, levels]}
    async with started(world, canned(session=session | modes("low", "high"))) as run:
        assert run.options == {"model": "a", "thought_level": "low"}
    assert ([m.id for m in run.ready.catalogs.models], run.ready.catalogs.modes) == (["a"], ())
