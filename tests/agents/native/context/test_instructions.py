import subprocess

import pytest

from craze.agents.native.context.instructions import InstructionReader
from craze.agents.native.context.parent_dirs import chain_of
from craze.store.config import ClaudeCompat
from protocol.control.events import NoticeEvent


def read(rig, inside=".", **compat):
    reader = InstructionReader(rig.home, ClaudeCompat(**compat), str)
    return [each.text for each in reader.read(chain_of(rig.workspace / inside))], reader.problems


def test_files_load_from_the_weakest_to_the_strongest(rig):
    order = [
        rig.home / ".claude/CLAUDE.md",
        rig.home / ".claude/rules/style.md",
        "AGENTS.md",
        "CLAUDE.md",
        "CLAUDE.local.md",
        ".claude/CLAUDE.md",
        ".claude/CLAUDE.local.md",
        ".claude/rules/a.md",
        ".claude/rules/b.md",
        "app/AGENTS.override.md",
    ]
    for path in (*order, "app/AGENTS.md", "other/AGENTS.md"):
        rig.write(path, f"\ufeff{path}\r\n")
    inner = rig.write("app/.git", "gitdir: elsewhere")
    assert read(rig, "app")[0] == [*map(str, order[:2]), order[-1]]
    inner.unlink()
    rig.write(".git", "gitdir: elsewhere")
    assert read(rig, "app") == (list(map(str, order)), [])
    assert len(read(rig, "app", rules=False)[0]) == 7
    assert read(rig, "app", instructions=False)[0] == []


def test_with_no_repository_in_16_levels_the_chain_is_the_workspace(rig):
    rig.write(".git", "")
    deep = rig.workspace.joinpath(*"d" * 17)
    assert (chain_of(deep), len(chain_of(deep.parent))) == ([deep], 17)


def test_rules_lose_their_frontmatter_and_those_for_some_paths_are_skipped(rig):
    rig.write(".claude/rules/all.md", "---\ndescription: x\n---\nAlways.")
    rig.write(".claude/rules/some.md", "---\npaths:\n  - src/**\n---\nSometimes.")
    assert read(rig)[0] == ["Always."]


def test_a_file_loads_once_under_any_name(rig):
    (rig.workspace / "CLAUDE.md").symlink_to(rig.write("AGENTS.md", "Once.\n@AGENTS.md"))
    assert read(rig)[0] == ["Once.\n@AGENTS.md"]


def test_imports(rig):
    rig.write("AGENTS.md", "@docs/1.md\n```\n@plain.md\n```\nsee @plain.md\n@missing.md")
    rig.write("plain.md", "imported")
    for number in range(1, 8):
        rig.write(f"docs/{number}.md", f"{number}\n@{number + 1}.md\n")
    (text,), problems = read(rig)
    assert text == "1\n2\n3\n4\n5\n@6.md\n```\n@plain.md\n```\nsee @plain.md\n@missing.md"
    assert "missing.md is not read" in problems[0]


@pytest.mark.parametrize(
    "line", ["@{home}/private", "@~/private", "@link", "@../{name}/../private"]
)
def test_a_project_reads_nothing_outside_itself(rig, line):
    rig.write(".git", "")
    private = rig.write(rig.home / "private", "PRIVATE")
    (rig.workspace / "link").symlink_to(private)
    (rig.workspace / "CLAUDE.md").symlink_to(private)
    rig.write("AGENTS.md", line := line.format(home=rig.home, name=rig.workspace.name))
    texts, problems = read(rig)
    assert (texts, len(problems)) == ([line], 2)


def test_the_users_files_may_import_from_their_own_folder_only(rig):
    rig.write(rig.home / ".claude/CLAUDE.md", "@~/.claude/more.md\n@~/private")
    rig.write(rig.home / ".claude/more.md", "More.")
    rig.write(rig.home / "private", "PRIVATE")
    assert read(rig)[0] == ["More.\n@~/private"]


def test_budgets_cut_the_weakest_first_and_bad_text_is_left_out(rig):
    for name in "abcd":
        rig.write(f".claude/rules/{name}.md", name * 40_000)
    rig.write("AGENTS.md", b"caf\xe9")
    texts, problems = read(rig)
    assert [(text[0], len(text.encode())) for text in texts] == [(name, 32768) for name in "bcd"]
    assert "not UTF-8" in problems[0]


async def test_a_file_that_cannot_be_read_is_shown_as_a_notice(rig):
    (rig.workspace / "AGENTS.md").write_bytes("Café".encode("cp1252"))
    async with rig.open() as session:
        await session.turn("hi", "hello")
    [event] = session.all(NoticeEvent)
    assert event.notice.text.endswith("AGENTS.md is not read: it is not UTF-8 text")


async def test_the_system_prompt_has_its_parts_in_order(rig):
    rig.write("AGENTS.md", "Use tabs. $HOME stays.")
    rig.write(".claude/skills/ship/SKILL.md", "---\ndescription: How to ship\n---\nShip.")
    git = (
        "git init -qb trunk && git -c user.name=t -c user.email=t@t commit -qm First --allow-empty"
    )
    subprocess.run(git, shell=True, cwd=rig.workspace, check=True)  # noqa: ASYNC221
    async with rig.open() as session:
        await session.turn("hi", "hello")
    parts = ["coding agent", str(rig.workspace), "$HOME stays", "How to ship", "Date:", "trunk"]
    places = [session.model.requests[0].system.index(p) for p in (*parts, "?? AGENTS.md", "First")]
    assert places == sorted(places)
