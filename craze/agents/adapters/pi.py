"""The adapter for `pi --mode json`. Pi has no approvals, so read-only takes its tools away."""

from collections.abc import Sequence

from craze.agents.adapters.adapter import JsonLinesAdapter
from craze.agents.adapters.builtin_tools import text_of_result, tool_call
from protocol.acp.calls import dig, dig_number, dig_text
from protocol.acp.updates import ToolUpdate
from protocol.control.events import ThoughtEvent
from protocol.control.settings import Spend
from protocol.control.tools import ToolStatus


class PiAdapter(JsonLinesAdapter):
    EFFORTS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")

    def arguments(self, configured: Sequence[str]) -> list[str]:
        """Build the command.

        `--no-approve` keeps Pi from running an untrusted folder's extensions.
        """
        invocation = self.invocation
        options = {
            "--tools": "read,grep,find,ls" if invocation.level == "read-only" else "",
            "--model": invocation.model,
            "--thinking": invocation.effort,
            "--session": invocation.session_id,
        }
        given = [word for pair in options.items() if pair[1] for word in pair]
        trust = [] if "--approve" in configured else ["--no-approve"]
        return [*configured, "--mode", "json", *trust, *given]

    def on_message(self, message: object) -> None:
        tool_id = dig_text(message, "toolCallId")
        match dig_text(message, "type"):
            case "session":
                self.session_id = dig_text(message, "id")
            case "message_update":
                self._on_delta(dig(message, "assistantMessageEvent"))
            case "message_end" if dig_text(message, "message", "role") == "assistant":
                self._on_answer(dig(message, "message"))
            case "tool_execution_start":
                self.has_output = True
                name = dig_text(message, "toolName")
                self.tools.apply(tool_call(tool_id, name, dig(message, "args")))
            case "tool_execution_update":
                self._on_output(tool_id, "in_progress", dig(message, "partialResult"))
            case "tool_execution_end":
                status: ToolStatus = "failed" if dig(message, "isError") else "completed"
                self._on_output(tool_id, status, dig(message, "result"))

    def _on_delta(self, event: object) -> None:
        if (kind := dig_text(event, "type")) == "text_delta":
            self.add_text(dig_text(event, "delta"))
        elif kind == "thinking_delta":
            self.reports.stream(ThoughtEvent, dig_text(event, "delta"))

    def _on_output(self, tool_id: str, status: ToolStatus, result: object) -> None:
        if tool := self.tools.get(tool_id):
            stream = "stdout" if tool.kind == "execute" else "content"
            output = {
                stream: text_of_result(dig(result, "content")),
                "exit_code": dig(result, "structuredContent", "exit_code"),
            }
            self.tools.apply(ToolUpdate(tool_id, status=status, raw_output=output))

    def _on_answer(self, answer: object) -> None:
        """Read an answer's error and usage.

        Pi exits with 0 after a model error, so the error is kept. A later answer clears it, since
        that means that a retry has worked.
        """
        failed = dig_text(answer, "stopReason") == "error"
        self.error = dig_text(answer, "errorMessage") or "the turn failed" if failed else ""
        usage, names = (
            dig(answer, "usage"),
            ("input", "output", "reasoning", "cacheRead", "cacheWrite"),
        )
        sent, output, reasoning, read, written = (dig_number(usage, name) or 0 for name in names)
        self.meter.add_tokens(Spend(sent, output, reasoning, read, written))
        if total := dig_number(usage, "totalTokens"):
            self.meter.set_context(total, 0)
        if isinstance(cost := dig(usage, "cost", "total"), float):
            self.meter.add_cost(cost)
        self.reports.add(self.meter.event)
