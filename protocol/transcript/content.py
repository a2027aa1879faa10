"""The events that act alike on the main transcript and on a sub-agent's."""

from typing import TypeAlias, assert_never

from protocol.control import events as ev
from protocol.control.snapshot import Compacting, Entry
from protocol.control.tools import Tool
from protocol.times import Time
from protocol.transcript import notes
from protocol.transcript.transcript import Transcript

Content: TypeAlias = (
    ev.TextEvent
    | ev.ThoughtEvent
    | ev.ToolEvent
    | ev.CommandEvent
    | ev.CompactionEvent
    | ev.NoticeEvent
)


def fold_content(transcript: Transcript, event: Content) -> None:
    match event:
        case ev.TextEvent():
            transcript.stream("assistant", event.text, event.at)
        case ev.ThoughtEvent():
            transcript.stream("thought", event.text, event.at)
        case ev.ToolEvent(tool):
            if not writes_todos(tool):
                transcript.put_tool(tool, tool.at or event.at)
        case ev.CommandEvent():
            transcript.note(notes.command_note(event.command), event.at)
        case ev.CompactionEvent():
            _compaction(transcript, event.compaction, event.at)
        case ev.NoticeEvent(notice):
            transcript.retract(notice.retracts)
            transcript.append(Entry("", "note", notice.text, end=notice.until), event.at)
        case _:
            assert_never(event)


def writes_todos(tool: Tool) -> bool:
    """Such a call has no entry: the todo list shows what it did."""
    return tool.tool_name == "updateTodos" or tool.title.startswith("Update TODOs")


def _compaction(transcript: Transcript, compaction: ev.Compaction, at: Time) -> None:
    if compaction.phase == "started":
        transcript.close(at)
        transcript.set_compacting(Compacting(at, compaction.reason))
    elif compaction.phase == "ended":
        transcript.set_compacting(None)
        transcript.note(notes.compaction_note(compaction), at)
