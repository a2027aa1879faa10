"""Cursor's sub-agents, pieced together from a tool call and a receipt that come in either order."""

from dataclasses import replace

from craze.agents.acp.run import AcpRun
from craze.agents.tool_caps import capped_prompt, capped_title
from protocol.acp.calls import dig, dig_number, dig_text
from protocol.acp.cursor import TaskReceipt, subagent_type
from protocol.acp.updates import ToolUpdate
from protocol.control.events import SubagentEvent
from protocol.control.tools import RUNNING_STATUSES, Subagent, Task, Tool

_MOST_REMEMBERED = 256


class CursorTasks:
    def __init__(self, talk: AcpRun) -> None:
        self._talk = talk
        self._receipts: dict[str, TaskReceipt] = {}
        self._rows: dict[str, Subagent] = {}

    def receive(self, receipt: TaskReceipt) -> None:
        self._receipts[receipt.tool_call_id] = receipt
        if len(self._receipts) > _MOST_REMEMBERED:
            del self._receipts[next(iter(self._receipts))]
        if self._talk.tools.get(receipt.tool_call_id):
            self._talk.tools.apply(ToolUpdate(receipt.tool_call_id))

    def refine(self, tool: Tool, update: ToolUpdate) -> Tool:
        receipt = self._receipts.pop(tool.id, None)
        if not (receipt or tool.task or tool.tool_name == "task" or tool.title.startswith("Task:")):
            return tool
        task = _described(tool.task or Task(), tool, update)
        tool = replace(tool, task=_received(task, receipt) if receipt else task)
        self._show(_row(tool))
        return tool

    def _show(self, row: Subagent) -> None:
        """A receipt that comes after the end finishes the row again, with more detail."""
        known = self._rows.pop(row.id, None)
        if known is None:
            self._talk.outbox.add(SubagentEvent(replace(row, status="running"), "spawned"))
        if row != known and (known or row.status != "running"):
            change = "progress" if row.status == "running" else "finished"
            self._talk.outbox.add(SubagentEvent(row, change))
        self._rows[row.id] = row
        if len(self._rows) > _MOST_REMEMBERED:
            del self._rows[next(iter(self._rows))]


def _described(task: Task, tool: Tool, update: ToolUpdate) -> Task:
    given = update.raw_input
    return replace(
        task,
        description=capped_title(dig_text(given, "description"))
        or task.description
        or tool.title.removeprefix("Task:").strip(),
        prompt=capped_prompt(dig_text(given, "prompt")) or task.prompt,
        subagent_type=subagent_type(dig(given, "subagentType")) or task.subagent_type,
        duration_ms=task.duration_ms or dig_number(update.raw_output, "durationMs") or 0,
        status="running" if tool.status in RUNNING_STATUSES else tool.status,
    )


def _received(task: Task, receipt: TaskReceipt) -> Task:
    return replace(
        task,
        description=capped_title(receipt.description) or task.description,
        prompt=capped_prompt(receipt.prompt) or task.prompt,
        subagent_type=subagent_type(receipt.subagent_type) or task.subagent_type,
        model=receipt.model,
        agent_id=receipt.agent_id,
        duration_ms=int(receipt.duration_ms) or task.duration_ms,
        receipt=True,
    )


def _row(tool: Tool) -> Subagent:
    task = tool.task or Task()
    return Subagent(
        id=tool.id,
        tool_call_id=tool.id,
        description=task.description,
        subagent_type=task.subagent_type,
        model=task.model,
        status=task.status,
        prompt=task.prompt,
        output=(tool.output and tool.output.content) or tool.content_text,
        duration_ms=task.duration_ms,
    )
