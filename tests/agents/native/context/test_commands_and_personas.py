import json

import pytest

from craze.agents.native.context.commands import find_entries, skills_listing
from craze.agents.native.context.personas import find_personas, persona_of
from craze.agents.slash.frontmatter import parse_document
from craze.store.config import ClaudeCompat
from protocol.control.events import CommandEvent, NoticeEvent, UserEvent


@pytest.fixture
def sources(native_home):
    claude = native_home.home / ".claude"
    installed = {
        f"{name}@shop": [{"installPath": str(native_home.home / "kit")}] for name in ("kit", "user")
    }
    native_home.write(claude / "plugins/installed_plugins.json", json.dumps({"plugins": installed}))
    native_home.write(
        claude / "settings.json", json.dumps({"enabledPlugins": dict.fromkeys(installed, True)})
    )
    for path in (
        "app/.claude/commands/ship.md",
        ".claude/commands/ship.md",
        ".agents/skills/lint/SKILL.md",
        ".claude/agents/plan.md",
        claude / "commands/ship.md",
        claude / "skills/group/deep/SKILL.md",
        claude / "skills/synced/cloud/SKILL.md",
        claude / "agents/explore.md",
        claude / "agents/mine.md",
        native_home.home / "kit/commands/pack.md",
        native_home.home / "kit/agents/packer.md",
    ):
        native_home.write(path, f"From {path}")
    return [native_home.workspace, native_home.workspace / "app"], native_home.home


@pytest.mark.parametrize(
    ("off", "expected"),
    [
        ("agents", "project:ship project:lint user:ship user:deep kit:pack"),
        ("commands", "project:lint user:deep kit:pack"),
        ("skills", "project:ship user:ship kit:pack"),
        ("plugins", "project:ship project:lint user:ship user:deep"),
    ],
)
def test_where_commands_and_skills_come_from(sources, off, expected):
    entries = find_entries(*sources, ClaudeCompat(**{off: False}))
    assert [entry.qualified for entry in entries] == expected.split()
    assert all("app/" in str(e.path) for e in entries if e.qualified == "project:ship")


def test_where_personas_come_from(sources):
    personas = find_personas(*sources, ClaudeCompat())
    is_built_in = {name: not persona.path for name, persona in personas.items()}
    assert is_built_in == {
        "plan": False,
        "general-purpose": True,
        "explore": True,
        "mine": False,
        "kit:packer": False,
    }
    assert len(find_personas(*sources, ClaudeCompat(agents=False))) == 3


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("name: x", "bash edit glob grep read write"),
        ("tools:", ""),
        ("tools: [LS, MultiEdit, WebFetch, Task]", "edit read"),
        ("tools: Read, Bash(make:*)", "read"),
        ("disallowedTools: Bash(rm:*), Write", "edit glob grep read"),
    ],
)
def test_a_personas_tools(fields, expected):
    assert (
        sorted(persona_of(parse_document(f"---\n{fields}\n---\n"), "x").tools) == expected.split()
    )


def test_the_models_list_keeps_to_its_budget(native_home):
    native_home.write(".claude/commands/0.md", "---\ndisable-model-invocation: true\n---\nHidden")
    for number in range(1, 100):
        native_home.write(f".claude/commands/{number}.md", "word " * 200)
    rows = skills_listing(find_entries([native_home.workspace], native_home.home, ClaudeCompat()))
    assert "Hidden" not in rows
    assert 23 * 1024 < len(rows.encode()) <= 24 * 1024
    assert max(len(row.encode()) for row in rows.split("\n")) == 400


async def test_a_command_is_expanded_for_the_model_and_replayed_as_typed(native_home):
    native_home.write(".claude/commands/ship.md", "Ship $1 in ${CLAUDE_SESSION_ID}.")
    async with native_home.open() as first:
        await first.turn("/ship v2", "ok")
        assert f"Ship v2 in {first.id}." in first.model.said[0]
        assert first.all(CommandEvent)[0].command.plugin_command.qualified == "project:ship"
        native_home.write(".claude/commands/late.md", "New.")
        await first.agent.rescan()
        await first.turn("hi", "hello")
        assert {"connect", "compact", "ship", "late"} <= {
            r.name for r in first.section("slash").items
        }
    async with native_home.open(resume=first.id) as second:
        assert second.all(UserEvent)[0].text == "/ship v2"


async def test_a_file_that_is_not_utf_8_is_named_and_still_works(native_home):
    names = ("commands/menu.md", "skills/bake/SKILL.md", "agents/cook.md")
    paths = [native_home.write(f".claude/{name}", "Café".encode("latin-1")) for name in names]
    native_home.write(".claude/commands/sound.md", "Café \ufffd")
    async with native_home.open() as session:
        await session.turn("/menu", "ok")
    assert "Caf\ufffd" in session.model.said[0]
    assert [event.notice.text for event in session.all(NoticeEvent)] == [
        f"{path} is not UTF-8 text, so some characters are lost" for path in paths
    ]
