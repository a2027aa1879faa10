import subprocess

import pytest

from craze.agents.native.context.instructions import InstructionReader
from craze.agents.native.parent_dirs import project_dirs
from craze.store.config import ClaudeCompat
from protocol.control.events import NoticeEvent


def read(native_home, inside=".", **compat):
    reader = InstructionReader(native_home.home, ClaudeCompat(**compat), str)
    return [
        each.text for each in reader.read(project_dirs(native_home.workspace / inside))
    ], reader.problems


def test_files_load_from_the_weakest_to_the_strongest(native_home):
    order = [
        native_home.home / ".claude/CLAUDE.md",
        native_home.home / ".claude/rules/style.md",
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
        native_home.write(path, f"\ufeff{path}\r\n")
    inner = native_home.write("app/.git/HEAD", "")
    assert read(native_home, "app")[0] == [*map(str, order[:2]), order[-1]]
    inner.unlink()
    native_home.write(".git/HEAD", "")
    assert read(native_home, "app") == (list(map(str, order)), [])
    assert len(read(native_home, "app", rules=False)[0]) == 7
    assert read(native_home, "app", instructions=False)[0] == []


def test_an_empty_git_folder_above_is_no_repository(native_home):
    (native_home.workspace / ".git").mkdir()
    app = native_home.workspace / "app"
    assert project_dirs(app) == [app]
    native_home.write(".git/HEAD", "")
    assert project_dirs(app) == [native_home.workspace, app]


def test_rules_lose_their_frontmatter_and_those_for_some_paths_are_skipped(native_home):
    native_home.write(".claude/rules/all.md", "---\ndescription: x\n---\nAlways.")
    native_home.write(".claude/rules/some.md", "---\npaths:\n  - src/**\n---\nSometimes.")
    assert read(native_home)[0] == ["Always."]


def test_a_file_loads_once_under_any_name(native_home):
    (native_home.workspace / "CLAUDE.md").symlink_to(
        native_home.write("AGENTS.md", "Once.\n@AGENTS.md")
    )
    assert read(native_home)[0] == ["Once.\n@AGENTS.md"]


def test_imports(native_home):
    native_home.write("AGENTS.md", "@docs/1.md\n```\n@plain.md\n```\nsee @plain.md\n@missing.md")
    native_home.write("plain.md", "imported")
    for number in range(1, 8):
        native_home.write(f"docs/{number}.md", f"{number}\n@{number + 1}.md\n")
    (text,), problems = read(native_home)
    assert text == "1\n2\n3\n4\n5\n@6.md\n```\n@plain.md\n```\nsee @plain.md\nimported\n@missing.md"
    assert "missing.md is not read" in problems[0]


@pytest.mark.parametrize(
    "line", ["@{home}/private", "@~/private", "@link", "@../{name}/../private"]
)
def test_a_project_reads_nothing_outside_itself(native_home, line):
    native_home.write(".git/HEAD", "")
    private = native_home.write(native_home.home / "private", "PRIVATE")
    (native_home.workspace / "link").symlink_to(private)
    (native_home.workspace / "CLAUDE.md").symlink_to(private)
    native_home.write(
        "AGENTS.md", line := line.format(home=native_home.home, name=native_home.workspace.name)
    )
    texts, problems = read(native_home)
    assert (texts, len(problems)) == ([line], 2)


def test_the_users_files_may_import_from_their_own_folder_only(native_home):
    native_home.write(native_home.home / ".claude/CLAUDE.md", "@~/.claude/more.md\n@~/private")
    native_home.write(native_home.home / ".claude/more.md", "More.")
    native_home.write(native_home.home / "private", "PRIVATE")
    assert read(native_home)[0] == ["More.\n@~/private"]


def test_budgets_cut_the_weakest_first_and_bad_text_is_left_out(native_home):
    for name in "abcd":
        native_home.write(f".claude/rules/{name}.md", name * 40_000)
    native_home.write("AGENTS.md", b"caf\xe9")
    texts, problems = read(native_home)
    assert [(text[0], len(text.encode())) for text in texts] == [(name, 32768) for name in "bcd"]
    assert "not UTF-8" in problems[0]


async def test_a_file_that_cannot_be_read_is_shown_as_a_notice(native_home):
    (native_home.workspace / "AGENTS.md").write_bytes("Café".encode("cp1252"))
    async with native_home.open() as session:
        await session.turn("hi", "hello")
    [event] = session.all(NoticeEvent)
    assert event.notice.text.endswith("AGENTS.md is not read: it is not UTF-8 text")


async def test_the_system_prompt_has_its_parts_in_order(native_home):
    native_home.write("AGENTS.md", "Use tabs. $HOME stays.")
    native_home.write(".claude/skills/ship/SKILL.md", "---\ndescription: How to ship\n---\nShip.")
    git = (
        "git init -qb trunk && git -c user.name=t -c user.email=t@t commit -qm First --allow-empty"
    )
    subprocess.run(git, shell=True, cwd=native_home.workspace, check=True)  # noqa: ASYNC221
    async with native_home.open() as session:
        await session.turn("hi", "hello")
    parts = [
        "coding agent",
        str(native_home.workspace),
        "$HOME stays",
        "How to ship",
        "Date:",
        "trunk",
    ]
    places = [session.model.requests[0].system.index(p) for p in (*parts, "?? AGENTS.md", "First")]
    assert places == sorted(places)


def test_only_a_file_outside_code_is_imported_from_within_a_line(native_home):
    line = "Ask @alice or me@a.md, not `x @a.md`; read (@b.md)."
    for name, text in (("AGENTS.md", line), ("a.md", "A"), ("b.md", "B")):
        native_home.write(name, text)
    assert read(native_home) == ([f"{line}\nB"], [])


def test_the_users_links_are_followed_and_rules_may_be_nested(native_home):
    dotfiles, claude = native_home.home / "dotfiles", native_home.home / ".claude"
    native_home.write(dotfiles / "more.md", "More.")
    native_home.write(dotfiles / "rules/py/style.md", "Style.")
    claude.mkdir()
    (claude / "CLAUDE.md").symlink_to(native_home.write(dotfiles / "mine.md", "@more.md"))
    (claude / "rules").symlink_to(dotfiles / "rules")
    assert read(native_home) == (["More.", "Style."], [])
    assert read(native_home, native_home.home) == (["More.", "Style."], [])


async def test_a_subfolders_instructions_come_with_the_first_file_used_there(native_home, session):
    for name in ("api/AGENTS.md", "api/v1/a.py", "api/v1/b.py", "web/AGENTS.md"):
        native_home.write(name, f"Text of {name}")
    first = await session.tool("read", filePath="api/v1/a.py")
    second = await session.tool("read", filePath="api/v1/b.py")
    assert ("Text of api/AGENTS.md" in first.text, "web/" in first.text) == (True, False)
    assert second.text == "1: Text of api/v1/b.py"
