"""Which entries each event leaves in a transcript."""

import pytest

from protocol.control import events as ev
from protocol.control.asks import Permission, Plan, Question
from protocol.control.settings import Delta, PluginCommand
from protocol.control.snapshot import Entry, EntryErr
from protocol.control.tools import Tool
from protocol.transcript.model import SessionModel
from tests.protocol.transcript.script import (
    compaction,
    ended,
    fold_on,
    folded,
    foreign,
    queue,
    replay,
    shown,
    started,
    subagent,
    text,
    thought,
    todos,
    tool,
)

SHELL = '<shell_context>\n<command exit="0">ls</command>\n</shell_context>\n\n'


def command(qualified, kind=""):
    return ev.CommandEvent(ev.Expansion(PluginCommand(qualified=qualified, kind=kind)))


LEAVES_THE_RUN_OPEN = [
    thought(""),
    tool("a", tool_name="updateTodos"),
    tool("a", title="Update TODOs: two"),
    ev.UserEvent("live prompts come from the turn"),
    ev.UserEvent("", interjection=True),
    ended(),
    ended(err="the agent reported it", stop_reason="cancelled"),
    ended(synthetic=True, stop_reason="end_turn"),
    ev.ErrorEvent(ev.Err("")),
    ev.QuestionEvent(Question("q", auto=True)),
    ev.PlanEvent(Plan("p", auto=True)),
    todos(),
    queue("queued", "q"),
    command(""),
    ev.CommandEvent(ev.Expansion()),
    replay("start"),
    subagent("finished", "s"),
    ev.MetaEvent(Delta(title="t", reason="why")),
    ev.MetaEvent(),
    ev.NoticeEvent(ev.Notice()),
    ev.UnknownEvent(),
    thought("a child's", agent="s"),
]

CLOSES_THE_RUN = [
    (thought("t"), ["thought+ t"]),
    (tool("a"), ["tool a"]),
    (ev.UserEvent("u", interjection=True), ["user u"]),
    (ev.UserEvent(SHELL + "u", replayed=True), ["user u"]),
    (started(SHELL + "u"), ["user u"]),
    (started(""), ["user"]),
    (ended(synthetic=True, err="e", stop_reason="cancelled"), ["error e"]),
    (ended(synthetic=True, stop_reason="cancelled"), ["note cancelled"]),
    (ev.DoneEvent("end_turn"), []),
    (ev.DoneEvent("cancelled"), ["note cancelled"]),
    (ev.ErrorEvent(ev.Err("e")), ["error e"]),
    (ev.PermissionEvent(Permission("p")), []),
    (ev.QuestionEvent(Question("q")), []),
    (ev.PlanEvent(Plan("p")), ["plan"]),
    (command("git:ship", "skill"), ["note ⤷ git:ship (skill)"]),
    (command("git:ship"), ["note ⤷ git:ship"]),
    (foreign(True), ["note agent continued on its own (interjection fallback)"]),
    (foreign(True, "subagent_wake"), ["note sub-agent finished — the agent continues"]),
    (foreign(True, "job_wake"), ["note background command finished — the agent continues"]),
    (foreign(False), []),
    (replay("end"), ["note restored"]),
    (compaction("started"), []),
    (compaction("ended", "auto", 9, 1), ["note context compacted · 9 → 1 tokens"]),
    (ev.MetaEvent(Delta(detail="d", index_err="i")), ["error d", "error i"]),
    (ev.NoticeEvent(ev.Notice("retrying")), ["note retrying"]),
]


@pytest.mark.parametrize("event", LEAVES_THE_RUN_OPEN)
def test_leaves_the_run_open(event):
    assert shown(folded(text("a"), event, text("b")).main) == ["assistant+ ab"]


@pytest.mark.parametrize(("event", "added"), CLOSES_THE_RUN)
def test_closes_the_run(event, added):
    model = folded(text("a"))
    before = model.main.revision
    assert shown(fold_on(model, event).main) == ["assistant a", *added]
    assert model.main.revision > before


@pytest.mark.parametrize(
    ("events", "entries"),
    [
        ([tool("a"), text("x"), tool("a"), text("y")], ["tool a", "assistant x", "assistant+ y"]),
        ([tool(""), tool("")], ["tool", "tool"]),
        ([replay("start"), ev.UserEvent("a"), ev.UserEvent("b")], ["user a", "user b"]),
        ([todos("pending", "completed")] * 2, ["note tasks: 2 planned"]),
        ([todos("pending", "pending"), todos("pending")], ["note tasks: 2 planned"]),
        ([todos("completed", "cancelled"), todos(), todos("completed")], ["note tasks: 2/2 done"]),
        (
            [todos("completed"), todos("pending"), todos("completed")],
            ["note tasks: 1/1 done", "note tasks: 1 planned", "note tasks: 1/1 done"],
        ),
    ],
)
def test_sequences(events, entries):
    assert shown(folded(*events).main) == entries


def test_a_reply_ends_with_its_last_chunk_and_a_thought_with_what_closes_it():
    model = folded(thought("a", at="1"), thought("b", at="2"))
    assert model.main.entries[:] == [
        Entry("1.0", "thought", "ab", at="1", end="2", open=True, streaming=True)
    ]
    fold_on(model, text("c", at="3"), text("d", at="4"), ev.DoneEvent(at="5"))
    assert model.main.entries[:] == [
        Entry("1.0", "thought", "ab", at="1", end="3"),
        Entry("3.0", "assistant", "cd", at="3", end="4"),
    ]


def test_a_tool_keeps_its_first_id_and_its_own_time():
    model = folded(ev.ToolEvent(Tool("a", at="1"), at="2"), tool("a", at="3", status="failed"))
    done = Tool("a", status="failed")
    assert model.main.entries[:] == [Entry("1.0", "tool", tool=done, at="1", end="1")]
    assert (model.main.tool("a"), model.main.tool("b")) == (done, None)


@pytest.mark.parametrize(
    ("event", "members"),
    [
        (ev.ErrorEvent(ev.Err("e", "auth", 401)), {"err": EntryErr("auth", 401)}),
        (ev.UserEvent("u", interjection=True), {"interject": True}),
        (ev.PlanEvent(Plan("p")), {"plan": Plan("p")}),
        (ev.NoticeEvent(ev.Notice("n", until="9"), at="1"), {"at": "1", "end": "9"}),
        (ev.NoticeEvent(ev.Notice("n"), at="1"), {"at": "1", "end": "1"}),
    ],
)
def test_what_an_entry_carries(event, members):
    [entry] = folded(event).main.entries
    assert {name: getattr(entry, name) for name in members} == members


def test_ids_count_within_an_event_and_local_ones_leave_seq_alone():
    model, two_errors = SessionModel(), ev.MetaEvent(Delta(detail="d", index_err="i"))
    for seq in (7, 0, 0):
        model.fold(seq, two_errors)
    assert [entry.id for entry in model.main.entries] == ["7.0", "7.1", "0.0", "0.1", "0.2", "0.3"]
    assert model.seq == 7


def test_an_entry_is_the_same_object_until_it_changes():
    model = folded(tool("a"), tool("b"), text("x"))
    before, revision = model.main.entries[:], model.main.revision
    assert model.main.entries[-1] is before[-1]
    fold_on(model, text("y"))
    assert model.main.revision == revision + 1
    fold_on(model, tool("b", status="failed"))
    after = model.main.entries
    assert [old is new for old, new in zip(before, after, strict=True)] == [True, False, False]
    assert before[-1].text == "x"


def test_a_child_streams_its_prompt_and_ignores_what_is_the_sessions():
    model = folded(
        ev.UserEvent("a", agent="s"),
        ev.DoneEvent("cancelled", agent="s"),
        ev.PermissionEvent(Permission("p"), agent="s"),
        ev.UserEvent("b", agent="s"),
        tool("t", agent="s"),
        text("c", agent="s"),
        subagent("finished", "s"),
        ev.DoneEvent(agent="known kind"),
        ev.UnknownEvent(agent="unknown kind"),
    )
    assert shown(model.subs["s"]) == ["user ab", "tool t", "assistant c"]
    assert (shown(model.main), model.asks, list(model.subs)) == ([], {}, ["s", "known kind"])


@pytest.mark.parametrize(
    ("before", "count", "left"),
    [(text("kept é"), 3, "kept"), (text("all"), 9, ""), (thought("no reply"), 3, "no reply")],
)
def test_a_notice_takes_back_the_end_of_the_open_reply(before, count, left):
    model = folded(before, ev.NoticeEvent(ev.Notice("again", retracts=count)), text("anew"))
    assert [entry.text for entry in model.main.entries] == [left, "again", "anew"]
