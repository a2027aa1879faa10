"""From events to `craze prompt`'s text, JSON and verdict."""

import json
import math

import pytest

from craze.cli.commands.prompt.json_output import JsonOutput
from craze.cli.commands.prompt.text_output import TextOutput
from craze.cli.commands.prompt.turn_chain import TurnChain
from protocol.control import events as e
from protocol.control.settings import Delta, PluginCommand
from protocol.control.tools import Diff, Output, Subagent, Task, Todo, Tool

TOOL, THOUGHT = e.ToolEvent(Tool("t")), e.ThoughtEvent("hm")
RETRY = e.NoticeEvent(e.Notice("again", "retry", retracts=1))
STARTED = e.TurnEvent(e.Turn("turn-1", "started"))
QUEUED, SENT = (e.QueueEvent(e.Row("q-1"), change) for change in ("queued", "sent"))


def ended(stop_reason="end_turn", **more):
    return e.TurnEvent(e.Turn("turn-1", "ended", stop_reason=stop_reason, **more))


def child(change):
    return e.SubagentEvent(Subagent("c"), change)


def numbered(items):
    return [(7, e.TextEvent(item) if isinstance(item, str) else item) for item in items]


def plain(items, *, for_terminal=False):
    output = TextOutput(for_terminal=for_terminal)
    return (output.render(numbered(items)) + output.end_line()).decode()


@pytest.mark.parametrize(
    ("items", "text"),
    [
        (["a", "b"], "ab"),
        ([TOOL, "a"], "a"),
        (["a", TOOL], "a"),
        (["a", TOOL, "b"], "a\n\nb"),
        (["a", RETRY, "a", e.NoticeEvent(e.Notice("aside")), "b"], "a\n\nab"),
        (["a\n", THOUGHT, "b"], "a\n\nb"),
        (["a\n", "\n", ended(), "b"], "a\n\nb"),
        (["a", TOOL, "", "\nb"], "a\n\nb"),
        (["a\n", TOOL, "\n\nb"], "a\n\n\nb"),
        (["a", e.ToolEvent(Tool("t"), agent="c"), e.TextEvent("x", agent="c"), "b"], "ab"),
        (["\x1b[1mbold\r\n"], "\x1b[1mbold\r\n"),
    ],
)
def test_a_paragraph_to_each_run(items, text):
    assert plain(items) == text


def test_a_terminal_gets_inert_text_and_a_last_newline():
    items = ["a\x1b]52;c;", "AAAA\x07b\x1b[", "2Jc\x9b", TOOL, "2J"]
    assert plain(items, for_terminal=True) == "abc\n\n2J\n"
    assert plain([TOOL], for_terminal=True) == ""


@pytest.mark.parametrize(
    ("event", "line"),
    [
        (e.TextEvent("hi"), '{"type":"text","seq":7,"text":"hi"}'),
        (e.ThoughtEvent("hm", agent="c"), '{"type":"thought","seq":7,"text":"hm","agent":"c"}'),
        (e.UserEvent("u", True), '{"type":"user","seq":7,"text":"u","interjection":true}'),
        (
            e.ToolEvent(Tool("c2", status="completed", diffs=(Diff("a.py", "x", "y", 3),))),
            '{"type":"tool","seq":7,"status":"completed","id":"c2",'
            '"diffs":[{"path":"a.py","added":3,"removed":0,"truncated":false}]}',
        ),
        (
            e.ToolEvent(Tool(output=Output(0), task=Task("look", "secret", agent_id="c"))),
            '{"type":"tool","seq":7,"output":{"exitCode":0,"stdout":"","stderr":""},'
            '"task":{"description":"look","agentId":"c"}}',
        ),
        (
            e.TodosEvent((Todo("1"),)),
            '{"type":"todos","seq":7,"todos":[{"id":"1","content":"","status":""}]}',
        ),
        (e.MetaEvent(Delta(), "Name"), '{"type":"title","seq":7,"title":"Name"}'),
        (e.DoneEvent("end_turn"), '{"type":"done","seq":7,"stopReason":"end_turn"}'),
        (e.ErrorEvent(e.Err("no")), '{"type":"error","seq":7,"message":"no"}'),
        (
            e.SubagentEvent(Subagent("c", tokens_used=5), "spawned"),
            '{"type":"subagent","seq":7,"event":"spawned","id":"c","tokens":5,"transcript":false}',
        ),
        (
            e.CommandEvent(e.Expansion(PluginCommand("p", "b", "d", "p:b"), "/b.md", "do")),
            '{"type":"command","seq":7,"name":"b","qualified":"p:b","plugin":"p",'
            '"path":"/b.md","text":"do"}',
        ),
        (SENT, '{"type":"queue","seq":7,"event":"sent","id":"q-1","position":0,"version":0}'),
        (
            e.ForeignTurnEvent(e.ForeignTurn("wake-1", running=True)),
            '{"type":"foreign_turn","seq":7,"event":"started","id":"wake-1"}',
        ),
        (
            e.CompactionEvent(e.Compaction("ended", "auto", 9, err="no")),
            '{"type":"compaction","seq":7,"phase":"ended","reason":"auto",'
            '"tokensBefore":9,"tokensAfter":0,"error":"no"}',
        ),
    ],
)
def test_the_line_for_an_event(event, line):
    written = JsonOutput().render([(7, event)]).decode()
    assert json.loads(written) == json.loads(line)
    assert written.split(",")[:2] == line.split(",")[:2]


def test_some_events_have_no_line():
    assert JsonOutput().render(numbered([e.MetaEvent(Delta(), mode="plan"), STARTED])) == b""


def test_json_cannot_control_a_terminal_or_split_a_line():
    written = JsonOutput().render(numbered(["é\x1b\x9b\u2028"])).decode()
    assert written == '{"type":"text","seq":7,"text":"é\\u001b\\u009b\\u2028"}\n'


def test_tool_output_is_cut_to_its_start():
    whole = Output(stdout="é" * 2000, stderr="…end", stderr_head="start…", truncated=True)
    line = json.loads(JsonOutput().render([(1, e.ToolEvent(Tool(output=whole)))]))
    assert line["output"] == {"stdout": "é" * 1024, "stderr": "start…"}


def test_a_line_of_crazes_own_has_no_seq():
    assert JsonOutput().own_error("no") == b'{"type":"error","message":"no"}\n'


def chain_after(items):
    """Each item comes a tenth of a second after the one before."""
    chain = TurnChain()
    remarks = [chain.handle(event, at / 10) for at, (_, event) in enumerate(numbered(items))]
    return chain, [remark for remark in remarks if remark]


@pytest.mark.parametrize(
    ("items", "deadline"),
    [
        ([], math.inf),
        ([QUEUED, STARTED], math.inf),
        ([STARTED, ended()], -math.inf),
        ([QUEUED, STARTED, ended(), "the agent's own turn"], 60.2),
        ([QUEUED, STARTED, SENT, ended(), STARTED], math.inf),
        ([STARTED, child("spawned"), ended(), "more"], 1.7),
        ([STARTED, child("spawned"), ended(), child("finished")], 0.55),
        ([STARTED, child("finished"), ended(), *["chatter"] * 14], 1.7),
    ],
)
def test_how_long_the_chain_waits(items, deadline):
    assert chain_after(items)[0].deadline() == pytest.approx(deadline)


@pytest.mark.parametrize(
    ("items", "failure", "remarks"),
    [
        ([STARTED, "hi", ended()], "", []),
        ([STARTED, TOOL, ended()], "", []),
        ([e.TurnEvent(e.Turn("turn-1", "started", "/compact")), ended()], "", []),
        ([STARTED, e.NoticeEvent(e.Notice("nothing", "empty_turn")), ended()], "", ["nothing"]),
        (["stray", STARTED, ended()], "", ["the agent ended the turn without any output"]),
        ([STARTED, ended("refusal")], "the turn ended early (refusal)", []),
        ([STARTED, ended("", err="it broke")], "it broke", []),
        (
            [
                e.TurnEvent(e.Turn("turn-2", "started", origin="drain")),
                ended("", err="busy", err_class="foreign_turn"),
            ],
            "",
            [],
        ),
    ],
)
def test_the_chains_verdict(items, failure, remarks):
    chain, said = chain_after(items)
    assert (chain.failure, said) == (failure, remarks)


def test_a_script_is_told_of_text_that_is_taken_back():
    line = JsonOutput().render(numbered([RETRY]))
    assert json.loads(line) == {"type": "retract", "seq": 7, "bytes": 1}
