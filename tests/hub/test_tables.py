from dataclasses import replace

import pytest

from craze.cli.commands.ps.tables import running_table
from craze.client.machines.machine import LOCAL
from craze.client.roster.rows import HostStatus, roster_row
from craze.store.registry import HostEntry
from craze.system.terminal_text import cells
from craze.system.units import age_since
from protocol.codec import to_json
from protocol.times import format_time
from tests.support.scripted_host import INFO

NOW = 1_000_000
ENTRY = HostEntry(host_id="a" * 12, pid=1, socket="", provider="grok", workspace="/srv/shop")


def row(name, ago=0, status="reachable", workspace="/srv/shop", **facts):
    usual = {"title": "", "activity": "idle", "foreignTurn": False, "pendingAsks": 0}
    said = {**to_json(INFO), **usual, "since": format_time(NOW - ago), **facts}
    seen = HostStatus(status, "", None if status == "connecting" else said)
    return LOCAL, roster_row(replace(ENTRY, craze_session_id=name, workspace=workspace), seen)


def test_rows_go_by_state_then_by_the_latest_to_enter_it(home):
    rows = [
        row("gone", status="unreachable", title="lost"),
        row("older", 7200, workspace=f"{home}/x"),
        row("newer", 5, model="m" * 40),
        row("broken", 90000, startFailed=True),
        row("unheard", status="connecting"),
        row("busy", 60, activity="working", title="two\nlines"),
        row("0123456789", 1, pendingAsks=1, title="\x1b]52;c;eA==\x07asks\x1b[2J"),
    ]
    model = "m" * 31 + "…"
    assert running_table(rows, NOW, None, machines=False).splitlines() == [
        f"SESSION   STATE        PROVIDER  {'MODEL':32}  DIR        SINCE  TITLE",
        f"23456789  needs you    grok      {'-':32}  /srv/shop  1s     asks",
        f"busy      working      grok      {'-':32}  /srv/shop  1m     two",
        f"unheard   starting     grok      {'-':32}  /srv/shop  -      -",
        f"broken    failed       grok      {'-':32}  /srv/shop  1d     -",
        f"newer     idle         grok      {model}  /srv/shop  5s     -",
        f"older     idle         grok      {'-':32}  ~/x        2h     -",
        f"gone      unreachable  grok      {'-':32}  /srv/shop  -      lost",
    ]


def line_at(width, title="漢字👩‍💻⚙️é" * 20):
    rows = [row("one", workspace="/a/long/way/down/to/the/shop", title=title)]
    return running_table(rows, NOW, width, machines=False).splitlines()[1]


def test_no_line_is_wider_than_the_terminal_and_no_grapheme_is_cut():
    for width in range(1, 120):
        line = line_at(width)
        assert width - 1 <= cells(line) <= width
        assert not line.removesuffix("…").endswith(("\u200d", "👩", "⚙"))


@pytest.mark.parametrize(
    ("width", "ending"),
    [
        (None, "/a/long/way/down/to/the/shop  0s     " + "t" * 99 + "…"),
        (80, "/a/long/way/down/to/the/shop  0s     ttttttttt…"),
        (70, "…/down/to/the/shop  0s     ttttttttt…"),
        (55, "…/the/shop  0s     tt…"),
    ],
)
def test_the_directory_gives_way_once_the_title_is_down_to_ten_cells(width, ending):
    assert line_at(width, "t" * 120).endswith(f"  {ending}")


def test_a_clock_that_was_set_back_shows_no_negative_age():
    assert age_since(NOW + 5, NOW) == "0s"
