"""The adapter for `codex exec --json`, which prints whole items and runs in Codex's own sandbox."""

from collections.abc import Sequence

from craze.agents.adapters.adapter import JsonLinesAdapter, option
from protocol.acp.calls import dig, dig_list, dig_number, dig_text, unwrap_error
from protocol.acp.updates import ToolUpdate
from protocol.control.events import ThoughtEvent, TodosEvent
from protocol.control.settings import Spend
from protocol.control.tools import EndStatus, Todo

_SANDBOXES = {"read-only": "read-only", "full": "danger-full-access"}
_STATUSES: dict[str, EndStatus] = {
    "completed": "completed",
    "failed": "failed",
    "declined": "failed",
}


class CodexAdapter(JsonLinesAdapter):
    EFFORTS = ("low", "medium", "high", "xhigh", "max")
    _just_spoke = False

    def arguments(self, configured: Sequence[str]) -> list[str]:
        invocation = self.invocation
        return [
            *(*configured, "exec", "--json", "--skip-git-repo-check"),
            *option("--sandbox", _SANDBOXES.get(invocation.level, "workspace-write")),
            # A command that a rule allows would run outside that sandbox.
            *(("--ignore-rules",) if invocation.level == "read-only" else ()),
            *option("--model", invocation.model),
            *option(
                "--config", invocation.effort and f'model_reasoning_effort="{invocation.effort}"'
            ),
            *(("resume", invocation.session_id) if invocation.session_id else ()),
            "-",
        ]

    def on_message(self, message: object) -> None:
        match dig_text(message, "type"):
            case "thread.started":
                self.session_id = dig_text(message, "thread_id")
            case "item.started" | "item.updated" | "item.completed" as kind:
                self._on_item(dig(message, "item"), finished=kind == "item.completed")
            case "turn.completed":
                self.error = ""  # Codex reports an error for each attempt that it retries.
                self._count(dig(message, "usage"))
            case "turn.failed":
                self.error = (
                    unwrap_error(dig_text(message, "error", "message")) or "the turn failed"
                )
            case "error":
                self.error = unwrap_error(dig_text(message, "message"))

    def _on_item(self, item: object, *, finished: bool) -> None:
        kind, text = dig_text(item, "type"), dig_text(item, "text")
        if kind == "agent_message" and finished:
            self.add_text(f"\n\n{text}" if self._just_spoke else text)
        elif kind == "reasoning" and finished:
            self.reports.stream(ThoughtEvent, text)
        elif kind == "error":
            self.reports.notice("agent", dig_text(item, "message"))
        elif kind == "todo_list":
            self.reports.add(TodosEvent(tuple(map(_todo, enumerate(dig_list(item, "items"), 1)))))
        elif update := _tool(item, finished):
            self.has_output = True
            self.tools.apply(update)
        if finished:
            self._just_spoke = kind == "agent_message"

    def _count(self, usage: object) -> None:
        names = ("input", "output", "reasoning_output", "cached_input")
        sent, output, reasoning, cached = (dig_number(usage, f"{n}_tokens") or 0 for n in names)
        self.meter.set_session_tokens(Spend(max(0, sent - cached), output, reasoning, cached))
        self.reports.add(self.meter.event)


def _todo(numbered: tuple[int, object]) -> Todo:
    n, item = numbered
    return Todo(
        str(n), dig_text(item, "text"), "completed" if dig(item, "completed") else "pending"
    )


def _tool(item: object, finished: bool) -> ToolUpdate | None:
    changes = tuple(dig_list(item, "changes"))
    paths = ", ".join(dig_text(change, "path") for change in changes)
    described = {
        "command_execution": ("execute", dig_text(item, "command")),
        "file_change": ("edit", f"Edit {paths}"),
        "mcp_tool_call": ("other", f"{dig_text(item, 'server')}.{dig_text(item, 'tool')}"),
        "web_search": ("fetch", f"Search {dig_text(item, 'query')}"),
    }
    if (name := dig_text(item, "type")) not in described:
        return None
    kind, title = described[name]
    return ToolUpdate(
        dig_text(item, "id"),
        title,
        name,
        kind,
        _STATUSES.get(dig_text(item, "status"), "completed" if finished else "in_progress"),
        locations=changes,
        raw_input={"command": title} if kind == "execute" else dig(item, "arguments"),
        raw_output={"stdout": dig(item, "aggregated_output"), "exit_code": dig(item, "exit_code")},
    )
