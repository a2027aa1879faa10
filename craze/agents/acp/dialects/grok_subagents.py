"""Grok's sub-agents, whose updates share the parent's pipe from `spawned` until `finished`."""

from dataclasses import replace

from craze.agents.acp.run import AcpRun
from craze.agents.tool_caps import capped_prompt, capped_title
from protocol.acp.calls import dig, dig_text
from protocol.acp.grok import NotificationUpdate, SessionNotification
from protocol.acp.updates import ToolUpdate
from protocol.control.events import SubagentChange, SubagentEvent
from protocol.control.tools import EndStatus, Subagent, Task, Tool
from protocol.text import KIB, truncate_bytes

MOST_AT_ONCE = 64
_END_STATUSES: dict[str, EndStatus] = {"completed": "completed", "cancelled": "cancelled"}
_RESULT_BYTES = 256 * KIB


class GrokSubagents:
    def __init__(self, run: AcpRun) -> None:
        self._run = run
        self._running: dict[str, Subagent] = {}
        self._unclaimed: dict[tuple[str, str], Task] = {}
        """The calls of `spawn_subagent` that are not yet matched to a sub-agent, by agent and id.
        """

    def refine(self, tool: Tool, update: ToolUpdate, agent: str) -> Tool:
        if tool.tool_name != "spawn_subagent":
            return tool
        given, task = update.raw_input, tool.task or Task()
        task = replace(
            task,
            description=capped_title(dig_text(given, "description")) or task.description,
            prompt=capped_prompt(dig_text(given, "prompt")) or task.prompt,
            subagent_type=capped_title(dig_text(given, "subagent_type")) or task.subagent_type,
            background=dig(given, "background") is True or task.background,
        )
        if not task.agent_id:
            self._unclaimed[agent, tool.id] = task
        if len(self._unclaimed) > MOST_AT_ONCE:
            del self._unclaimed[next(iter(self._unclaimed))]
        return replace(tool, task=task)

    def on_news(self, message: SessionNotification) -> None:
        news = message.update
        row = self._running.get(news.child_session_id or news.subagent_id)
        if news.kind == "subagent_spawned":
            self._spawn(news, self._run.children.get(message.session_id, ""))
        elif news.kind == "subagent_progress" and row:
            self._show(_counted(row, news), "progress")
        elif news.kind == "subagent_finished" and row:
            status = _END_STATUSES.get(news.status, "failed")
            output, error = (
                truncate_bytes(text, _RESULT_BYTES) for text in (news.output, news.error)
            )
            self._finish(replace(_counted(row, news), status=status, output=output, error=error))

    def abandon(self) -> None:
        for row in list(self._running.values()):
            self._finish(replace(row, status="failed", error="the agent has exited"))

    def _spawn(self, news: NotificationUpdate, parent: str) -> None:
        if not (child := news.child_session_id or news.subagent_id):
            return
        if len(self._running) >= MOST_AT_ONCE:
            line = f"more than {MOST_AT_ONCE} sub-agents at once: {child} is not shown"
            self._run.reports.log("subagent_warning", line)
            return
        tool_id, task = self._claim(parent, news.description)
        self._run.children[child] = child
        row = Subagent(
            id=child,
            attempt_id=news.attempt_id,
            parent_id=parent,
            tool_call_id=tool_id,
            description=capped_title(news.description) or task.description,
            subagent_type=news.subagent_type or task.subagent_type,
            model=news.model,
            status="running",
            prompt=task.prompt,
            transcript=True,
            background=task.background,
        )
        self._show(row, "spawned")

    def _claim(self, parent: str, description: str) -> tuple[str, Task]:
        """Find the call that spawned a sub-agent. Grok does not name it, so match descriptions."""
        keys = [key for key in self._unclaimed if key[0] == parent]
        keys.sort(key=lambda key: self._unclaimed[key].description != description)
        return (keys[0][1], self._unclaimed.pop(keys[0])) if keys else ("", Task())

    def _finish(self, row: Subagent) -> None:
        if row.status in ("failed", "cancelled"):
            self._run.tools.end_unfinished(row.status, row.id)
        self._show(row, "finished")
        del self._running[row.id], self._run.children[row.id]

    def _show(self, row: Subagent, change: SubagentChange) -> None:
        """Report the sub-agent's row, and copy its state to the tool call that spawned it."""
        self._running[row.id] = row
        self._run.reports.add(SubagentEvent(row, change))
        if (tool := self._run.tools.get(row.tool_call_id, row.parent_id)) and tool.task:
            facts = replace(tool.task, model=row.model, agent_id=row.id, status=row.status)
            task = replace(facts, duration_ms=row.duration_ms if change == "finished" else 0)
            self._run.tools.put(replace(tool, task=task), row.parent_id)


def _counted(row: Subagent, news: NotificationUpdate) -> Subagent:
    """Update a row with the counts in `news`."""
    return replace(
        row,
        duration_ms=news.duration_ms or row.duration_ms,
        turns=news.turns or news.turn_count or row.turns,
        tool_calls=news.tool_calls or news.tool_call_count or row.tool_calls,
        tokens_used=news.tokens_used or row.tokens_used,
        tools_used=news.tools_used or row.tools_used,
    )
