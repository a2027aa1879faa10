import json
from dataclasses import replace
from pathlib import Path

import pytest

from craze.cli.session_command import json_line
from craze.client.follow.handles import Handle, parse_handle
from craze.client.follow.results import bare_result
from craze.client.follow.text import plain_result, truncate_result, truncated_to
from craze.store.paths import cache_dir
from craze.system.units import duration
from protocol.control import events as ev
from protocol.control.asks import Question, QuestionItem, QuestionOption
from protocol.control.settings import Delta, Spend, Usage
from protocol.control.tools import Diff
from protocol.text import MIB
from tests.client.follow.stream import LIVE, SUBJECT, begin, end, play, result, say, tool

DONE = replace(bare_result(SUBJECT, "completed"), turn="turn-1")


def finished(*events):
    return result(play("turn-1", begin(1), LIVE, *events, end(1)))


def spent(**spend):
    return ev.MetaEvent(Delta(usage=Usage(16590, 272000, Spend(input=1, **spend), Spend())))


def test_the_plain_form():
    item = QuestionItem("q", "Which?", (QuestionOption("a", "Red"), QuestionOption("b", "Blue")))
    found = finished(
        tool("1", kind="read", locations=("/w/read.py",)),
        tool("2", diffs=(Diff("/w/stats/core.py"),)),
        tool("3", "failed", diffs=(Diff("/w/refused.py"),)),
        tool("4", agent="child", kind="edit", locations=("/etc/far",)),
        tool("5", tool_name="updateTodos"),
        ev.QuestionEvent(Question("ask-1", "", (item,), True, {"q": ("a",)})),
        spent(cost_pico_usd=4 * 10**10),
        say("\nFixed.\n"),
    )
    assert plain_result(found, SUBJECT) == (
        "Fixed.\n---\n"
        "completed · 9s · 3 tool calls · $0.04 · context 16.6k/272k\n"
        "files: stats/core.py, /etc/far\n"
        "auto-answered: question Which? → Red\n"
        "directory: /w\n"
        "session 175bfe79 · craze attach --session 175bfe79\n"
    )


@pytest.mark.parametrize(
    ("spend", "shown"),
    [
        ({"unpriced": True}, "unpriced"),
        ({"unpriced": True, "cost_pico_usd": 10**12}, "$1.00+"),
        ({"cost_pico_usd": 1}, "<$0.01"),
    ],
)
def test_costs(spend, shown):
    assert f" · {shown} · " in plain_result(finished(spent(**spend)), SUBJECT)


@pytest.mark.parametrize(
    ("seconds", "shown"), [(0.42, "0.4s"), (27.1, "27s"), (59.7, "1m00s"), (3725, "1h02m")]
)
def test_durations(seconds, shown):
    assert duration(seconds) == shown


def test_json_leaves_out_what_does_not_apply_and_keeps_an_ended_turns_zeros():
    always = {"status", "session", "short", "provider", "model", "attach"}
    assert json.loads(json_line(bare_result(SUBJECT, "idle"))).keys() == always
    dropped = json.loads(json_line(bare_result(SUBJECT, "dropped")))
    rest = {key: dropped[key] for key in dropped.keys() - always}
    assert rest == {"message": "", "toolCalls": 0, "durationMs": 0, "files": []}


def test_an_agents_words_act_on_no_terminal_and_forge_no_footer():
    found = finished(say("a\x1b]52;c;"), say("eA==\x07\x1b["), say("2J\x9b2J\u202eb"))
    found = replace(found, error="boom\nnext: rm -r ~")
    text, line = plain_result(found, SUBJECT), json_line(found)
    assert text.startswith("ab\n---\n")
    assert "error: boom next: rm -r ~\n" in text
    assert line.isascii()
    assert json.loads(line)["message"] == found.message


def test_a_huge_message_keeps_its_end():
    found = finished(*[say("é" * 300_000)] * 5, say("end"))
    assert found.message_cut
    assert found.message.endswith("éend")
    assert MIB - 2 < len(found.message.encode()) <= MIB


@pytest.mark.parametrize(
    ("characters", "message", "plan"),
    [
        (2, "ab", ""),
        (4, "abcd", ""),
        (6, "abcd", "on"),
        (7, "abcd", "one"),
        (10, "abcd", "one"),
        (11, "abcd", "one\ntwo"),
    ],
)
def test_one_budget_serves_the_message_and_then_the_plan(characters, message, plan):
    cut = truncated_to(replace(DONE, message="abcd", plan="one\ntwo"), characters)
    assert (cut.message, cut.plan) == (message, plan)


def test_a_cut_result_is_saved_whole_and_private():
    cut = truncate_result(replace(DONE, message="abcd"), SUBJECT, 2)
    path = Path(cut.result.message_file)
    assert (path.name, path.stat().st_mode & 0o777) == ("175bfe79-inc-turn-1.md", 0o600)
    assert path.read_text().startswith("abcd\n---\n")
    shown = plain_result(cut.result, SUBJECT, cut.mark)
    assert shown.startswith(f"ab\n[… cut: full result in {path}]\n---\n")


def test_a_cut_result_that_cannot_be_saved_says_why():
    (cache_dir("results") / "175bfe79-inc-turn-1.md").mkdir()
    cut = truncate_result(replace(DONE, message="abcd"), SUBJECT, 2)
    assert cut.mark == "[… cut: the full result could not be saved: is a directory]"
    assert (cut.result.message, cut.result.message_file) == ("ab", "")


@pytest.mark.parametrize(
    ("text", "handle"),
    [
        ("i-1.41.turn-3", Handle("i-1", 41, "turn-3")),
        ("i-1.0.row-q-2", Handle("i-1", 0, row="q-2")),
        ("i-1.41.turn-3.row-q-2", Handle("i-1", 41, "turn-3", "q-2")),
        ("i-1.41.foreign-YSBiLj8-", Handle("i-1", 41, foreign="a b.?>")),
        ("i-1.41.foreign-", Handle("i-1", 41, foreign="")),
    ],
)
def test_handles_read_and_write_alike(text, handle):
    assert (parse_handle(text), str(handle)) == (handle, text)


@pytest.mark.parametrize(
    "text", ["", "turn-3", "i.41", "i.-1.turn-3", "i.1.turn-", "i.1.row-", "i.1.foreign-A", "i.1.x"]
)
def test_what_is_no_handle(text):
    with pytest.raises(ValueError):  # noqa: PT011 - the command words it
        parse_handle(text)


def test_the_rounds_of_a_check_have_the_last_message_and_the_cost_of_all():
    again = ev.NoticeEvent(ev.Notice("the check failed", "check_round"))
    found = finished(
        say("first"), spent(output=2), again, spent(output=1), say("b"), spent(output=3)
    )
    assert (found.message, found.usage.turn.output, found.notes) == ("b", 5, ())
