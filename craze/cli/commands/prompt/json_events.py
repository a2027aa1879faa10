"""`craze prompt --json`: which line each event becomes. No I/O."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any, TypeVar

from craze.cli.commands.prompt import lines
from craze.cli.output.json_lines import escaped
from protocol.codec import to_json
from protocol.control import events
from protocol.control.tools import Output, Tool
from protocol.json_text import dumps
from protocol.text import ELLIPSIS, head

T = TypeVar("T")
_OUTPUT_BYTES = 2048


class JsonLines:
    def render(self, batch: Iterable[tuple[int, events.Event]]) -> bytes:
        return _encoded(filter(None, (line_for(seq, event) for seq, event in batch)))

    def end_line(self) -> bytes:
        return b""

    def own_error(self, message: str) -> bytes:
        return _encoded([lines.ErrorLine(message=message)])


def line_for(seq: int, event: events.Event) -> lines.Line | None:
    """None for an event that a script has no use for."""
    match event:
        case events.TextEvent():
            return lines.TextLine(seq, event.text, event.agent)
        case events.ThoughtEvent():
            return lines.ThoughtLine(seq, event.text, event.agent)
        case events.NoticeEvent(notice) if notice.retracts > 0:
            return lines.RetractLine(seq, notice.retracts, event.agent)
        case events.UserEvent():
            return lines.UserLine(seq, event.text, event.agent, event.interjection)
        case events.ToolEvent():
            return _tool_line(seq, event.agent, event.tool)
        case events.TodosEvent():
            todos = tuple(_copy(lines.TodoPart, todo) for todo in event.todos)
            return lines.TodosLine(seq, todos, event.agent)
        case events.PermissionEvent(permission=ask):
            return lines.PermissionLine(seq, ask.tool, tuple(o.option_id for o in ask.options))
        case events.QuestionEvent():
            return _copy(lines.QuestionLine, event.question, seq=seq)
        case events.PlanEvent():
            return _copy(lines.PlanLine, event.plan, seq=seq)
        case events.MetaEvent() if event.text:
            return lines.TitleLine(seq, event.text)
        case events.DoneEvent():
            return lines.DoneLine(seq, event.stop_reason)
        case events.ErrorEvent():
            return lines.ErrorLine(seq, event.err.message)
    return _lifecycle_line(seq, event)


def _lifecycle_line(seq: int, event: events.Event) -> lines.Line | None:
    match event:
        case events.SubagentEvent(subagent=child, subagent_change=change):
            return _copy(lines.SubagentLine, child, seq=seq, event=change, tokens=child.tokens_used)
        case events.CommandEvent(command=events.Expansion(command, path, text)) if command:
            name = command.bare
            return _copy(lines.CommandLine, command, seq=seq, name=name, path=path, text=text)
        case events.QueueEvent(queue=row, queue_change=change, queue_pos=position):
            return _copy(lines.QueueLine, row, seq=seq, event=change, position=position)
        case events.ForeignTurnEvent(foreign_turn=turn):
            change = "started" if turn.running else "ended"
            return lines.ForeignTurnLine(seq, change, turn.id, turn.text)
        case events.CompactionEvent(compaction=step):
            return _copy(lines.CompactionLine, step, seq=seq, agent=event.agent, error=step.err)
    return None


def _tool_line(seq: int, agent: str, tool: Tool) -> lines.ToolLine:
    output = _output_part(tool.output) if tool.output else None
    diffs = tuple(_copy(lines.DiffPart, diff) for diff in tool.diffs)
    task = _copy(lines.TaskPart, tool.task) if tool.task else None
    return _copy(lines.ToolLine, tool, seq=seq, agent=agent, output=output, diffs=diffs, task=task)


def _output_part(output: Output) -> lines.OutputPart:
    def start_of(kept: str, start: str = "") -> str:
        """Long output is kept by its end, with a little of its start set aside."""
        lost_its_start = output.truncated and kept.startswith(ELLIPSIS)
        return head(start if lost_its_start and start else kept, _OUTPUT_BYTES)

    return lines.OutputPart(
        exit_code=output.exit_code,
        stdout=start_of(output.stdout, output.stdout_head),
        stderr=start_of(output.stderr, output.stderr_head),
        content=start_of(output.content),
    )


def _copy(kind: type[T], source: object, /, **others: object) -> T:
    """A `kind` whose fields, but for `others`, are those of the same name in `source`."""
    declared: Any = kind
    names = (field.name for field in fields(declared) if field.name not in others)
    return kind(**{name: getattr(source, name) for name in names}, **others)


def _opened_by_type_and_seq(line: lines.Line) -> object:
    members = to_json(line)
    return {"type": members["type"], "seq": line.seq, **members} if line.seq else members


def _encoded(found: Iterable[lines.Line]) -> bytes:
    text = b"".join(dumps(_opened_by_type_and_seq(line)) + b"\n" for line in found).decode()
    return escaped(text).encode()
