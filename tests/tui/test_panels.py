"""The panels around the transcript, and how they shrink on a small terminal."""

import pytest

from craze.tui.state.draft import Draft
from craze.tui.text.spans import width_of
from craze.tui.widgets.status import usage_text
from protocol.control import events as ev
from protocol.control.asks import (
    Permission,
    PermissionOption,
    Question,
    QuestionItem,
    QuestionOption,
)
from protocol.control.settings import ConfigOption, ConfigSection, Delta, Spend, Usage
from protocol.control.snapshot import Settings
from protocol.control.tools import Diff, Subagent, Todo, Tool
from protocol.times import format_time
from tests.tui.offline_screen import OfflineScreen

CENT = 10**10
OPTIONS = tuple(PermissionOption(kind, kind, kind) for kind in ("allow_once", "reject_once"))
QUESTION = Question(
    "q", "", (QuestionItem("1", "Which?", tuple(map(QuestionOption, "abcdefgh", "ABCDEFGH"))),)
)
ASKS = [
    ev.PermissionEvent(Permission("p", "bash", OPTIONS, "make\n" * 40)),
    ev.QuestionEvent(QUESTION),
]


def todos(*statuses):
    return ev.TodosEvent(tuple(Todo(str(n), f"task {n}", each) for n, each in enumerate(statuses)))


def agent(offline, name, change="spawned", **fields):
    started = {
        "status": "running",
        "started_at": format_time(offline.now),
        "subagent_type": "explore",
    }
    offline.feed(
        ev.SubagentEvent(Subagent(name, description=name, **{**started, **fields}), change)
    )


def crowded():
    offline = OfflineScreen().prompt()
    offline.feed(
        todos("pending", "in_progress"),
        *(ev.QueueEvent(ev.Row(n, n), "queued", 9) for n in "abcde"),
    )
    offline.feed(ev.ToolEvent(Tool("t", status="pending", kind="read", locations=("/a.py",))))
    for n in range(6):
        agent(offline, f"child {n}")
    offline.view.draft, offline.view.list_was_opened = Draft.of("x\n" * 9), True
    offline.view.mirror.attached = 2
    return offline


@pytest.mark.parametrize(
    ("width", "expected"),
    [
        (90, "shop │ main │ native │ Ember (high · fast) │ 41% ctx · $0.03 / $0.88 │ 6m"),
        (70, "shop │ main │ native │ Ember (high · fast) │ 41% ctx · $0.03 / $0.88"),
        (62, "shop │ native │ Ember (high · fast) │ 41% ctx · $0.03 / $0.88"),
        (40, "shop │ native │ Ember (high · fast)"),
    ],
)
def test_the_first_status_row_narrows(width, expected):
    options = (
        ConfigOption("effort", type="select", current="high"),
        ConfigOption("fast", current="true"),
    )
    usage = Usage(41, 100, Spend(cost_pico_usd=3 * CENT), Spend(cost_pico_usd=88 * CENT))
    offline = OfflineScreen().feed(ev.MetaEvent(Delta(config=ConfigSection(options), usage=usage)))
    offline.view.branch, offline.now = "main", offline.now + 370
    assert offline.rows(width)[-2] == expected


@pytest.mark.parametrize(
    ("width", "expected"),
    [
        (
            100,
            "◆ agent · shift+tab · ▸▸ bypass permissions on · 1 read · ⧗ 5 queued · ← 6 agents"
            " · 2 attached",
        ),
        (70, "◆ agent · ▸▸ bypass permissions on · 1 read · ⧗ 5 queued · ← 6 agents"),
        (45, "◆ agent · ▸▸ bypass permissions on · 1 read"),
        (40, "◆ agent · ▸▸ bypass permissions on"),
    ],
)
def test_the_second_status_row_narrows(width, expected):
    assert expected in crowded().rows(width, 40)


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (
            Usage(41, 100, Spend(9500, unpriced=True), Spend(1_020_000, unpriced=True)),
            "41% ctx · 9.5k / 1.02M tok",
        ),
        (
            Usage(41, 0, Spend(cost_pico_usd=1), Spend(cost_pico_usd=CENT, unpriced=True)),
            "<$0.01 / $0.01+",
        ),
    ],
)
def test_usage(usage, expected):
    assert usage_text(Settings(usage=usage)) == expected


def test_usage_goes_on_counting_after_a_fallback():
    settings = Settings(usage=Usage(0, 0, Spend(500), Spend(500)), earlier_spend=Spend(9000))
    assert usage_text(settings) == "500 / 9.5k tok"


@pytest.mark.parametrize("ask", [None, *ASKS])
@pytest.mark.parametrize("size", [(40, 12), (41, 14), (60, 17), (80, 24), (200, 50)])
def test_every_panel_at_once_leaves_three_transcript_rows(size, ask):
    offline = crowded().feed(*filter(None, [ask]))
    frame = offline.frame(*size)
    assert len(frame.lines) == size[1]
    assert max(map(width_of, frame.lines)) <= size[0]
    assert offline.view.viewport.height >= 3
    assert ask is None or ("permission" in frame.text or "question 1/1" in frame.text)


def test_panels_shrink_in_order():
    parts = ("child 3", "task 1", "child 0", "#1 a", "TASKS")
    seen = {
        rows: [part for part in parts if part in crowded().text(80, rows)]
        for rows in (40, 29, 17, 14, 12)
    }
    assert seen == {40: [*parts], 29: [*parts[2:]], 17: [*parts[3:]], 14: ["TASKS"], 12: []}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([], "Working"),
        ([ev.ThoughtEvent("x")], "Thinking…"),
        (
            [ev.ToolEvent(Tool("1", status="pending", kind="edit", locations=("/a/b.py",)))],
            "Editing b.py",
        ),
        (
            [ev.ToolEvent(Tool("1", status="in_progress", kind="execute", raw_input="make"))],
            "Running make",
        ),
        ([ev.SubagentEvent(Subagent("a", status="running"), "spawned")], "Waiting for 1 sub-agent"),
        ([ev.CompactionEvent(ev.Compaction("started"))], "compacting context…"),
    ],
)
def test_the_spinner(events, expected):
    offline = OfflineScreen().prompt().feed(*events)
    offline.now += 14.25
    assert f"✴ {expected} · 14s · esc to interrupt" in offline.rows()


def test_tasks_list_the_open_ones_and_leave_ten_seconds_after_the_last():
    offline = OfflineScreen().feed(todos("completed", "pending", "in_progress"))
    assert "TASKS 1/3\n┃ ▸ task 2\n┃ ○ task 1\n" in offline.text()
    offline.view.tasks = "expanded"
    assert "TASKS 1/3\n┃ ✓ task 0\n" in offline.text()
    assert "TASKS 2/2 ✓" in offline.feed(todos("completed", "cancelled")).text()
    offline.now += 10
    assert "TASKS" not in offline.text()


def test_sub_agent_rows_show_progress_and_linger():
    offline = OfflineScreen()
    agent(offline, "Find callers", tokens_used=3100, background=True)
    offline.now += 9
    assert offline.rows()[-1] == "  ○ explore  Find callers  bg · 9s · 3.1k tok"
    done = {
        "status": "completed",
        "duration_ms": 12_400,
        "model": "m",
        "ended_at": format_time(offline.now),
    }
    agent(offline, "Find callers", "finished", **done)
    assert offline.rows()[-1] == "  ✓ explore  Find callers  12.4s · m"
    offline.now += 10
    assert "Find callers" not in offline.text()


def test_a_permission_card_shows_its_diff_and_only_the_offered_answers():
    ask = Permission(
        "p", "edit", OPTIONS, diffs=(Diff("/a.py", "old\n", "new\n", 1, 1, old_line=1, new_line=1),)
    )
    assert OfflineScreen().feed(ev.PermissionEvent(ask)).rows()[-8:-2] == [
        "permission edit",
        "┃ /a.py  +1 −1",
        "┃ 1 - old",
        "┃ 1 + new",
        "· allow_once  ctrl+alt+y",
        "· reject_once  ctrl+alt+n",
    ]


def test_a_long_command_on_a_card_can_be_read_to_its_end():
    offline = OfflineScreen().feed(
        ev.PermissionEvent(Permission("p", "bash", OPTIONS, "ok\n" * 30 + "rm x"))
    )
    assert "lines 1–8 of 31" in offline.text()
    offline.view.card_scroll = 99
    assert "rm x" in offline.text()


def test_a_question_counts_its_answers_when_some_are_out_of_view():
    offline = OfflineScreen().feed(ev.QuestionEvent(QUESTION))
    assert "· 1/8 " in offline.text(40, 12)
    assert "1/8" not in offline.text(40, 30)


def test_the_tab_title_follows_the_state():
    offline = OfflineScreen()
    titles = [offline.frame().title]
    failed = ev.TurnEvent(ev.Turn("turn-1", "ended", err="no"))
    for event in (
        ev.MetaEvent(Delta(title="t" * 50)),
        ev.TurnEvent(ev.Turn("turn-1", "started")),
        failed,
        ASKS[0],
    ):
        titles.append(offline.feed(event).frame().title)
    assert titles == ["✦ craze", *(f"{mark} {'t' * 37}…" for mark in "✦❖✕⚠")]
