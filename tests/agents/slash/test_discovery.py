"""Finding commands, skills and plugins on disk."""

import json
import os

import pytest

from craze.agents.slash.entries import commands_in, skills_in
from craze.agents.slash.file_scan import FileScan
from craze.agents.slash.frontmatter import parse_document
from craze.agents.slash.plugins import claude_plugins, cursor_plugins
from tests.agents.slash.files import write


@pytest.mark.parametrize(
    ("block", "value"),
    [
        ("key: Do: this", "Do: this"),
        ("key: [a] [b]", "[a] [b]"),
        ('key: "say \\"hi\\""', 'say "hi"'),
        ("key: >-\n  one\n  two\n# remark\nnext: x", "one two"),
        ("key:\n  - Read\n  - 'Grep'", "Read, Grep"),
    ],
)
def test_frontmatter_as_people_write_it(block, value):
    document = parse_document(f"\n---\n{block}\n---\n\nBody\n---\nmore")
    assert (document.fields["key"], document.body) == (value, "Body\n---\nmore")


def test_lists_and_missing_frontmatter():
    assert parse_document("---\nt: [Read, Bash(a, b)]\n---").items("t") == ["Read", "Bash(a, b)"]
    assert parse_document("---\nnever closed").body == "---\nnever closed"


def test_commands_as_saved_by_any_editor_and_nothing_else(tmp_path):
    write(tmp_path / "a.md", "\ufeff---\r\ndescription: First\r\n---\r\nBody")
    write(tmp_path / "b.md", "# Second\n\nBody")
    write(tmp_path / "two words.md", "")
    write(tmp_path / "c.txt", "")
    (tmp_path / "link.md").symlink_to(tmp_path / "a.md")
    os.mkfifo(tmp_path / "pipe.md")
    write(tmp_path / "git/pr/open.md", "Nested")
    (tmp_path / "git/loop").symlink_to(tmp_path)
    (tmp_path / "out.md").symlink_to(__file__)
    scan = FileScan(inside=tmp_path)
    assert {entry.name: entry.description for entry in commands_in(tmp_path, "p", scan)} == {
        "a": "First",
        "b": "Second",
        "git:pr:open": "Nested",
        "link": "First",
        "two-words": "",
    }
    assert scan.problems == [
        f"{tmp_path}/out.md is not read: it lies outside {tmp_path}",
        f"{tmp_path}/pipe.md is not read: not a regular file",
    ]
    assert commands_in(tmp_path / "absent", "p", scan) == []


def test_skills(tmp_path):
    write(tmp_path / "a/SKILL.md", "---\nname: named\nuser-invocable: false\n---")
    write(tmp_path / "group/b/SKILL.md", "---\ndisable-model-invocation: true\n---")
    assert [entry.name for entry in skills_in(tmp_path, "p", FileScan(), named_by_folder=True)] == [
        "a"
    ]
    found = [
        (e.name, e.user_invocable, e.model_invocable)
        for e in skills_in(tmp_path, "p", FileScan(), deep=True)
    ]
    assert found == [("named", False, True), ("b", True, False)]


def test_claude_plugins_must_be_enabled_and_installed_for_this_project(home, tmp_path):
    installs = {name: [{"installPath": f"/{name}"}] for name in ("on@m", "off@m", "idle@m")}
    installs["theirs@m"] = [{"installPath": "/theirs", "projectPath": "/elsewhere"}, 7]
    write(home / ".claude/plugins/installed_plugins.json", json.dumps({"plugins": installs}))
    enabled = dict.fromkeys(("on@m", "off@m", "theirs@m"), True)
    write(home / ".claude/settings.json", json.dumps({"enabledPlugins": enabled}))
    write(tmp_path / ".claude/settings.json", '{"enabledPlugins": {"off@m": false}}')
    write(tmp_path / ".claude/settings.local.json", "{broken")
    assert [(p.id, str(p.root)) for p in claude_plugins(tmp_path, home)] == [("on", "/on@m")]


def test_cursors_cache_gives_the_newest_version(home):
    cache = home / ".cursor/plugins/cache/market/kit"
    write(cache / "zz-old/commands/old.md", "")
    write(cache / "aa-new/commands/new.md", "")
    write(cache / "aa-new/.cursor-plugin/plugin.json", '{"name": "toolkit"}')
    os.utime(cache / "zz-old", (0, 0))
    [plugin] = cursor_plugins(home)
    assert [entry.qualified for entry in plugin.entries()] == ["toolkit:new"]
