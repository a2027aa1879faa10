"""Restoring a snapshot and folding the later events is the same as folding everything.

"The same" is equality of every attribute, but for the entries that the budget left out. For
those the client has placeholders, so in each transcript:

- both sides have the same slots, with the same weights and tool ids, and so drop alike;
- the client's entries equal the host's newest ones, and it is `windowed` if it has fewer;
- no entry made after the snapshot is missing.

No string here is long enough for a snapshot to cut it.
"""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from protocol.codec import decode, encode
from protocol.control import events as ev
from protocol.control.asks import AskEnd, Permission, Plan, Question, QuestionItem
from protocol.control.errors import Refusal
from protocol.control.settings import CatalogSection, ConfigSection, Delta, SendNowSection
from protocol.transcript.retention import STANDARD, Bounds, Retention
from protocol.transcript.snapshots import take_snapshot
from tests.protocol.transcript import script
from tests.protocol.transcript.script import ROOMY, carried_over, fold_on, folded

STRINGS = ("", "a", 'é"\n', "😀😀😀", "x" * 40)
CONTENT = [
    *(kind(string) for kind in (script.text, script.thought) for string in STRINGS * 2),
    *(script.tool(tool_id, title=string) for tool_id in ("", "a", "b", "c") for string in STRINGS),
    *(script.compaction(phase) for phase in ("started", "ended")),
    ev.UserEvent("u"),
    ev.NoticeEvent(ev.Notice("wait", until="later")),
    ev.NoticeEvent(ev.Notice("again", retracts=9999)),
]
STATE = [
    *(script.started("hi", origin=origin) for origin in ("submit", "send_now")),
    script.ended(synthetic=True, err="e"),
    *map(script.foreign, (True, False)),
    *map(script.replay, ("start", "end")),
    ev.DoneEvent("cancelled"),
    ev.ErrorEvent(ev.Err("e", "rpc", 1)),
    *(script.todos(*[status] * n) for status in ("pending", "completed") for n in (1, 2)),
    *(script.queue(change, row, 1) for change in ("queued", "moved", "sent") for row in "ab"),
    *(script.subagent(change, agent) for change in ("spawned", "finished") for agent in "st"),
    ev.PermissionEvent(Permission("a")),
    ev.QuestionEvent(Question("b", questions=(QuestionItem("1", "why?"),))),
    ev.PlanEvent(Plan("c", plan="steps")),
    *(ev.AskEndEvent(AskEnd(ask_id, outcome="answered")) for ask_id in "abc"),
    ev.MetaEvent(Delta(title="t", send_now=SendNowSection(True), catalog=CatalogSection(2))),
    ev.MetaEvent(Delta(title="", config=ConfigSection(), catalog=CatalogSection(1), detail="d")),
]
EVENTS = [*CONTENT, *STATE, *(replace(e, agent=agent) for e in CONTENT for agent in "sst")]
bounds = st.builds(Bounds, st.integers(1, 8), st.integers(10, 200), st.integers(8, 50))
retentions = st.just(STANDARD) | st.builds(Retention, bounds, bounds, st.integers(1, 2))


def public_state(model):
    attributes = {name: value for name, value in vars(model).items() if name[0] != "_"}
    orders = {name: list(attributes[name]) for name in ("subs", "asks", "agents")}
    return attributes | {"main": None, "subs": None, "orders": orders}


def hidden_state(transcript):
    slots = [(slot.weight, slot.tool_id) for slot in transcript.slots()]
    return slots, transcript.trimmed, transcript.compacting, transcript.open_kind


def assert_same(client, host, snapshot_seq):
    assert public_state(client) == public_state(host)
    pairs = zip([client.main, *client.subs.values()], [host.main, *host.subs.values()], strict=True)
    for ours, whole in pairs:
        missing = len(whole.entries) - len(ours.entries)
        assert hidden_state(ours) == hidden_state(whole)
        assert ours.entries[:] == whole.entries[missing:]
        assert ours.windowed == (missing > 0)
        assert all(int(entry.id.split(".")[0]) <= snapshot_seq for entry in whole.entries[:missing])


def attached(host, share, agent_id, retention):
    """A client whose budget was `share` of the whole, or as little more as is accepted."""
    budget = int(len(encode(take_snapshot(host, ROOMY))) * share)
    while True:
        try:
            return carried_over(host, budget, agent_id if agent_id in host.subs else "", retention)
        except Refusal:
            budget += 150


@settings(max_examples=150)
@given(st.randoms(use_true_random=True), retentions, st.sampled_from([0.3, 0.5, 0.7, 0.9, 1]))
def test_at_any_cut_and_budget(random, retention, share):
    chosen = random.choices(EVENTS + STATE * 2, k=60)
    events = [replace(event, at=f"time {index}") for index, event in enumerate(chosen)]
    cut = random.randrange(len(events))
    host = folded(*events[:cut], incarnation="i", retention=retention)
    client = attached(host, share, random.choice(["", "s", "t"]), retention)
    assert share < 1 or not any(each.windowed for each in (client.main, *client.subs.values()))
    assert_same(client, host, cut)
    fold_on(client, *(decode(ev.Event, encode(event)) for event in events[cut:]))
    assert_same(client, folded(*events, incarnation="i", retention=retention), cut)
