"""Turning a session's events, transcript and settings into ACP's updates. No I/O.

ACP has no update for a remark of the program's own. So what craze has to say, such as that a usage
limit holds the turn, goes out as a marked paragraph of the agent's text.
"""

import posixpath
from collections.abc import Iterable, Iterator

from craze.client.display.markdown_chunks import fenced
from craze.client.display.models import modes_of
from craze.client.display.settings import SettingRow, setting_rows
from craze.client.display.tools import command_of, output_of, shown_status
from craze.client.mirror import Mirror
from craze.system.terminal_text import strip_controls
from protocol.acp import editor
from protocol.acp.prompts import TextBlock
from protocol.acp.updates import (
    MESSAGE,
    THOUGHT,
    USER,
    CommandsUpdate,
    Cost,
    InfoUpdate,
    ModeUpdate,
    OptionsUpdate,
    PlanUpdate,
)
from protocol.codec import to_json
from protocol.control import events as ev
from protocol.control.settings import PICO_PER_USD, SlashSection
from protocol.control.snapshot import Entry
from protocol.control.tools import Diff, Todo, Tool, writes_todos
from protocol.transcript import notes, shell_context
from protocol.transcript.model import SessionModel

RECOVER = editor.OfferedCommand("recover", "Go on with an interrupted turn")
_CHUNK_KINDS = {"user": USER, "assistant": MESSAGE, "thought": THOUGHT}
_TOOL_KINDS = ("read", "edit", "delete", "move", "search", "execute", "think", "fetch")
_STATUSES = {
    "pending": "pending",
    "in_progress": "in_progress",
    "completed": "completed",
    "failed": "failed",
    "cancelled": "failed",
}
_TASK_STATUSES = {"in_progress": "in_progress", "completed": "completed", "cancelled": "completed"}


def remark(text: str) -> editor.ChunkUpdate:
    return _chunk(MESSAGE, f"\n\n[craze] {text}\n\n")


def user_message(text: str) -> editor.ChunkUpdate:
    return _chunk(USER, shell_context.strip(text))


def shown_text(text: str) -> editor.ShownText:
    return editor.ShownText(TextBlock(strip_controls(text)))


def shown_diffs(diffs: Iterable[Diff], workspace: str) -> list[editor.ShownDiff]:
    return [
        editor.ShownDiff(posixpath.join(workspace, diff.path), diff.new_text, diff.old_text)
        for diff in diffs
    ]


def tool_kind(tool: Tool) -> str:
    return tool.kind if tool.kind in _TOOL_KINDS else "other"


class UpdateWriter:
    """Remembers what an editor has been sent, so that only news follows."""

    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._announced_tools: set[str] = set()
        self._sent_state: dict[type, object] = {}

    def of_history(self, model: SessionModel) -> Iterator[object]:
        if model.main.trimmed or model.main.windowed:
            yield remark("the start of this session is not shown; `craze logs` has it")
        for entry in model.main.entries:
            yield from self._of_entry(entry)

    def of_event(self, event: ev.Event) -> Iterator[object]:
        """What an event adds to the transcript. Turns' starts and ends are the caller's to show."""
        match event:
            case ev.TextEvent(text):
                yield _chunk(MESSAGE, text)
            case ev.ThoughtEvent(text):
                yield _chunk(THOUGHT, text)
            case ev.UserEvent(text, interjection=True):
                yield user_message(text)
            case ev.ToolEvent(tool) if not writes_todos(tool):
                yield self._of_tool(tool)
            case ev.NoticeEvent(notice) if notice.text:
                yield remark(notice.text)
            case ev.CompactionEvent(compaction) if compaction.phase == "ended":
                yield remark(notes.compaction_note(compaction))
            case ev.ForeignTurnEvent(foreign) if foreign.running:
                yield remark(notes.foreign_turn_note(foreign.reason))
            case ev.MetaEvent(state) if state:
                yield from map(remark, filter(None, (state.detail, state.index_err)))

    def of_state(self, mirror: Mirror) -> Iterator[object]:
        """The settings, commands, tasks and usage that have changed since the last call."""
        for update in _state_updates(mirror):
            if update != self._sent_state.get(type(update), PlanUpdate(())):
                self._sent_state[type(update)] = update
                yield update

    def _of_entry(self, entry: Entry) -> Iterator[object]:
        if entry.tool:
            yield self._of_tool(entry.tool)
        elif entry.plan:
            yield _chunk(MESSAGE, f"\n\n{entry.plan.plan or entry.plan.overview}\n\n")
        elif entry.kind in _CHUNK_KINDS:
            yield _chunk(_CHUNK_KINDS[entry.kind], entry.text)
        else:
            yield remark(entry.text)

    def _of_tool(self, tool: Tool) -> editor.ShownCall:
        is_new = tool.id not in self._announced_tools
        self._announced_tools.add(tool.id)
        output = output_of(tool)
        texts = [shown_text(fenced(output))] if output else []
        return editor.ShownCall(
            tool.id,
            "tool_call" if is_new else "tool_call_update",
            title=strip_controls(tool.title or tool.tool_name or tool.kind) or "tool",
            kind=tool_kind(tool),
            status=_STATUSES.get(shown_status(tool), ""),
            content=(*shown_diffs(tool.diffs, self._workspace), *texts),
            locations=tuple(
                editor.ShownPath(posixpath.join(self._workspace, path)) for path in tool.locations
            ),
            raw_input={"command": command_of(tool)} if tool.kind == "execute" else None,
        )


def offered_settings(mirror: Mirror, session_id: str = "") -> editor.OfferedSettings:
    modes = tuple(editor.OfferedMode(m.id, m.name or m.id, m.description) for m in modes_of(mirror))
    current = mirror.model.settings.mode or ""
    options = tuple(map(_offered_option, setting_rows(mirror)))
    offered_modes = editor.OfferedModes(current, modes) if modes else None
    return editor.OfferedSettings(options, offered_modes, session_id)


def option_id(row: SettingRow) -> str:
    """An agent's own option keeps its id, unless craze's has that one."""
    return "agent_permissions" if row.option_id == "permissions" else row.option_id or row.kind


def _offered_option(row: SettingRow) -> editor.OfferedOption:
    values = [editor.OfferedValue(*choice) for choice in row.choices]
    if all(value.value != row.current for value in values):
        values.insert(0, editor.OfferedValue(row.current, row.current or "Default"))
    category = row.kind if row.kind in ("mode", "model") else ""
    if row.label == "effort":
        category = "thought_level"
    name = row.label.capitalize()
    return editor.OfferedOption(option_id(row), name, row.current, tuple(values), category)


def _state_updates(mirror: Mirror) -> Iterator[object]:
    settings, offered = mirror.model.settings, offered_settings(mirror)
    yield OptionsUpdate(tuple(map(to_json, offered.config_options)))
    if offered.modes:
        yield ModeUpdate(offered.modes.current_mode_id)
    yield CommandsUpdate(tuple(map(to_json, _commands(settings.slash or SlashSection()))))
    yield PlanUpdate(tuple(to_json(_task(todo)) for todo in mirror.model.todos))
    if settings.title:
        yield InfoUpdate(settings.title)
    if usage := settings.usage:
        dollars = settings.whole_spend.cost_pico_usd / PICO_PER_USD
        cost = Cost(dollars, "USD") if dollars else None
        yield editor.ShownUsage(usage.context_tokens, usage.context_window, cost)


def _commands(slash: SlashSection) -> Iterator[editor.OfferedCommand]:
    """The commands that go to the agent as prompts. An editor has controls for the rest."""
    yield RECOVER
    for row in slash.items:
        if row.run and row.run.kind == "prompt" and row.name != RECOVER.name:
            hint = {"hint": row.run.arg_hint or "arguments"}
            yield editor.OfferedCommand(row.name, row.description, hint)


def _task(todo: Todo) -> editor.ShownTask:
    """ACP has no cancelled task, so its text says that."""
    content = f"{todo.content} (cancelled)" if todo.status == "cancelled" else todo.content
    return editor.ShownTask(content, _TASK_STATUSES.get(todo.status, "pending"))


def _chunk(kind: str, text: str) -> editor.ChunkUpdate:
    return editor.ChunkUpdate(kind, TextBlock(strip_controls(text)))
