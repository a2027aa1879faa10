import pytest

from protocol.codec import encode, from_json, to_json
from protocol.control import events as ev
from protocol.control.asks import Permission
from protocol.control.errors import Refusal
from protocol.control.settings import Delta, SlashRow, SlashRun, SlashSection
from protocol.control.snapshot import Snapshot, TruncatedSections
from protocol.control.tools import Diff, Todo
from protocol.text import KIB
from protocol.transcript.retention import Bounds, Retention
from protocol.transcript.snapshots import restore, take_snapshot
from tests.protocol.transcript.script import (
    ROOMY,
    carried_over,
    fold_on,
    folded,
    queue,
    shown,
    started,
    subagent,
    text,
    thought,
    tool,
)
from tests.support.wire import differences, scenario

AT = "2026-01-01T00:00:00Z"
CUT, LONG = "x" * 256 * KIB, "x" * (256 * KIB + 1)


def whole_size(model):
    return len(encode(take_snapshot(model, ROOMY)))


def slash(*rows):
    return ev.MetaEvent(Delta(slash=SlashSection(rows)))


def test_the_smallest_snapshot():
    assert encode(take_snapshot(folded(), 23)) == b'{"version":1,"main":{}}'


def test_the_recorded_snapshots():
    steps = scenario("11-snapshot-main-and-child")
    asked = [step.body["params"] for step in steps if step.direction == "c2s"][1:3]
    recorded = [step.body["result"]["snapshot"] for step in steps[12:15:2]]
    install = {"type": "meta", "state": recorded[0]["settings"]}
    events = [install, *(played(step.body) for step in steps if step.direction == "op")]
    at = {"at": AT}
    model = folded(*(from_json(ev.Event, e | at) for e in events), incarnation="INCARNATION-1")
    for params, expected in zip(asked, recorded, strict=True):
        ours = take_snapshot(model, params["budget"]["snapshotBytes"], params.get("agentId", ""))
        assert differences(expected, to_json(ours)) == []


def played(op):
    """The event of a step. Only `text` heeds `bytes`, so the recorded thought is an empty one."""
    if op["name"] == "spawn_subagent":
        row = {"id": op["id"], "status": "running"}
        return {"type": "subagent", "subagent": row, "subagentChange": "spawned"}
    event = {"type": op["name"], "agent": op.get("agent")}
    if op["name"] == "tool":
        return event | {"tool": {"id": op["id"], "name": op["toolName"], "status": op["status"]}}
    filler = "x" * op.get("bytes", 0) if op["name"] == "text" else ""
    return event | {"text": op.get("text", filler)}


def test_a_budget_is_used_to_the_byte():
    calls = [tool(f'é"{number}', at=AT, title="\n" * number) for number in range(12)]
    model = folded(*calls)
    budget = whole_size(model)
    for kept in range(12, 0, -1):
        snapshot = take_snapshot(model, budget)
        assert len(snapshot.main.entries) == kept
        assert take_snapshot(model, len(encode(snapshot))) == snapshot
        budget = len(encode(snapshot)) - 1


@pytest.mark.parametrize(("agent_id", "kept"), [("", [2, 1, 0]), ("b", [2, 0, 1])])
def test_main_goes_before_the_children_unless_one_is_asked_for(agent_id, kept):
    big = "x" * 1000
    model = folded(thought(big), text("new"), text(big, agent="a"), text(big, agent="b"))
    snapshot = take_snapshot(model, 2900, agent_id)
    assert [len(each.entries) for each in (snapshot.main, *snapshot.subs)] == kept
    assert len(take_snapshot(model, 1900, agent_id).main.entries) == (1 if agent_id else 2)


def test_an_entry_that_does_not_fit_ends_the_window():
    model = folded(tool("a"), text("x" * 1000), tool("b"))
    main = take_snapshot(model, 500).main
    assert (main.windowed, main.dropped, main.omitted) == (True, 2, ((1, "a"), (1000,)))


@pytest.mark.parametrize(
    ("agent_id", "code", "reason"),
    [("", "failed", "snapshot_too_large"), ("nobody", "unknown_subagent", "unknown_subagent")],
)
def test_refusals(agent_id, code, reason):
    with pytest.raises(Refusal) as raised:
        take_snapshot(folded(text("the newest entry is mandatory" * 9)), 200, agent_id)
    assert (raised.value.code, raised.value.reason) == (code, reason)


def test_slash_rows_give_way_and_then_their_flag():
    model = folded(slash(SlashRow("help", "x" * 100)))
    flagged = take_snapshot(model, whole_size(model) - 1)
    assert to_json(flagged.settings) == {"truncated": {"slash": True}}
    assert to_json(take_snapshot(model, len(encode(flagged)) - 1).settings) == {}


def test_only_a_slash_rows_prose_is_cut():
    wordy = SlashRow("a", LONG, run=SlashRun("unavailable", arg_hint=LONG, reason=LONG))
    many = [SlashRow(str(number)) for number in range(512)]
    settings = take_snapshot(folded(slash(SlashRow(LONG), wordy, *many)), ROOMY).settings
    cut = SlashRow("a", CUT, run=SlashRun("unavailable", arg_hint=CUT, reason=CUT))
    assert settings.slash.items == (cut, *many[:511])
    assert settings.truncated == TruncatedSections(slash=True)


def permission(string):
    return ev.PermissionEvent(Permission("p", command=string, diffs=(Diff(new_text=string),)))


@pytest.mark.parametrize(
    ("event_with", "string_and_flag"),
    [
        (started, lambda m: (m.turn.text, m.turn.truncated)),
        (permission, lambda m: (m.asks["p"].body.ask.command, m.asks["p"].truncated)),
        (permission, lambda m: (m.asks["p"].body.ask.diffs[0].new_text, m.asks["p"].truncated)),
        (
            lambda s: queue("queued", "q", 0, s),
            lambda m: (m.queue[0].text, "q" in m.truncated_queue),
        ),
        (
            lambda s: ev.TodosEvent((Todo("", s),)),
            lambda m: (m.todos[0].content, m.todos_truncated),
        ),
        (
            lambda s: subagent("progress", "s", output=s),
            lambda m: (m.agents["s"].info.output, m.agents["s"].truncated),
        ),
        (
            lambda s: ev.MetaEvent(Delta(title=s)),
            lambda m: (m.settings.title, m.settings.truncated == TruncatedSections(title=True)),
        ),
    ],
)
def test_a_long_string_is_cut_and_flagged_until_it_is_replaced(event_with, string_and_flag):
    host = folded(event_with(LONG))
    client = carried_over(carried_over(host))
    assert string_and_flag(host) == (LONG, False)
    assert string_and_flag(client) == (CUT, True)
    assert string_and_flag(carried_over(fold_on(client, event_with(CUT)))) == (CUT, False)


def test_placeholders_are_invisible_and_dropped_first():
    retention = Retention(main=Bounds(entries=2, weight=9999))
    client = carried_over(folded(tool("a", title="x" * 500), tool("b")), 300, retention=retention)
    main = fold_on(client, tool("a", status="completed")).main
    assert (shown(main), main.windowed, main.trimmed) == (["tool b"], True, False)
    fold_on(client, tool("c"))
    assert (shown(main), main.windowed, main.trimmed) == (["tool b", "tool c"], False, True)


def test_chunks_of_an_omitted_run_draw_nothing():
    client = carried_over(folded(thought("x" * 500, agent="s")), 300)
    fold_on(client, thought("more", agent="s"), text("a", agent="s"))
    assert shown(client.subs["s"]) == ["assistant+ a"]
    assert take_snapshot(client, ROOMY).subs[0].omitted == ((504,),)


@pytest.mark.parametrize(
    "main",
    [
        {"streamOpen": True},
        {"omittedRun": "assistant"},
        {"windowed": True},
        {"omitted": [[], ["x"], [1, 2], [1, "a", "later"]]},
        {"omitted": [[1, "a"], [1, "a"]], "entries": [{"id": "1.0", "kind": "later"}]},
    ],
)
def test_an_odd_snapshot_still_folds(main):
    snapshot = from_json(Snapshot, {"version": 1, "main": main})
    model = fold_on(restore(snapshot, retention=Retention(Bounds(1, 99))), text("a"))
    assert shown(model.main) == ["assistant+ a"]


def test_a_cut_run_weighs_its_limit_even_if_its_text_is_shorter():
    snapshot = take_snapshot(carried_over(folded(text("😀" * 20_000))), ROOMY)
    [run] = restore(snapshot).main.slots()
    assert (snapshot.main.tail_cut, run.weight) == (True, 64 * KIB)
    assert len(run.entry.text.encode()) == 64 * KIB - 1
