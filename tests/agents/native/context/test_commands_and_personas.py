import json
from pathlib import Path

import pytest

from craze.agents.native.context.commands import find_entries, skills_listing
from craze.agents.native.context.personas import find_personas, persona_named, persona_of
from craze.agents.slash.entries import SlashEntry
from craze.agents.slash.frontmatter import parse_document
from craze.store.config import ClaudeCompat
from protocol.control.events import CommandEvent, NoticeEvent, UserEvent
from tests.agents.native.scripted import call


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
    entries = find_entries(*sources, ClaudeCompat(**{off: False}), [])
    assert [entry.qualified for entry in entries] == expected.split()
    assert all("app/" in str(e.path) for e in entries if e.qualified == "project:ship")


def test_where_personas_come_from(sources):
    personas = find_personas(*sources, ClaudeCompat(), [])
    is_built_in = {name: not persona.path for name, persona in personas.items()}
    assert is_built_in == {
        "plan": False,
        "general-purpose": True,
        "explore": True,
        "mine": False,
        "kit:packer": False,
    }
    assert len(find_personas(*sources, ClaudeCompat(agents=False), [])) == 3


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("name: x", "bash edit glob grep read webfetch write"),
        ("tools:", ""),
        ("tools: [LS, MultiEdit, WebFetch, Task]", "edit read webfetch"),
        ("tools: Read, Bash(make:*)", "read"),
        ("disallowedTools: Bash(rm:*), Write", "edit glob grep read webfetch"),
    ],
)
def test_a_personas_tools(fields, expected):
    assert (
        sorted(persona_of(parse_document(f"---\n{fields}\n---\n"), "x").tools) == expected.split()
    )


def test_the_models_list_keeps_to_its_budget_and_says_what_it_cuts():
    entry = SlashEntry(plugin="user", name="x", kind="skill", path=Path(), description="word " * 80)
    problems = []
    some, many = (
        skills_listing({f"skill-{n}": entry for n in range(count)}, problems)
        for count in (181, 5000)
    )
    assert max(len(some.encode()), len(many.encode())) < 25 * 1024
    assert "- skill-180: word" in some
    assert many.endswith("more. Search to find them.]")
    assert ["of 5000 skills" in problem for problem in problems] == [True]


async def test_200_nested_commands_and_200_skills_can_all_be_reached(native_home):
    home, project = native_home.home, native_home.workspace
    commands, skills = [f"g{n % 7}:c{n}" for n in range(200)], [f"s{n}" for n in range(200)]
    for n in range(200):
        owner, store = (home, home / "dotfiles") if n % 2 else (project, project / "shared")
        command = owner / f".claude/commands/g{n % 7}/c{n}.md"
        skill = owner / (".agents/skills" if n % 3 else ".claude/skills") / f"s{n}"
        if n % 5 == 0:
            for link in (command, skill):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(store / link.name)
            command, skill = store / command.name, store / skill.name
        for path, name in ((command, commands[n]), (skill / "SKILL.md", skills[n])):
            native_home.write(
                path, f"---\ndescription: {'long ' * 60}about-{name}.\n---\nDo {name}."
            )
    native_home.write(".claude/commands/0.md", "---\ndisable-model-invocation: true\n---\nHidden")
    names = commands + skills
    async with native_home.open() as session:
        loaded = await session.use(*(call("skill", name=name) for name in names))
        hidden = await session.tool("skill", name="Hidden")
        found = await session.tool("skill", name="about-s199.")
        await session.turn("/g6:c195", "ok")
    assert [n for n, each in zip(names, loaded, strict=True) if f"Do {n}." not in each.text] == []
    assert all(f"\n- {name}" in session.model.requests[0].system for name in names)
    assert set(names) <= {row.name for row in session.section("slash").items}
    assert hidden.text == "No skill has that name, or any of those words."
    assert "- s199:" in found.text
    assert "Do g6:c195." in session.model.said[-1]
    assert session.all(NoticeEvent) == []


async def test_a_projects_skill_that_becomes_a_link_to_outside_is_not_read(
    native_home, tmp_path_factory
):
    path = native_home.write(".claude/skills/a/SKILL.md", "Fine.")
    async with native_home.open() as session:
        path.unlink()
        path.symlink_to(native_home.write(tmp_path_factory.mktemp("out") / "private", "PRIVATE"))
        assert "it lies outside" in (await session.tool("skill", name="a")).text
        await session.turn("/a", "ok")
    assert session.model.said[-1] == "/a"


def test_a_files_name_has_any_case_and_a_broken_link_is_named(native_home):
    native_home.write(".claude/commands/ship.MD", "Ship.")
    broken = native_home.write(".claude/skills/lint/skill.md", "Lint.").parents[1] / "moved"
    broken.symlink_to("nowhere")
    entries = find_entries([native_home.workspace], native_home.home, ClaudeCompat(), notes := [])
    assert [entry.name for entry in entries] == ["ship", "lint"]
    assert notes == [f"{broken} is not read: it is a link to nothing"]


def test_a_link_to_a_folder_hides_none_of_its_names_and_a_loop_ends(native_home):
    folder = native_home.write(".claude/commands/frontend/ship.md", "Ship.").parent
    (folder.parent / "fe").symlink_to(folder)
    (folder / "up").symlink_to(folder.parent)
    entries = find_entries([native_home.workspace], native_home.home, ClaudeCompat(), [])
    assert [entry.name for entry in entries] == ["fe:ship", "frontend:ship"]


def test_a_persona_in_a_subfolder_answers_to_both_names(native_home):
    native_home.write(".claude/agents/qa/x.md", "---\nname: Reviewer\n---\nReview.")
    personas = find_personas([native_home.workspace], native_home.home, ClaudeCompat(), [])
    assert persona_named(personas, "reviewer") is personas["qa:reviewer"]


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
