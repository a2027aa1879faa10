"""Profiles, `--no-force`, `--plan` and `--ask`: kept by the agent's modes, or by a sandbox."""

import sys
from dataclasses import replace

import pytest

from craze.agents.acp.dialects import grok_hook
from craze.agents.interface import AgentReady, AskOpened, AskWithdrawn
from protocol.control.asks import Answer
from protocol.control.errors import Refusal
from protocol.control.settings import Setting
from tests.agents.acp.canned import canned, modes, permission, select
from tests.agents.driver import fake, launched, needs_sandbox, started
from tests.support.repository import write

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


@pytest.mark.parametrize("spec", [ASKING, READ_ONLY, {"mode": "ask"}, {"mode": "plan"}])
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


@pytest.mark.parametrize(
    ("spec", "forced"),
    [
        ({}, True),
        (ASKING, False),
        (STANDARD, False),
        ({"mode": "ask"}, False),
        ({"mode": "plan"}, False),
    ],
)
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


def is_confined(world):
    return any(process.environ().get("CRAZE_SANDBOXED") for process in world.processes())


CODEX_RULE = {".codex/rules/a.rules": 'prefix_rule(pattern=["rm"])'}
CODEX_BAN = {".codex/rules/a.rules": 'prefix_rule(pattern=["rm"], decision="forbidden")'}


@needs_sandbox
@pytest.mark.parametrize(
    ("name", "spec", "files", "confined", "offered"),
    [
        ("pi-acp", READ_ONLY, {}, True, "plan ask"),
        ("plain", {"mode": "plan"}, {}, True, "agent plan ask"),
        (CODEX, {"mode": "ask"}, CODEX_RULE, True, None),
        (CODEX, {"mode": "ask"}, CODEX_BAN, False, None),
        (CODEX, ASKING, CODEX_RULE, False, None),
        (CLAUDE, READ_ONLY, {}, False, None),
    ],
)
async def test_an_agent_that_might_not_ask_is_confined(world, name, spec, files, confined, offered):
    write(world.home, files)
    async with started(world, agent(name), **spec) as run:
        assert is_confined(world) == confined
        await run.turn()
    assert offered in (None, " ".join(mode.id for mode in run.ready.catalogs.modes))
    assert ("reply with a plan" in str(run.sent("session/prompt"))) == (name == "plain")


@pytest.mark.skipif(sys.platform == "darwin", reason="its sandbox is always there")
@pytest.mark.parametrize(
    ("row", "why"),
    [
        (agent("pi-acp"), "which never asks for permission"),
        (agent("plain"), "which is not known to ask before a change"),
        (agent(CODEX), "which does what ~/.codex/rules/a.rules allows without asking"),
        (canned(greeting={"authMethods": [{"id": "cursor_login"}]}, session=modes("a", "ask")), ""),
    ],
)
async def test_without_a_sandbox_only_an_agent_that_asks_starts(world, monkeypatch, row, why):
    write(world.home, CODEX_RULE)
    monkeypatch.setenv("PATH", str(world.bin))
    async with launched(world, row, mode="ask") as run:
        await run.until(lambda: run.failure or run.of(AgentReady))
    refusal = f"--ask cannot be used with provider other, {why}, and the sandbox cannot be set up"
    assert run.failure.message.startswith(refusal) if why else run.section("mode") == "ask"


@pytest.mark.parametrize(
    ("kind", "given", "option"),
    [
        ("execute", {"command": "git log | head"}, "yes"),
        ("execute", {"command": "git log", "workdir": "nested.git"}, "no"),
        ("execute", {"command": "git log > f"}, "no"),
        ("think", {"prompt": "look", "isolation": "worktree"}, "no"),
        ("edit", {"file_path": "/home/me/.claude/plans/a.md"}, "yes"),
        ("edit", {"file_path": "/home/me/.claude/plans/../CLAUDE.md"}, "no"),
    ],
)
async def test_claude_asks_about_all_and_may_read_and_write_its_plan(world, kind, given, option):
    row = agent(CLAUDE, permission(kind, rawInput=given))
    async with started(world, row, mode="plan", **READ_ONLY) as run:
        await run.turn()
    settings = run.sent("session/new")[0]["_meta"]["claudeCode"]["options"]["settings"]
    assert {"Bash", "Write", "mcp__*"} <= set(settings["permissions"]["ask"])
    assert run.reported("answer")["outcome"]["optionId"] == option


def grok_running(world, command):
    call = {"toolName": "run_terminal_command", "toolUseId": "t", "toolInput": {"command": command}}
    hook = {"id": 1, "method": "_x.ai/hooks/run", "params": call | {"cwd": str(world.workspace)}}
    can = {"_meta": {"x.ai/hooks": {"blockingEvents": ["pre_tool_use"]}}}
    return replace(canned(greeting={"agentCapabilities": can}, turn=[hook]), dialect="grok")


@pytest.mark.parametrize(
    ("spec", "command", "answer", "decision"),
    [
        ({"mode": "ask"}, "touch f", None, "deny"),
        (READ_ONLY, "grep -r x .", None, None),
        (ASKING, "rm f", None, None),  # Grok goes on to ask by itself.
        (ASKING, "touch f", "allow-once", None),
        (ASKING, "git branch -D mine", "reject-once", "deny"),
    ],
)
async def test_groks_hook_keeps_the_limit(world, spec, command, answer, decision):
    async with started(world, grok_running(world, command), **spec) as run:
        await run.begin()
        if answer:
            (await run.asked()).answer.send(Answer(option_id=answer))
        await run.ended()
        assert not is_confined(world)
    assert "x.ai/hooks" in run.sent("session/new")[0]["_meta"]
    assert run.reported("answer").get("decision") == decision


async def test_a_call_is_denied_before_grok_stops_waiting(world, monkeypatch):
    monkeypatch.setattr(grok_hook, "ANSWER_SECONDS", 0)
    async with started(world, grok_running(world, "touch f"), **ASKING) as run:
        await run.begin()
        [withdrawn] = await run.until(lambda: run.of(AskWithdrawn))
        withdrawn.answer.send(None)
        assert await run.ended()
    assert run.reported("answer")["decision"] == "deny"
