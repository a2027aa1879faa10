"""The adapter for `claude --print`, which streams JSON and denies any tool that needs approval."""

from collections.abc import Sequence

from craze.agents.acp.updates import todos_of
from craze.agents.adapters.adapter import JsonLinesAdapter, option
from craze.agents.adapters.builtin_tools import text_of_result, tool_call
from protocol.acp.calls import dig, dig_list, dig_number, dig_text
from protocol.acp.updates import ToolUpdate
from protocol.control.events import ThoughtEvent, TodosEvent
from protocol.control.settings import Spend
from protocol.control.tools import EndStatus

_OUTPUT = ("--print", "--output-format=stream-json", "--verbose", "--include-partial-messages")
_POLICIES = {
    "read-only": ("--permission-mode=dontAsk", "--tools=Read,Grep,Glob", "--strict-mcp-config"),
    "standard": ("--permission-mode=acceptEdits",),
    "default": ("--permission-mode=acceptEdits", "--allowedTools=Bash,WebFetch,WebSearch"),
    "full": ("--dangerously-skip-permissions",),
}


class ClaudeAdapter(JsonLinesAdapter):
    EFFORTS = ("low", "medium", "high", "xhigh", "max")
    _streamed = ""
    """The id of the message whose deltas were shown, so that it is not shown again in full."""
    _last_speaker = ""
    """The id of the message whose text is the last thing shown."""
    _context = 0

    def arguments(self, configured: Sequence[str]) -> list[str]:
        return [
            *(*configured, *_OUTPUT, *_POLICIES[self.invocation.level]),
            *option("--model", self.invocation.model),
            *option("--effort", self.invocation.effort),
            *option("--resume", self.invocation.session_id),
        ]

    def on_message(self, message: object) -> None:
        if dig_text(message, "parent_tool_use_id"):
            return  # A sub-agent sent it. Only the result of the call that started it is shown.
        match dig_text(message, "type"):
            case "system" if dig_text(message, "subtype") == "init":
                self.session_id = dig_text(message, "session_id")
            case "stream_event":
                self._on_delta(dig(message, "event"))
            case "assistant" if not dig(message, "error"):
                self._on_answer(dig(message, "message"))
            case "user":
                for block in dig_list(message, "message", "content"):
                    self._on_tool_result(block)
            case "result":
                self._on_result(message)

    def _on_delta(self, event: object) -> None:
        self._streamed = dig_text(event, "message", "id") or self._streamed
        self._say(dig_text(event, "delta", "text"), self._streamed)
        if thought := dig_text(event, "delta", "thinking"):
            self._last_speaker = ""
            self.reports.stream(ThoughtEvent, thought)

    def _say(self, text: str, message_id: str) -> None:
        """Keep two replies apart. A background command's end makes Claude speak a second time."""
        if text:
            self.add_text(text if self._last_speaker in ("", message_id) else f"\n\n{text}")
            self._last_speaker = message_id

    def _on_answer(self, answer: object) -> None:
        spent = _spend(dig(answer, "usage"))
        self._context = spent.input + spent.cache_read + spent.cache_creation + spent.output
        for block in dig_list(answer, "content"):
            if dig_text(block, "type") == "tool_use":
                self._on_tool_use(block)
            elif dig_text(answer, "id") != self._streamed:
                self._say(dig_text(block, "text"), dig_text(answer, "id"))

    def _on_tool_use(self, block: object) -> None:
        self.has_output = True
        if (name := dig_text(block, "name")) == "TodoWrite":
            self.reports.add(TodosEvent(todos_of(dig_list(block, "input", "todos"))))
        else:
            self._last_speaker = ""
            self.tools.apply(tool_call(dig_text(block, "id"), name, dig(block, "input")))

    def _on_tool_result(self, block: object) -> None:
        if self.tools.get(tool_id := dig_text(block, "tool_use_id")):
            status: EndStatus = "failed" if dig(block, "is_error") else "completed"
            output = text_of_result(dig(block, "content"))
            self.tools.apply(ToolUpdate(tool_id, status=status, raw_output=output))

    def _on_result(self, result: object) -> None:
        """Read the turn's errors and usage.

        `subtype` is no help: a model error is `success` too.
        """
        if dig(result, "is_error"):
            listed = "; ".join(map(dig_text, dig_list(result, "errors")))
            self.error = dig_text(result, "result") or listed or "the turn failed"
        for denial in dig_list(result, "permission_denials"):
            name = dig_text(denial, "tool_name")
            self.reports.notice("permissions", f"{name} was denied: it needs an approval")
        models = dig(result, "modelUsage")
        used = models.values() if isinstance(models, dict) else ()
        window = max((dig_number(model, "contextWindow") or 0 for model in used), default=0)
        self.meter.set_context(self._context, window)
        self.meter.add_tokens(_spend(dig(result, "usage")))
        if isinstance(cost := dig(result, "total_cost_usd"), float):
            self.meter.set_session_cost(cost)  # Unlike `usage`, it includes the resumed turns.
        self.reports.add(self.meter.event)


def _spend(usage: object) -> Spend:
    names = ("input", "output", "cache_read_input", "cache_creation_input")
    sent, output, read, written = (dig_number(usage, f"{name}_tokens") or 0 for name in names)
    return Spend(sent, output, 0, read, written)
