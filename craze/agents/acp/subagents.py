"""Sub-agents in ACP's draft form, as Claude and Codex send them: each is a session of its own."""

from dataclasses import replace

from craze.agents.acp.run import AcpRun
from craze.agents.tool_caps import capped_content, capped_prompt, capped_title
from protocol.acp.calls import dig_text, readable
from protocol.acp.sessions import Option
from protocol.acp.updates import (
    OptionsUpdate,
    SubagentMessageUpdate,
    SubagentUpdate,
    ToolCall,
    Update,
    text_of_block,
)
from protocol.control.events import SubagentChange, SubagentEvent, UserEvent
from protocol.control.tools import EndStatus, Subagent, Task, Tool
from protocol.text import KIB, MIB, truncate_bytes

_MOST_REMEMBERED = 256
_RESULT_BYTES = 256 * KIB
_END_STATUSES: dict[str, EndStatus] = {"cancelled": "cancelled", "error": "failed"}


class AcpSubagents:
    """Finished ones are remembered too: a reply follows the end, and a message starts one again."""

    def __init__(self, run: AcpRun) -> None:
        self._run = run
        self._rows: dict[str, Subagent] = {}

    def receive(self, update: Update, agent: str) -> None:
        """Take what an update says of sub-agents. It came in the session of `agent`."""
        row = self._rows.get(agent)
        if isinstance(update, SubagentUpdate):
            self._change_state(update, agent)
        elif isinstance(update, SubagentMessageUpdate):
            self._on_message(update, agent)
        elif row is None or row.status != "running":
            pass
        elif isinstance(update, ToolCall):
            activity = capped_title(update.title)
            self._show(replace(row, tool_calls=row.tool_calls + 1, activity=activity), "progress")
        elif isinstance(update, OptionsUpdate):
            values = {o.id: o.current_value for o in readable(Option, update.config_options)}
            model, kind = (capped_title(dig_text(values, name)) for name in ("model", "agent"))
            if (changed := replace(row, model=model, subagent_type=kind)) != row:
                self._show(changed, "progress")

    def _change_state(self, update: SubagentUpdate, parent: str) -> None:
        state, child = dig_text(update.state, "state"), update.session_id
        has_ended = state in ("idle", "unknown")
        row = self._rows.get(child)
        if row is None or (row.status != "running" and state and not has_ended):
            if child in ("", self._run.session_id) or not (row or self._make_room(child)):
                return
            self._run.children[child] = child
            title = capped_title(update.title) or (row.description if row else "")
            row = Subagent(child, parent_id=parent, description=title, transcript=True)
            self._show(row := replace(row, status="running"), "spawned")
        elif (title := capped_title(update.title)) not in ("", row.description):
            self._show(row := replace(row, description=title), _change_of(row))
        if has_ended and row.status == "running":
            status = _END_STATUSES.get(dig_text(update.state, "stopReason"), "completed")
            error = capped_content(dig_text(update.state, "error", "message"))
            if state == "unknown":
                status, error = "failed", "the agent has lost track of it"
            if status != "completed":
                self._run.tools.end_unfinished(status, child)
            self._show(replace(row, status=status, error=error, activity=""), "finished")

    def _make_room(self, child: str) -> bool:
        """Forget the oldest finished sub-agent if need be, and say whether there is room."""
        if len(self._rows) < _MOST_REMEMBERED:
            return True
        for row in self._rows.values():
            if row.status != "running":
                del self._rows[row.id], self._run.children[row.id]
                return True
        line = f"more than {_MOST_REMEMBERED} sub-agents at once: {child} is not shown"
        self._run.reports.log("subagent_warning", line)
        return False

    def _on_message(self, message: SubagentMessageUpdate, agent: str) -> None:
        """Handle a task or a result. Each is sent in the sessions of both its ends."""
        texts = [text_of_block(block) for block in message.content] or [""]
        recipient = self._rows.get(message.recipient_session_id)
        sender = self._rows.get(message.sender_session_id)
        if sender and sender.parent_id == agent == (recipient.id if recipient else ""):
            # Claude puts a list of the tools that were used before the result itself.
            row = replace(sender, output=truncate_bytes(texts[-1], _RESULT_BYTES))
            self._show(row, _change_of(row))
        elif recipient and recipient.id == agent:
            self._run.reports.add(UserEvent(truncate_bytes("\n".join(texts), MIB), agent=agent))
        elif recipient and recipient.status == "running" and not recipient.tool_call_id:
            prompt = capped_prompt("\n".join(texts))
            row = replace(recipient, prompt=prompt, tool_call_id=message.message_id)
            self._show(row, "progress")

    def _show(self, row: Subagent, change: SubagentChange) -> None:
        """Report the row. The agent hides the call that started it, so that is made up here."""
        self._rows[row.id] = row
        self._run.reports.add(SubagentEvent(row, change))
        if not row.tool_call_id:
            return
        task = Task(
            row.description, row.prompt, row.model, row.id, row.subagent_type, status=row.status
        )
        call = Tool(
            id=row.tool_call_id,
            name=row.description,
            status="in_progress" if row.status == "running" else row.status,
            kind="other",
            title=row.description,
            content_text=capped_content(row.output or row.error),
            task=task,
        )
        self._run.tools.put(call, row.parent_id)


def _change_of(row: Subagent) -> SubagentChange:
    """News of a sub-agent that has ended is reported as its end once more."""
    return "progress" if row.status == "running" else "finished"
