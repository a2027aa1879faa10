import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.control.asks import Plan
from protocol.control.snapshot import Entry
from protocol.control.tools import Diff, Output, Todo, Tool
from protocol.text import KIB, size, truncate_start
from protocol.transcript.retention import KEEP_ALL, Bounds, Retention, weigh
from tests.protocol.transcript.script import fold_on, folded, shown, started, text, thought, tool

SMALL = Retention(main=Bounds(entries=3, weight=20, run=10))


@pytest.mark.parametrize(
    ("events", "entries", "trimmed"),
    [
        ([tool("a"), tool("b"), tool("c")], ["tool a", "tool b", "tool c"], False),
        ([*map(tool, "abcdefghi")], ["tool g", "tool h", "tool i"], True),
        ([*map(tool, "abcda")], ["tool c", "tool d", "tool a"], True),
        ([tool("a"), started("x" * 30)], ["user " + "x" * 30], True),
        ([tool("a"), tool("b"), tool("b", title="x" * 30)], ["tool a", "tool b"], False),
        ([tool("a", title="x" * 17), text("12")], ["tool a", "assistant+ 12"], False),
        ([tool("a", title="x" * 17), text("12"), text("3")], ["assistant+ 123"], True),
        ([text("é" * 9), thought("é" * 9), tool("a")], ["thought …ééé", "tool a"], True),
    ],
)
def test_what_is_dropped(events, entries, trimmed):
    main = folded(*events, retention=SMALL).main
    assert (shown(main), main.trimmed) == (entries, trimmed)


def test_entries_are_indexed_from_the_oldest_that_is_kept():
    entries = folded(*map(tool, "abcde"), retention=SMALL).main.entries
    assert [entries[index].id for index in (0, 2, -1, -3)] == ["3.0", "5.0", "5.0", "3.0"]
    assert [entry.id for entry in reversed(entries)] == ["5.0", "4.0", "3.0"]
    for index in (3, -4):
        with pytest.raises(IndexError):
            entries[index]


@given(st.lists(st.tuples(st.text("aé…😀", min_size=1, max_size=5), st.booleans()), min_size=1))
def test_a_run_is_the_tail_of_its_chunks_whenever_it_is_read(chunks):
    model = folded(retention=SMALL)
    for chunk, read in chunks:
        fold_on(model, text(chunk))
        assert not read or model.main.entries[-1].streaming
    whole = "".join(chunk for chunk, _ in chunks)
    [run] = model.main.entries
    assert (run.text, run.cut) == (truncate_start(whole, 10), size(whole) > 10)


@pytest.mark.parametrize(
    ("options", "kept"),
    [({}, (5000, 1000, 64 * KIB)), ({"retention": KEEP_ALL}, (5002, 1001, 100 * KIB))],
)
def test_the_standard_bounds_and_none(options, kept):
    calls = [tool("")] * 5001 + [tool("", agent="s")] * 1001
    model = folded(*calls, text("x" * 100 * KIB), **options)
    main, child = model.main.entries, model.subs["s"].entries
    assert (len(main), len(child), size(main[-1].text)) == kept


@pytest.mark.parametrize(
    ("entry", "weight"),
    [
        (Entry("1.0", "note", "é", at="now"), 2),
        (Entry("", tool=Tool("ab", locations=("c", "d"), at="now")), 4),
        (Entry("", tool=Tool(output=Output(7, "ab"), diffs=(Diff("c", "d", "e", 9),))), 5),
        (Entry("", plan=Plan("a", plan="b", todos=(Todo(content="c"),))), 3),
    ],
)
def test_weights(entry, weight):
    assert weigh(entry) == weight
