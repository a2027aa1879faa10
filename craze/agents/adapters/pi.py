"""`pi --mode json`. Pi has no approvals, so a boundary is kept by taking its tools away."""

from collections.abc import Sequence

from craze.agents.adapters.format import JsonLines
from craze.agents.adapters.tool_names import text_of_result, tool_call
from protocol.acp.calls import dig, dig_number, dig_text
from protocol.acp.updates import ToolUpdate
from protocol.control.events import ThoughtEvent
from protocol.control.settings import Spend


class Pi(JsonLines):
    EFFORTS = ("off", "minimal", "low", "medium", "high", "xhigh")

    def arguments(self, configured: Sequence[str]) -> list[str]:
        """`--no-approve` keeps Pi from running the extensions of a folder that is not trusted."""
        call = self.call
        options = {
            "--tools": "read,grep,find,ls" if call.boundary == "read-only" else "",
            "--model": call.model,
            "--thinking": call.effort,
            "--session": call.session_id,
        }
        given = [word for pair in options.items() if pair[1] for word in pair]
        trust = [] if "--approve" in configured else ["--no-approve"]
        return [*configured, "--mode", "json", *trust, *given]

    def take(self, message: object) -> None:
        tool_id = dig_text(message, "toolCallId")
        match dig_text(message, "type"):
            case "session":
                self.session_id = dig_text(message, "id")
            case "message_update":
                self._take_delta(dig(message, "assistantMessageEvent"))
            case "message_end" if dig_text(message, "message", "role") == "assistant":
                self._take_answer(dig(message, "message"))
            case "tool_execution_start":
                self.has_output = True
                name = dig_text(message, "toolName")
                self.tools.apply(tool_call(tool_id, name, dig(message, "args")))
            case "tool_execution_update":
                self._take_output(tool_id, "in_progress", dig(message, "partialResult"))
            case "tool_execution_end":
                status = "failed" if dig(message, "isError") else "completed"
                self._take_output(tool_id, status, dig(message, "result"))

    def _take_delta(self, event: object) -> None:
        if (kind := dig_text(event, "type")) == "text_delta":
            self.say(dig_text(event, "delta"))
        elif kind == "thinking_delta":
            self.outbox.stream(ThoughtEvent, dig_text(event, "delta"))

    def _take_output(self, tool_id: str, status: str, result: object) -> None:
        if tool := self.tools.get(tool_id):
            stream = "stdout" if tool.kind == "execute" else "content"
            output = {
                stream: text_of_result(dig(result, "content")),
                "exit_code": dig(result, "structuredContent", "exit_code"),
            }
            self.tools.apply(ToolUpdate(tool_id, status=status, raw_output=output))

    def _take_answer(self, answer: object) -> None:
        """Pi exits with 0 after a model error. A later answer means that a retry has worked."""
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
        self.outbox.add(self.meter.event)
