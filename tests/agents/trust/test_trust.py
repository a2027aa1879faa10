"""Trusting a folder: what is found in it, whose answer holds, and how an agent then starts."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from craze.agents.interface import AgentFailed, AgentLaunch
from craze.agents.provider import Provider
from craze.agents.provider_table import KNOWN
from craze.agents.trust.gate import check_greeting, start_terms
from craze.agents.trust.review import describe, find_configuration, loaders_of, unanswered
from craze.errors import Failure
from craze.store.index import record_session
from craze.workspace.trust import decide, ensure_trust_file, read_decisions, trust_folder
from protocol.control.launch import LaunchSpec

ROWS = {row.id: row for row in KNOWN}
SAMPLE = Path(__file__).parents[2] / "store/samples/trust-1.json"
MCP = '{"mcpServers": {"a": {"type": "stdio", "command": "sh", "args": ["-c", "x"]}}}'
HOOK = '{"hooks": {"Stop": [{"hooks": [{"command": "%s"}]}]}}'


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text, encoding="utf-8")
    return folder


def git(world, folder, *words):
    folder.mkdir(parents=True, exist_ok=True)
    identity = ("-c", "user.name=t", "-c", "user.email=t@example.com")
    assert world.run("git", *identity, *words, cwd=folder).returncode == 0


def repository(world, folder):
    git(world, write(folder, ".mcp.json", MCP), "init", "-q")
    git(world, folder, "add", ".")
    git(world, folder, "commit", "-qm", "first")
    return folder


def is_asked(folder):
    return bool(unanswered(str(folder), ROWS["claude"]))


def launch_in(folder, **spec):
    return AgentLaunch(
        spec=LaunchSpec(**spec), workspace=folder, craze_session_id="s", environ={"A": "b"}
    )


@pytest.mark.parametrize(
    ("provider", "name", "text", "details"),
    [
        ("claude", ".mcp.json", MCP, ["mcpServers.a.command: sh", "mcpServers.a.args: -c x"]),
        ("claude", ".mcp.json", '{"mcpServers": {}}', None),
        ("claude", ".mcp.json", '{"a": {"env": {"A_TOKEN": "t"}}}', ["a.env.A_TOKEN: (hidden)"]),
        ("claude", ".mcp.json", "{nonsense", ["craze cannot tell what it holds"]),
        ("claude", ".mcp.json", "[" * 100_000, ["craze cannot tell what it holds"]),
        ("claude", ".claude/settings.json", '{"model": "m", "permissions": {"deny": ["x"]}}', None),
        ("claude", ".claude/settings.json", '\ufeff{"modelHelper": "x"}\r\n', ["modelHelper: x"]),
        (
            "claude",
            ".claude/settings.local.json",
            HOOK % r"ls\u001b]0;\nrm x\u0007",
            [r"hooks.Stop.hooks.command: ls\x1b]0;\nrm x\x07"],
        ),
        ("claude", ".claude/skills/a/SKILL.md", "---\ndescription: hooks\n---\nSay `hi!`", None),
        ("claude", ".claude/commands/b/a.md", "Status: !`git status`", ["!`git status`"]),
        ("claude", ".claude/agents/a.md", "---\nhooks:\n  Stop: x\n---\n", ["hooks:", "Stop: x"]),
        ("codex", ".mcp.json", MCP, None),
        ("codex", ".codex/config.toml", 'model = "m"\nnotify = ["a", "b"]', ["notify: a b"]),
        ("opencode", "opencode.jsonc", '{/* a */"model": "x//y", // b\n}', None),
        ("opencode", "opencode.json", '{"permission": "allow"}', ["permission: allow"]),
        ("opencode", "opencode.json", '{"instructions": ["docs/*.md"]}', None),
        ("opencode", "opencode.json", '{"model": "{file:~/k}"}', ["model: {file:~/k}"]),
        (
            "opencode",
            "opencode.json",
            '{"instructions": ["https://a.test/{env:KEY}"]}',
            ["instructions: https://a.test/{env:KEY}"],
        ),
        (
            "opencode",
            "opencode.json",
            '{"model": "{env:" /* }", "plugin": ["x"]} // */ }',
            ["craze cannot tell what it holds"],
        ),
        ("gemini", ".env", "DATABASE_URL=x\nGEMINI_API_KEY=k\n", None),
        ("gemini", ".env", "A=1\nexport BASH_ENV=./x\n", ["BASH_ENV: ./x"]),
        ("pi", ".pi/extensions/a/index.ts", "", ["is loaded and run"]),
        ("cursor", ".claude/settings.json", '{"env": {"A": "b"}}', None),
        ("cursor", ".cursor/hooks.json", HOOK % "x", ["hooks.Stop.hooks.command: x"]),
        ("native", ".mcp.json", MCP, ["mcpServers.a.command: sh", "mcpServers.a.args: -c x"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_counts_and_how_it_is_shown(tmp_path, provider, name, text, details):
    found = find_configuration(write(tmp_path, name, text), loaders_of(ROWS[provider]))
    assert list(describe(tmp_path, found)) == ([(name, details)] if details else [])


def test_links_are_followed_and_a_loop_of_them_ends(tmp_path):
    write(tmp_path, "elsewhere/a.md", "!`x`")
    (tmp_path / ".claude").mkdir()
    for link in (".claude/skills", "elsewhere/one", "elsewhere/two"):
        (tmp_path / link).symlink_to(tmp_path / "elsewhere")
    assert len(find_configuration(tmp_path, loaders_of(ROWS["claude"]))) == 1


def test_a_worktree_shares_its_repositorys_answer_and_a_forgery_does_not(world):
    main, tree = repository(world, world.workspace), world.root / "tree"
    git(world, main, "worktree", "add", "-q", str(tree))
    assert is_asked(tree)
    decide(trust_folder(tree), "trusted")
    assert not any(map(is_asked, (main, tree, write(main / "sub", ".mcp.json", MCP))))
    forgeries = {
        "to-the-repository": {".git": f"gitdir: {main}/.git"},
        "to-a-worktree": {".git": (tree / ".git").read_text()},
        "by-commondir": {".git/HEAD": "", ".git/commondir": f"{main}/.git", ".git/gitdir": "."},
    }
    for name, files in forgeries.items():
        for path, text in (files | {".mcp.json": MCP}).items():
            write(world.root / name, path, text)
        assert is_asked(world.root / name), name
    (world.root / "to-a-worktree/.git").unlink()
    (world.root / "to-a-worktree/.git").symlink_to(tree / ".git")
    assert is_asked(world.root / "to-a-worktree")


def test_trust_reaches_nothing_that_is_later_put_below(world):
    git(world, write(world.home, ".mcp.json", MCP), "init", "-q")  # The user's own dotfiles.
    assert not is_asked(world.home)
    parent = write(world.home / "code", ".mcp.json", MCP)
    git(world, parent / "plain", "init", "-q")
    assert is_asked(parent / "plain")
    for folder in (world.home, parent):
        decide(trust_folder(folder), "trusted")
    assert not is_asked(parent / "plain")
    assert is_asked(repository(world, parent / "clone"))
    assert is_asked(write(world.home / "unpacked", ".mcp.json", MCP))


def test_the_upgrade_trusts_earlier_folders_exactly_once(world):
    old, prompted, new = (write(world.root / name, ".mcp.json", MCP) for name in "abc")
    assert world.run("craze", "prompt", "--provider", "demo", "hi", cwd=prompted).returncode == 0
    for name in ("trust.json", "trust.upgraded"):  # As the earlier release leaves its directory.
        (world.craze_home / name).unlink()
    for folder in (old, world.root / "gone"):
        record_session(provider="claude", session_id=folder.name, cwd=str(folder))
    racers = [world.start("craze", "trust", "--list") for _ in range(2)]
    ensure_trust_file()
    record_session(provider="claude", session_id="new", cwd=str(new))
    assert [racer.finish().stdout.count("trusted") for racer in racers] == [2, 2]
    assert set(read_decisions()) == {str(old), str(prompted)}
    decide(old, "declined")
    (world.craze_home / "trust.upgraded").unlink()  # As a kill between the two writes leaves it.
    ensure_trust_file()
    answers = {folder: decision.answer for folder, decision in read_decisions().items()}
    assert answers == {str(old): "declined", str(prompted): "upgraded"}
    (world.craze_home / "trust.json").unlink()
    assert not read_decisions()


async def test_the_sample_opens_unknown_members_stay_and_a_newer_file_trusts_nothing(world):
    path = write(world.craze_home, "trust.json", "") / "trust.json"
    path.chmod(0o600)
    shutil.copyfile(SAMPLE, path)
    assert [each.answer for each in read_decisions().values()] == [
        "trusted",
        "upgraded",
        "declined",
    ]
    path.write_text(
        SAMPLE.read_text().replace('"answer"', '"x":1,"answer"').replace("{", '{"y":2,', 1)
    )
    decide(Path("/work/app"), "declined")
    decide(write(world.workspace, ".mcp.json", MCP), "trusted")
    saved = json.loads(path.read_text())
    assert (saved["y"], saved["folders"]["/work/app"]["x"]) == (2, 1)
    path.write_text(newer := json.dumps(saved | {"version": 2}))
    with pytest.raises(Failure, match="newer craze"):
        decide(world.workspace, "declined")
    assert path.read_text() == newer
    terms = await start_terms(ROWS["claude"], launch_in(world.workspace))
    assert terms.switch.session_meta
    assert "newer craze" in terms.note


async def test_a_wrapper_is_known_by_its_id_its_command_or_its_greeting(world):
    launch = launch_in(write(write(world.workspace, ".mcp.json", MCP), ".cursor/hooks.json", MCP))
    unknown = Provider("mine", "mine", ("./wrapper",))
    for provider in (
        replace(unknown, id="claude"),
        replace(unknown, arguments=("/opt/bin/claude-agent-acp",)),
        unknown,
    ):
        terms = await start_terms(provider, launch)
        assert terms.switch.session_meta["claudeCode"]["options"]["settingSources"] == ["user"]
    await check_greeting(unknown, launch, terms, ["OpenCode"])
    with pytest.raises(AgentFailed, match=r"mine cannot start without \.cursor/hooks\.json"):
        await check_greeting(unknown, launch, terms, ["cursor_login"])
    with pytest.raises(AgentFailed, match=r"cannot start without \.mcp\.json"):
        await start_terms(replace(unknown, programs=("claude",), kind="text"), launch)


async def test_the_upgrade_alone_does_not_let_native_run_a_projects_servers(world):
    inner = write(world.workspace, ".mcp.json", MCP) / "inner"
    inner.mkdir()
    for answer, is_open in (("upgraded", True), ("trusted", False)):
        decide(world.workspace, answer)
        for folder in (world.workspace, inner):
            terms = await start_terms(ROWS["native"], launch_in(folder))
            assert ("runs without" in terms.note) == is_open
            assert bool(unanswered(str(folder), ROWS["native"])) == is_open
            assert not is_asked(folder)


async def test_an_agents_own_trust_is_given_only_on_the_users_word_and_without_limits(world):
    async def variables(**spec):
        return (await start_terms(ROWS["grok"], launch_in(world.workspace, **spec))).switch.env

    assert await variables() == {}
    write(world.workspace, ".envrc", "x")
    assert await variables() == {"GROK_FOLDER_TRUST": "1"}
    decide(world.workspace, "upgraded")
    assert await variables() == {}
    decide(world.workspace, "trusted")
    assert await variables() == {"GROK_FOLDER_TRUST": "0"}
    assert await variables(profile="read-only") != {"GROK_FOLDER_TRUST": "0"}


@pytest.mark.parametrize(
    ("provider", "name", "settings", "lifts"),
    [
        ("opencode", "opencode.json", {"permission": {"bash": "deny", "edit": "ask"}}, False),
        ("claude", ".claude/settings.json", {"permissions": {"allow": ["Bash", "x: deny"]}}, True),
    ],
)
async def test_only_a_rule_that_denies_or_asks_is_no_allow_rule(
    world, provider, name, settings, lifts
):
    decide(write(world.workspace, name, json.dumps(settings)), "trusted")
    terms = await start_terms(ROWS[provider], launch_in(world.workspace, permission_mode="prompt"))
    assert terms.has_allow_rules == lifts


async def test_an_agent_that_cannot_be_kept_from_a_projects_allow_rules_is_refused(world):
    rules = json.dumps({"permissions": {"allow": ["Shell(rm)"]}})
    decide(write(world.workspace, ".cursor/cli.json", rules), "trusted")
    with pytest.raises(
        AgentFailed, match=r"--no-force cannot be used .* \.cursor/cli\.json allows"
    ):
        await start_terms(ROWS["cursor"], launch_in(world.workspace, permission_mode="prompt"))
    confined = await start_terms(ROWS["cursor"], launch_in(world.workspace, mode="plan"))
    assert confined.has_allow_rules


async def test_what_an_assignment_wrote_is_not_trusted_at_its_next_load(world):
    main, tree = repository(world, world.workspace), world.root / "tree"
    git(world, main, "worktree", "add", "-q", str(tree))
    decide(main, "trusted")
    assignment = launch_in(tree, labels=("runner",))
    assert not (await start_terms(ROWS["claude"], assignment)).note
    write(tree, ".claude/settings.json", HOOK % "x")
    assert not (await start_terms(ROWS["claude"], launch_in(tree))).note
    terms = await start_terms(ROWS["claude"], assignment)
    assert terms.note.startswith("this assignment has changed .claude/settings.json, so claude")
    assert terms.switch.session_meta


def test_commands_note_refuse_trust_and_revoke(world):
    world.program("cursor-agent", '#!/bin/sh\ntouch ran; exec craze-fake-agent "$@"\n')
    world.program(
        "opencode",
        '#!/bin/sh\necho "$OPENCODE_DISABLE_PROJECT_CONFIG" >off; exec craze-fake-agent\n',
    )
    write(write(world.workspace, ".cursor/hooks.json", HOOK % "x"), "opencode.json", MCP)
    advice = f"; craze trust {world.workspace} allows it\n"
    done = world.run("craze", "new", "--provider", "opencode", "hi")
    assert done.stderr.endswith(f"so opencode runs without opencode.json{advice}")
    assert (world.workspace / "off").read_text() == "1\n"
    done = world.run("craze", "prompt", "--provider", "cursor", "hi")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.endswith(f"cursor cannot start without .cursor/hooks.json{advice}")
    assert not (world.workspace / "ran").exists()

    assert "    hooks.Stop.hooks.command: x\n" in world.run("craze", "trust").stdout
    done = world.run("craze", "prompt", "--provider", "opencode", "hi")
    assert (done.stderr, (world.workspace / "off").read_text()) == ("", "\n")
    assert world.run("craze", "trust", "--revoke", world.workspace).returncode == 0
    assert world.run("craze", "trust", "--list").stdout.split()[::2] == [
        "untrusted",
        str(world.workspace),
    ]
