"""Running a step's tool calls: in order, some in parallel, and each with a result in any case."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from actors import fan_out
from craze.agents.native.tools.call import RunningCall, ToolCaller
from craze.agents.native.tools.outcome import Dismissed, ToolError, ToolOutcome
from craze.agents.native.tools.output import keep_head
from craze.agents.native.tools.tool import NativeTool
from craze.agents.tool_caps import capped_content, capped_input, capped_output
from craze.errors import Failure
from craze.llm.api.messages import ChatMessage, ModelToolCall, ToolResult
from craze.system.files import os_error_text
from craze.system.redaction import MARKER
from craze.system.terminal_text import row_text
from protocol import json_text
from protocol.codec import from_json
from protocol.control.tools import Tool as Row

log = logging.getLogger(__name__)
AT_ONCE = 5
_HAS_MARKER = (
    f"The call contains {MARKER}, which stands for a key, and could be written over it. "
    "Take the key from its file or its variable."
)


@dataclass
class CallBatch:
    """A step's calls, and their outcomes so far."""

    calls: Sequence[ModelToolCall]
    refusals: Mapping[str, str]
    """By call id, why a call must not run."""
    used_before: Mapping[str, int]
    """How often each call id has been used in earlier steps."""
    outcomes: dict[str, ToolOutcome] = field(default_factory=dict)

    @property
    def stop_reason(self) -> str:
        return next((each.stop_reason for each in self.outcomes.values() if each.stop_reason), "")

    def results(self) -> ChatMessage:
        """The message that answers every call, also those that never ran."""
        not_run = ToolOutcome("The turn ended before this call ran.", failed=True)
        outcomes = ((call.id, self.outcomes.get(call.id, not_run)) for call in self.calls)
        return ChatMessage(
            "tool", tuple(ToolResult(id_, o.text, o.failed, o.images) for id_, o in outcomes)
        )


class Toolbox:
    def __init__(self, tools: Sequence[NativeTool[Any]]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self.specs = tuple(tool.spec() for tool in tools)

    def row_of(self, call: ModelToolCall, used_before: int) -> Row:
        """Build a call's row. A reused call id gets a suffix, since some services repeat theirs."""
        name = title = row_text(call.name)
        kind, shown = "other", capped_input(call.arguments)
        with suppress(ToolError):
            tool, args = self._parse_call(call)
            title, kind, shown = tool.title(args), tool.kind, capped_input(_parsed(call))
        row_id = f"{call.id}~{used_before}" if used_before else call.id
        return Row(row_id, name, "in_progress", kind, row_text(title), name, shown)

    async def run(self, batch: CallBatch, caller: ToolCaller) -> None:
        async def answer(call: ModelToolCall) -> None:
            await self._answer(call, batch, caller)

        for group in self._groups(batch.calls):
            if batch.stop_reason:
                return
            await fan_out(answer, group, limit=min(AT_ONCE, len(group)))

    def _groups(self, calls: Sequence[ModelToolCall]) -> Iterator[list[ModelToolCall]]:
        """Split calls into groups that run together: adjacent parallel ones, or a single other."""

        def is_parallel(call: ModelToolCall) -> bool:
            return call.name not in self._tools or self._tools[call.name].parallel

        for parallel, run in groupby(calls, is_parallel):
            alike = list(run)
            yield from [alike] if parallel else ([call] for call in alike)

    async def _answer(self, asked: ModelToolCall, batch: CallBatch, caller: ToolCaller) -> None:
        redactor = caller.env.redactor
        await caller.events.reports.wait_for_room()
        call = RunningCall(
            caller, self.row_of(redactor.within(asked), batch.used_before.get(asked.id, 0))
        )
        call.show()
        try:
            outcome = await self._outcome(asked, batch, call)
        except BaseException:  # Only a cancellation gets this far.
            call.show(status="cancelled")
            batch.outcomes[asked.id] = _cancelled(call.row)
            raise
        text = redactor.text(outcome.text)  # Redact first: the cut could split a key.
        text = text if outcome.is_cut else keep_head(text, caller.env)
        batch.outcomes[asked.id] = outcome = replace(outcome, text=text)
        _show_end(call, outcome)
        if not outcome.failed:
            more = await caller.instructions.for_paths(call.row.locations, caller.events.notice)
            batch.outcomes[asked.id] = replace(outcome, text=text + more)

    async def _outcome(
        self, asked: ModelToolCall, batch: CallBatch, call: RunningCall
    ) -> ToolOutcome:
        try:
            if refusal := batch.refusals.get(asked.id):
                raise ToolError(refusal)
            tool, args = self._parse_call(asked)
            if tool.kind == "execute" and MARKER in asked.arguments:
                raise ToolError(_HAS_MARKER)
            return await tool.run(args, call)
        except Dismissed:
            return ToolOutcome(
                "The user cancelled, without an answer.", True, stop_reason="cancelled"
            )
        except (ToolError, Failure) as error:
            return ToolOutcome(str(error), failed=True)
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            return ToolOutcome(f"{where}{os_error_text(error)}", failed=True)
        except Exception as error:  # A bug in a tool fails its call, not the session.
            log.error("%s crashed: %s", asked.name, call.env.redactor.text(repr(error)))
            return ToolOutcome(f"The tool failed unexpectedly: {error!r}", failed=True)

    def _parse_call(self, call: ModelToolCall) -> tuple[NativeTool[Any], Any]:
        if (tool := self._tools.get(call.name)) is None:
            raise ToolError(f"There is no tool {call.name}. Use one of: {', '.join(self._tools)}.")
        try:
            return tool, from_json(tool.arguments, _parsed(call))
        except ValueError as error:
            raise ToolError(f"The arguments of {call.name} are not valid: {error}.") from None


def _parsed(call: ModelToolCall) -> object:
    return json_text.loads(call.arguments.encode().strip() or b"{}")


def _show_end(call: RunningCall, outcome: ToolOutcome) -> None:
    status = "completed"
    if outcome.failed:
        status = "cancelled" if outcome.stop_reason == "cancelled" else "failed"
        call.note(diffs=())
    output = call.row.output or capped_output(content=outcome.text)
    call.show(status=status, content_text=capped_content(outcome.text), output=output)


def _cancelled(row: Row) -> ToolOutcome:
    printed = f"\nIts last output:\n{row.output.stdout}" if row.output else ""
    return ToolOutcome(
        f"The user cancelled this call. It may have partly run.{printed}", failed=True
    )
