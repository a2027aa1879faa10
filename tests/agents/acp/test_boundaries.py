"""Profiles, `--no-force`, `--plan` and `--ask`: kept by the agent's modes, or refused."""

from dataclasses import replace

import pytest

from craze.agents.interface import AskOpened
from protocol.control.asks import Answer
from protocol.control.errors import Refusal
from protocol.control.settings import Setting
from tests.agents.acp.canned import canned, modes, permission, select
from tests.agents.driver import fake, launched, started

ASKING, STANDARD = {"permission_mode": "prompt"}, {"profile": "standard"}
READ_ONLY = {"profile": "read-only"}
CLAUDE, CODEX = "@agentclientprotocol/claude-agent-acp", "@agentclientprotocol/codex-acp"
SESSIONS = {
    CLAUDE: modes("auto", "default", "acceptEdits", "plan"),
    CODEX: modes("agent", "read-only", "workspace-write", "agent-full-access")
    | {"configOptions": [select("collaboration_mode", "default", "plan")]},
    "pi-acp": {},
    "loose": modes("yolo", "default"),
    "reckless": modes("yolo"),
    "plain": {},
}


def agent(name, *turn):
    return canned(name, session=SESSIONS[name], turn=turn)


def modes_set(run):
    options = [params["value"] for params in run.sent("session/set_config_option")]
    return [params["modeId"] for params in run.sent("session/set_mode")] + options


@pytest.mark.parametrize(
    ("name", "spec", "sent", "shown", "offered"),
    [
        (CLAUDE, {}, [], "auto", "auto default acceptEdits plan ask"),
        (CLAUDE, ASKING, ["default"], "default", "default plan ask"),
        (CLAUDE, ASKING | {"mode": "auto"}, ["default"], "default", "default plan ask"),
        (CLAUDE, STANDARD, ["acceptEdits"], "acceptEdits", "default acceptEdits plan ask"),
        (CLAUDE, STANDARD | ASKING, ["default"], "default", "default plan ask"),
        (CLAUDE, READ_ONLY, ["default"], "ask", "plan ask"),
        (CODEX, ASKING | {"mode": "plan"}, ["read-only", "plan"], "plan", "read-only plan ask"),
        (CODEX, {"profile": "full"}, ["agent-full-access"], "agent-full-access", None),
        ("loose", ASKING, ["default"], "default", "default"),
    ],
)
async def test_the_mode_that_keeps_a_boundary(world, name, spec, sent, shown, offered):
    async with started(world, agent(name), **spec) as run:
        assert (modes_set(run), run.section("mode")) == (sent, shown)
    assert offered in (None, " ".join(mode.id for mode in run.ready.catalogs.modes))


@pytest.mark.parametrize(
    ("name", "spec", "message"),
    [
        ("pi-acp", ASKING, "--no-force cannot be used with provider other, which never asks"),
        ("pi-acp", READ_ONLY, "--profile read-only cannot be used"),
        ("pi-acp", {"mode": "ask"}, "which has no ask mode"),
        ("plain", {"mode": "plan"}, "which has no plan mode"),
        ("plain", READ_ONLY, "which has no read-only mode"),
        ("reckless", ASKING, "which offers no mode that asks"),
        ("plain", ASKING, "is not known to ask for permission; if it does, give [agents.other]"),
        ("plain", STANDARD, "is not known to ask"),
    ],
)
async def test_a_boundary_that_cannot_be_kept_fails_the_start(world, name, spec, message):
    async with launched(world, agent(name), **spec) as run:
        assert message in (await run.failed()).message


async def test_an_agent_that_refuses_the_asking_mode_does_not_start(world):
    refusal = {"session/set_mode": [{"error": {"code": -32602, "message": "no"}}]}
    refusing = canned(CLAUDE, session=SESSIONS[CLAUDE], replies=refusal)
    async with launched(world, refusing, **ASKING) as run:
        assert (await run.failed()).message == "acp: the agent did not enter mode default: no"


async def test_an_agent_that_was_never_checked_is_said_to_be_so(world):
    async with started(world, agent("loose"), **ASKING) as run:
        assert "its own settings decide" in run.notices[0]


@pytest.mark.parametrize(("spec", "mode"), [(ASKING, ""), (READ_ONLY, "ask")])
async def test_the_config_can_vouch_that_an_agent_asks(world, spec, mode):
    async with started(world, replace(agent("plain"), asks=True), **spec) as run:
        assert (run.section("mode"), run.notices) == (mode, [])


@pytest.mark.parametrize("spec", [ASKING, READ_ONLY, {"mode": "ask"}])
async def test_a_command_that_approves_everything_keeps_no_boundary(world, spec):
    row = fake("echo")
    async with launched(world, replace(row, arguments=(*row.arguments, "--force")), **spec) as run:
        assert (await run.failed()).message.endswith("provider cursor, whose command has --force")


async def test_a_change_of_mode_cannot_leave_the_boundary(world):
    session = {"configOptions": [select("mode", "default", "auto", category="mode")]}
    async with started(world, canned(CLAUDE, session=session), **ASKING) as run:
        for setting in (Setting("mode", "auto"), Setting("config", "auto", "mode")):
            with pytest.raises(Refusal, match="no such mode"):
                await run.agent.change(setting, "c")
    assert modes_set(run) == []


@pytest.mark.parametrize(
    ("spec", "kind", "refused"),
    [
        (READ_ONLY, "execute", True),
        (READ_ONLY | {"mode": "plan"}, "other", True),
        (READ_ONLY, "read", False),
        ({"mode": "ask"}, "edit", True),
        ({"mode": "plan"}, "edit", True),
        ({"mode": "plan"}, "execute", False),
    ],
)
async def test_what_a_mode_forbids_is_refused_without_asking(world, spec, kind, refused):
    async with started(world, agent(CLAUDE, permission(kind)), **spec) as run:
        await run.begin()
        if not refused:
            (await run.asked()).answer.send(Answer(option_id="yes"))
        await run.ended()
    assert run.reported("answer")["outcome"]["optionId"] == ("no" if refused else "yes")
    assert (bool(run.of(AskOpened)), bool(run.notices)) == (not refused, refused)


async def test_leaving_crazes_own_ask_mode_ends_the_refusals(world):
    async with started(world, agent(CLAUDE, permission("edit")), mode="ask") as run:
        assert await run.agent.change(Setting("mode", "default"), "c") == "default"
        await run.begin()
        assert (await run.asked()).ask.tool == "the tool"


async def test_a_read_only_session_never_accepts_a_plan(world):
    async with started(world, fake("plan"), **READ_ONLY) as run:
        await run.begin()
        (await run.asked()).answer.send(Answer(accept=True))
        await run.ended()
    assert (run.section("mode"), run.reported("plan")) == (
        "ask",
        {"outcome": {"outcome": "rejected"}},
    )


@pytest.mark.parametrize(("spec", "forced"), [({}, True), (ASKING, False), (STANDARD, False)])
async def test_the_force_flag_is_given_only_without_a_boundary(world, spec, forced):
    row = fake("echo")
    async with started(world, replace(row, bypass_arguments=(*row.arguments, "--force")), **spec):
        assert ("--force" in world.processes()[0].cmdline()) == forced


@pytest.mark.parametrize(
    ("spec", "rules"), [({}, None), (ASKING, '{"bash":"ask","*_*":"ask","edit":"ask"}')]
)
async def test_opencode_is_made_to_ask_through_its_environment(world, spec, rules):
    async with started(world, canned("OpenCode"), **spec):
        assert world.processes()[0].environ().get("OPENCODE_PERMISSION") == rules
