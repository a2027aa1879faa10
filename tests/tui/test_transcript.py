"""How each kind of entry is drawn, and how the transcript scrolls."""

import pytest

from craze.tui.frame import RenderContext
from craze.tui.text.export import as_markdown
from craze.tui.widgets.session_layout import session_frame
from protocol.control import events as ev
from protocol.control.asks import Plan
from protocol.control.tools import Diff, Output, Task, Todo, Tool
from protocol.times import format_time
from tests.tui.offline_screen import OfflineScreen

LINES = "".join(f"line {n}\n" for n in range(1, 31))
DONE = {"id": "t", "status": "completed"}
HOSTILE = "a\x1b]52;c;eA==\x07b\x1b[2Jc\x9b31md\x1b]0;unclosed"


def tool(**fields):
    return ev.ToolEvent(Tool(**{**DONE, **fields}))


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (ev.UserEvent("wait", interjection=True), "↳ wait"),
        (tool(kind="read", locations=("/w/cart.py",), content_text="x"), "✓ read  cart.py"),
        (tool(kind="search", title="Search TODO", status="in_progress"), "⟳ search  TODO"),
        (tool(kind="other", title="mcp", status="cancelled"), "– tool  mcp"),
        (tool(kind="fetch", title="u", status="failed", content_text="404"), "✗ fetch  u\n  │ 404"),
        (tool(kind="execute", raw_input="make", output=Output(0, "ok\n")), "✓ bash  make\n  │ ok"),
        (
            tool(kind="execute", raw_input="make", status="failed", output=Output(2, "out", "bad")),
            "✗ bash  make  exit 2\n  │ bad",
        ),
        (
            tool(kind="execute", title="`ls`", raw_input="{}", content_text="```console\na\n```"),
            "✓ bash  ls\n  │ a",
        ),
        (
            tool(kind="edit", diffs=(Diff("/w/a.py", "", LINES, 30),)),
            "✓ edit  a.py  +30 −0\n"
            + "".join(f"  {n} + line {n}\n" for n in range(1, 7))
            + "  … 24 more lines · ⌃o expand",
        ),
        (
            tool(kind="edit", diffs=(Diff("a", "x" * 65536, "", 1, 1, truncated=True),)),
            "✓ edit  a  +1 −1\n  diff too large (64 KiB)",
        ),
        (tool(task=Task("Look", status="running")), "● agent  Look  running"),
        (tool(task=Task("Look", model="m", duration_ms=1200)), "✓ agent  Look  1.2s · m"),
        (ev.ErrorEvent(ev.Err("no")), "  error: no"),
        (
            ev.PlanEvent(Plan("p", "Fix", "Why", "- step", (Todo("1", "todo"),))),
            "PLAN Fix\n  Why\n\n  • step\n\n  ○ todo",
        ),
    ],
)
def test_a_folded_row(event, expected):
    assert OfflineScreen().feed(event).transcript() == expected


def test_expanding_shows_twenty_lines_and_one_row_alone_shows_all():
    offline = OfflineScreen().feed(tool(kind="read", title="a", content_text=LINES))
    offline.view.folds.toggle_all()
    assert offline.transcript().endswith("│ line 20\n  │ … 10 more lines")
    offline.view.folds.toggle_all()
    offline.view.folds.toggle(offline.view.model.main.entries[0].id)
    assert offline.transcript().endswith("│ line 30")


def test_a_thought_counts_its_time():
    offline = OfflineScreen().feed(ev.ThoughtEvent("hmm"))
    offline.now += 2
    assert offline.transcript() == "+ Thinking… 2s"
    offline.now += 3
    offline.feed(ev.DoneEvent()).view.folds.toggle_all()
    assert offline.transcript() == "− Thought for 5s\n  hmm"


def test_a_notice_counts_down_and_then_rests():
    offline = OfflineScreen()
    offline.feed(ev.NoticeEvent(ev.Notice("retrying", "retry", format_time(offline.now + 5))))
    assert (offline.transcript(), offline.render.stale_at) == ("  retrying · 5s", offline.now + 1)
    offline.now += 5
    assert offline.transcript() == "  retrying"


def test_files_that_share_a_name_show_their_parents():
    reads = (
        tool(id=path, kind="read", locations=(path,)) for path in ("/a/x.py", "/b/x.py", "/b/y")
    )
    assert OfflineScreen().feed(*reads).transcript() == "✓ read  a/x.py\n✓ read  b/x.py\n✓ read  y"


def test_prose_wraps_at_a_hundred_cells():
    rows = OfflineScreen().feed(ev.TextEvent("word " * 60)).transcript(200).split("\n")
    assert max(map(len, rows)) == 2 + 99


def test_escape_sequences_are_inert_wherever_they_are_cut():
    offline = OfflineScreen().prompt(HOSTILE).feed(*map(ev.TextEvent, HOSTILE))
    offline.feed(tool(kind="execute", raw_input=HOSTILE, output=Output(1, HOSTILE, HOSTILE)))
    offline.feed(ev.MetaEvent(ev.Delta(title=HOSTILE)), ev.ErrorEvent(ev.Err(HOSTILE)))
    frame = offline.frame()
    assert frame.text.count("abcd") == 6
    assert (frame.text + frame.title).replace("\n", "").isprintable()


@pytest.mark.parametrize("chunk", ["more\n", "more " * 200 + "\n\n"])
def test_the_view_stays_put_while_output_floods_in(chunk):
    offline = OfflineScreen().feed(ev.TextEvent("".join(f"row {n}\n" for n in range(200))))
    offline.frame()
    offline.view.viewport.scroll(-50)
    before = offline.rows()
    for _ in range(10):
        assert offline.feed(*[ev.TextEvent(chunk)] * 10).rows() == before
    assert "↓ more below" in offline.text()
    offline.view.viewport.scroll(100_000)
    assert "↓ more below" not in offline.text()


def test_the_frame_that_echoes_a_key_leaves_new_text_to_the_next():
    offline = OfflineScreen().feed(ev.TextEvent("one"))
    offline.frame()
    offline.feed(ev.TextEvent(" two"))
    assert (
        session_frame(offline.view, RenderContext(100, 30, offline.now, is_echo=True)).text[:6]
        == "  one\n"
    )
    assert offline.transcript() == "  one two"


def test_scrolling_reaches_every_row_in_both_directions():
    offline = OfflineScreen()
    for n in range(12):
        offline.prompt(f"prompt {n}").feed(ev.TextEvent("a\n\nb"), tool(id=str(n), title="t"))
        offline.view.note("local")
    whole = offline.transcript(height=200).split("\n")
    offline.frame(height=12)
    viewport, tops = offline.view.viewport, []
    for step in [-1] * len(whole) + [1] * len(whole):
        viewport.scroll(step)
        tops.append(offline.rows(height=12)[0])
    assert tops[len(whole) - 1 :][: len(whole) - viewport.height] == whole[: -viewport.height]
    assert viewport.top is None


def test_a_frame_draws_only_what_is_in_view():
    offline = OfflineScreen().feed(*(tool(id=str(n), title=f"t{n}") for n in range(5100)))
    offline.frame()
    document, drawn = offline.view.viewport.document, []
    counting = type(document)(document.sources, lambda e: drawn.append(e) or document.parts(e))
    offline.view.viewport.document = counting
    offline.view.viewport.page()
    assert len(drawn) < 30
    offline.view.viewport.scroll_to_start()
    assert offline.rows()[:2] == ["  … earlier entries are no longer shown", "✓ tool  t100"]


def test_an_idle_screen_asks_for_no_frame_before_the_next_minute():
    offline = OfflineScreen().feed(ev.TextEvent("done"), ev.DoneEvent())
    offline.frame()
    assert offline.render.stale_at == offline.now + 60


def test_export_fences_output_that_holds_a_fence():
    run = tool(kind="execute", title="cat", raw_input="cat", output=Output(0, "```\n"))
    offline = OfflineScreen().prompt("hi").feed(run, ev.TextEvent("**ok**"))
    assert "".join(as_markdown("T", offline.view.model.main.entries)) == (
        "# T\n\n## You\n\nhi\n\n## Agent\n\n**execute** cat (completed)\n\n"
        "````console\n$ cat\n```\n````\n\n**ok**\n"
    )
