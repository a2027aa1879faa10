"""The session list as it is drawn, and where it would start a session."""

import pytest

from craze.errors import Failure
from craze.system.terminal_text import cells
from craze.tui.frames import RenderContext
from craze.tui.listing.input_parser import (
    ParsedInput,
    directory_popup,
    parse_input,
    resolve_directory,
)
from craze.tui.state.draft import Draft
from craze.tui.state.list_view import DirectoryChoice, ListItem, ListView
from craze.tui.state.popups import Word
from craze.tui.text.spans import width_of
from craze.tui.widgets.list_layout import list_frame

NOW = 10_000
TITLE = "漢字👩‍💻⚙️e\u0301"


def item(name, state, seconds, **fields):
    facts = {"title": name, "provider": "grok", "model": "m-1", "workspace": "/w/api", **fields}
    return ListItem(session_id=name, state=state, since=NOW - seconds, **facts)


ITEMS = [
    item("older", "idle", 3600, detail="All tests pass."),
    item("newer", "idle", 60, workspace="/w/web", machine="box"),
    item(TITLE * 5, "working", 9, detail=TITLE * 9),
    item("bump deps", "needs you", 240, detail="permission: make"),
    item("gone", "saved", 86400, delegated=True),
]


def rows(view, width=100, height=16):
    frame = list_frame(view, RenderContext(width, height, NOW))
    assert len(frame.lines) == height
    assert max(map(width_of, frame.lines)) <= width
    return frame.text.split("\n")


def outline(view):
    return [row[:12].rstrip(" ─") for row in rows(view)[1:-3] if row]


def test_groups_come_most_urgent_first_and_the_latest_change_leads():
    view = ListView(items=ITEMS[:2] + ITEMS[3:], here="/older", selected="/older")
    assert outline(view) == [
        "needs you 1",
        "  ! bump dep",
        "idle 2",
        "  ○ newer",
        "❯ ○ older",
        "▸ saved · 1",
    ]
    screen = rows(view)
    assert " ".join(screen[0].split()) == "sessions 3 running ! 1 needs you ○ 2 idle"
    assert " ".join(screen[5].split()) == "❯ ○ older All tests pass. grok m-1 api · here 1h"
    view.by_directory = True
    assert outline(view)[:4] == ["/w/api 2", "  ! bump dep", "❯ ○ older", "box:/w/web 1"]


@pytest.mark.parametrize("width", [40, 41, 55, 63, 80, 100, 200])
def test_columns_are_aligned_by_cells_and_cut_by_grapheme(width):
    screen = rows(ListView(items=ITEMS, shows_saved=True), width)
    listed = [row for row in screen if row.endswith(("1h", "1m", "9s", "4m", "1d"))]
    assert len(listed) == len(ITEMS)
    assert len(set(map(cells, listed))) == 1
    assert "\u200d…" not in "".join(listed)
    assert ("m-1" in listed[0]) == (width >= 100)


def test_the_cursor_sticks_to_its_session_and_stays_in_view():
    view = ListView(items=[item(f"s{n}", "idle", n) for n in range(40)])
    view.move(30)
    view.items = [*view.items, item("urgent", "needs you", 0)]
    assert any(row.startswith("❯ ○ s30") for row in rows(view, 40, 10))


def test_the_filter_reaches_saved_sessions_too():
    view = ListView(items=ITEMS, filter=Draft.of("API gon"))
    assert outline(view) == ["▾ saved · 1", "❯ · gone · s"]
    view.filter.insert("zz")
    assert "  nothing matches" in rows(view)


def test_a_token_names_one_directory(home):
    (home / "my app").mkdir()
    known = [
        DirectoryChoice("", "/a/api"),
        DirectoryChoice("", "/b/api"),
        DirectoryChoice("box", "/c/web"),
    ]
    assert resolve_directory("./my app/", known, ["box"], str(home)) == ("", str(home / "my app"))
    assert resolve_directory("web", known, ["box"], "/") == ("box", "/c/web")
    assert resolve_directory("box:~/x", known, ["box"], "/") == ("box", "~/x")
    for name, why in (
        ("api", "several directories"),
        ("x", "no directory"),
        ("/no/such", "no directory"),
    ):
        with pytest.raises(Failure, match=why):
            resolve_directory(name, known, [], "/")
    assert [choice.id for choice in directory_popup(Word(0, 4, "@~/m"), known, "/").choices] == [
        '@"~/my app/" '
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('@"~/my app" fix it', ParsedInput("fix it", "~/my app")),
        ("mail @bob --worktree", ParsedInput("mail @bob --worktree")),
        ("@api @a.py is wrong", ParsedInput("@a.py is wrong", "api")),
        ("--worktree fix it", ParsedInput("fix it", worktree="")),
        ("--base=v1 @api --worktree=x\ngo", ParsedInput("go", "api", "x", "v1")),
        ("--worktree --base main", ParsedInput("", None, "", "main")),
        ("--base", ParsedInput(base="")),
        ("--worktrees --based", ParsedInput("--worktrees --based")),
    ],
)
def test_what_leads_a_prompt(text, expected):
    assert parse_input(text) == expected


def test_an_ask_comes_before_a_summary_and_a_narrow_rule_keeps_the_directory():
    asking = item("a", "needs you", 1, detail="permission: make", summary="half way")
    view = ListView(items=[asking], target=("~/shop", "opencode", "a-long-model-name"))
    assert "permission: make · half way" in rows(view)[2]
    assert rows(view, 40)[-3].endswith("new session → ~/shop · opencode ─")
