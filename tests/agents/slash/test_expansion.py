"""Naming and expanding commands, and the catalog that lists them."""

from pathlib import Path

import pytest

from craze.agents.slash.catalog import slash_section
from craze.agents.slash.entries import SlashEntry, commands_in
from craze.agents.slash.expansion import assign_names, expand
from craze.agents.slash.file_scan import FileScan
from protocol.control.settings import AgentCommand, Mode, Setting
from protocol.text import KIB, size
from tests.agents.slash.files import write


def entry(qualified, **more):
    plugin, name = qualified.split(":")
    return SlashEntry(plugin=plugin, name=name, kind="command", path=Path(), **more)


def offers_of(folder, **bodies):
    for name, body in bodies.items():
        write(folder / f"{name}.md", body)
    return assign_names(commands_in(folder, "p", FileScan(), Path("/root")))


def test_a_contested_name_is_qualified():
    entries = [*map(entry, ["a:x", "b:X", "a:free", "a:free", "a:help", "a:theirs"])]
    entries.append(entry("a:hidden", user_invocable=False))
    displays = [offer.display for offer in assign_names(entries, ["theirs"])]
    assert displays == ["a:x", "b:X", "free", "a:help", "a:theirs"]
    assert assign_names([entry("a:free")], None)[0].display == "a:free"


@pytest.mark.parametrize(
    ("body", "prompt", "filled"),
    [
        ("[$ARGUMENTS] [$2] [$3]", '/go a "b c"', '[a "b c"] [b c] []'),
        ("$1 $100", "/P:GO don't", "don't $100"),
        ("$ARGUMENTS", "/go $1 ${CLAUDE_SESSION_ID}", "$1 ${CLAUDE_SESSION_ID}"),
        ("${CLAUDE_PLUGIN_ROOT} ${CLAUDE_SESSION_ID} ${HOME}", "first\n/go", "/root s ${HOME}"),
        ("Plain", "/go far\nnext line", "Plain\n\nARGUMENTS: far"),
    ],
)
def test_substitution(tmp_path, body, prompt, filled):
    [expansion] = expand(prompt, offers_of(tmp_path, go=body), session_id="s")
    opening = f'<command name="p:go" path="{tmp_path}/go.md">'
    assert expansion.text == f"{opening}\n{filled}\n</command>"


@pytest.mark.parametrize(
    ("prompt", "anywhere", "count"),
    [
        ("now /go", False, 0),
        ("now /go and /go", True, 1),
        ("see a/go and /go/on", True, 0),
        ("<shell_context>\n/go\n</shell_context>\n\nhi", True, 0),
    ],
)
def test_where_a_name_counts(tmp_path, prompt, anywhere, count):
    assert len(expand(prompt, offers_of(tmp_path, go=""), anywhere=anywhere)) == count


def test_the_caps(tmp_path):
    prompt = "\n".join(f"/c{n}" for n in range(10))
    assert len(expand(prompt, offers_of(tmp_path, **{f"c{n}": "" for n in range(10)}))) == 8
    large = offers_of(tmp_path, **{f"c{n}": "x" * 100 * KIB for n in range(3)})
    assert [size(each.text) for each in expand(prompt, large)] == [64 * KIB] * 2


def test_the_catalogs_order_and_who_keeps_a_name():
    rows = slash_section(
        modes=[Mode("default", "Default"), Mode("plan", "Plan")],
        commands=[AgentCommand(name) for name in ("Model", "effort", "two words", "own")],
        plugins=[offer.command for offer in assign_names([entry("p:kit")])],
        skills=[AgentCommand("kit"), AgentCommand("tidy")],
        connect=True,
    ).items
    builtins = "help model connect clear tasks theme rename plan ask agent btw exit effort"
    assert " ".join(row.name for row in rows) == f"{builtins} effort own kit tidy"
    by_name = {row.name: row for row in rows}
    assert by_name["agent"].run.setting == Setting("mode", "default")
    assert by_name["ask"].run.reason == "mode ask is not advertised"
    assert by_name["kit"].qualified == "p:kit"
    assert not {"plan", "connect"} & {row.name for row in slash_section().items}


def test_a_command_named_like_one_of_the_tuis_is_listed_in_full_and_still_expands(tmp_path):
    (tmp_path / "diff.md").write_text("Review it")
    [name] = assign_names(commands_in(tmp_path, "project", FileScan()))
    assert name.display == "project:diff"
    assert [len(expand(typed, [name])) for typed in ("/diff", "/project:diff")] == [1, 1]
