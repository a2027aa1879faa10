import pytest

from protocol.control.asks import AskEnd, Permission, Plan, Question, QuestionItem, QuestionOption
from protocol.control.events import Compaction
from protocol.text import size
from protocol.transcript.notes import compaction_note, outcome_notes, short_count

OPTIONS = (QuestionOption("r", "Red"), QuestionOption("b", "Dark\nblue"), QuestionOption("", "OK"))
ITEMS = (QuestionItem("1", " Which\r\n one? ", OPTIONS), QuestionItem("2", "Sure?", OPTIONS))


def answered(**members):
    return AskEnd(outcome="answered", **members)


@pytest.mark.parametrize(
    ("ask", "end", "notes"),
    [
        (
            Question(questions=ITEMS),
            answered(answers={"1": ("b", "r"), "2": ("",)}),
            ["? Which one? → Dark blue, Red", "? Sure? → OK"],
        ),
        (
            Question(questions=ITEMS),
            answered(answers={"1": None}),
            ["? Which one? → nothing", "? Sure? → nothing"],
        ),
        (Question(title="Paint", questions=ITEMS), answered(skip=True), ["? Paint → skipped"]),
        (Question(questions=ITEMS), answered(skip=True), ["? Which one? → skipped"]),
        (Plan(name="Big\nmove"), answered(accepted=True), ["plan Big move → accepted"]),
        (Plan(auto=True), answered(accepted=True), []),
        (Plan(), AskEnd(outcome="cancelled"), []),
        (Permission(), answered(), []),
    ],
)
def test_outcomes(ask, end, notes):
    assert outcome_notes(ask, end) == notes


def test_an_outcome_is_cut_at_4_kib():
    [note] = outcome_notes(Plan(name="x" * 5000), answered())
    assert (size(note), note[-2:]) == (4096, "x…")


@pytest.mark.parametrize(
    ("reason", "err", "note"),
    [
        ("manual", "", "context compacted on request · 73.2k → 640 tokens"),
        ("overflow", "", "context was too large — compacted · 73.2k → 640 tokens"),
        ("new reason", "", "context compacted · 73.2k → 640 tokens"),
        ("manual", "no model", "compaction failed: no model"),
    ],
)
def test_compactions(reason, err, note):
    assert compaction_note(Compaction("ended", reason, 73_210, 640, err)) == note


@pytest.mark.parametrize(
    ("count", "text"),
    [
        (0, "0"),
        (999, "999"),
        (1000, "1k"),
        (4500, "4.5k"),
        (9995, "10k"),
        (200_000, "200k"),
        (999_499, "999k"),
        (999_500, "1M"),
        (1_080_000, "1.08M"),
        (12_345_000_000, "12300M"),
    ],
)
def test_counts(count, text):
    assert short_count(count) == text
