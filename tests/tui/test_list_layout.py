"""The session list as it is drawn, and where it would start a session."""

import pytest

from craze.errors import Failure
from craze.fleet.listing.items import DirectoryChoice, ListItem
from craze.fleet.next_step import NextStep
from craze.store.ci_records import PullState
from craze.system.terminal_text import cells
from craze.tui.frame import RenderContext
from craze.tui.listing.input_parser import (
    ParsedInput,
    directory_popup,
    parse_input,
    resolve_directory,
)
from craze.tui.state.draft import Draft
from craze.tui.state.list_view import ListView
from craze.tui.state.popups import MenuItem, Word, matching
from craze.tui.text.spans import width_of
from craze.tui.widgets.list_layout import list_frame
from craze.workspace.worktrees.origin import WorktreeOrigin

NOW = 10_000
TITLE = "漢字👩‍💻⚙️e\u0301"


def item(name, state, seconds, **fields):
    facts = {"title": name, "provider": "grok", "model": "m-1", "workspace": "/w/api", **fields}
    facts.setdefault("host_id", "" if state == "saved" else "a-host")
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


def in_worktree(name, state, step, **fields):
    origin = WorktreeOrigin("/w/api", f"craze/{name}")
    return item(
        name, state, 60, workspace=f"/h/worktrees/{name}", origin=origin, next=step, **fields
    )


def test_a_next_step_groups_a_row_and_lifts_a_saved_one_out_of_the_fold():
    unread, ready = NextStep(step="unread", unread=True), NextStep(step="ready to review")
    red = NextStep(step="check failed", reason="make failed")
    view = ListView(
        items=[
            in_worktree("done", "saved", NextStep(step="landed")),
            item("quiet", "idle", 1),
            in_worktree("busy", "working", ready),
            item("news", "saved", 1, next=unread),
            item("child", "saved", 1, next=unread, delegated=True),
            item("old red", "saved", 1, next=red),
            in_worktree("ready", "saved", ready),
            in_worktree("red", "failed", red),
            item("broke", "failed", 1, next=unread, host_id="h"),
        ]
    )
    assert [(name, [each.title for each in items]) for name, items in view.groups()] == [
        ("failed", ["broke"]),
        ("check failed", ["red"]),
        ("ready to review", ["ready"]),
        ("unread", ["news"]),
        ("working", ["busy"]),
        ("idle", ["quiet"]),
        ("landed", ["done"]),
        ("saved", ["child", "old red"]),
    ]
    view.by_directory = True
    assert [group.name for group in view.groups()] == ["/w/api", "saved"]


@pytest.mark.parametrize(
    ("width", "expected"),
    [
        (40, "❯ ◆ fix Done. +1.2k −3 1m"),
        (80, "❯ ◆ fix Done. +1.2k −3 #7 ✓ grok api fix 1m"),
        (140, "❯ ◆ fix Done. +1.2k −3 #7 ✓ grok m-1 api fix 1m"),
    ],
)
def test_a_worktree_row_has_its_lines_its_pull_request_and_its_repository(width, expected):
    step = NextStep(step="ready to review", unread=True, added=1200, removed=3)
    pull = PullState(number=7, url="", state="open", branch="b", head="h", ci="passing")
    row = in_worktree("fix", "idle", step, pull=pull, detail="Done.", host_id="h")
    assert " ".join(rows(ListView(items=[row]), width)[2].split()) == expected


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
        ("--plan @api --worktree --ask", ParsedInput("--ask", "api", "", mode="plan")),
        ("--sandbox --worktree go", ParsedInput("go", worktree="", sandbox="sandbox")),
        ("--planet", ParsedInput("--planet")),
        ("--base", ParsedInput(base="")),
        ("--worktrees --based", ParsedInput("--worktrees --based")),
    ],
)
def test_what_leads_a_prompt(text, expected):
    assert parse_input(text) == expected


@pytest.mark.parametrize(("typed", "first"), [("pr", "/pr"), ("MODE", "/mode"), ("mo", "/model")])
def test_a_command_typed_in_full_comes_before_longer_ones(typed, first):
    rows = [MenuItem(f"{name} ", name) for name in ("/provider", "/model", "/mode", "/pr")]
    assert matching(rows, typed)[0].label == first


def test_an_ask_comes_before_a_summary_and_a_narrow_rule_keeps_the_directory():
    asking = item("a", "needs you", 1, detail="permission: make", summary="half way")
    view = ListView(items=[asking], target=("~/shop", "opencode", "a-long-model-name"))
    assert "permission: make · half way" in rows(view)[2]
    assert rows(view, 40)[-3].endswith("new session → ~/shop · opencode ─")
