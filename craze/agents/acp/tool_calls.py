"""Merging an agent's partial updates into the whole state of each tool call."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeAlias, cast

from craze.agents import tool_caps as caps
from craze.agents.acp.diff_lines import placed_diffs
from craze.agents.report_batch import ReportBatch
from protocol.acp.calls import dig, dig_number, dig_text, readable
from protocol.acp.updates import ToolCall, ToolContent, ToolUpdate, text_of_block
from protocol.control.events import ToolEvent
from protocol.control.tools import RUNNING_STATUSES, EndStatus, Output, Tool, ToolStatus

_MOST_REMEMBERED = 1024
Refine: TypeAlias = Callable[[Tool, ToolUpdate, str], Tool | None]
"""A dialect's hook that amends a merged call before it is reported. `None` hides the call."""


class ToolCalls:
    """The recent calls, by agent and id, since two sub-agents may use the same id."""

    def __init__(self, reports: ReportBatch, *, whole_file_diffs: bool = False) -> None:
        self._reports, self._whole_file_diffs = reports, whole_file_diffs
        self._calls: dict[tuple[str, str], Tool] = {}
        self._hidden: set[tuple[str, str]] = set()
        self.refine: Refine = lambda tool, _update, _agent: tool

    def get(self, tool_id: str, agent: str = "") -> Tool | None:
        return self._calls.get((agent, tool_id))

    def apply(self, update: ToolUpdate, agent: str = "") -> Tool:
        """Merge an update into its call, report the call if it has changed, and return it."""
        key, known = (agent, update.tool_call_id), self.get(update.tool_call_id, agent)
        if known is None or (isinstance(update, ToolCall) and known.status not in RUNNING_STATUSES):
            known = Tool(id=update.tool_call_id, status="pending")
        tool = merged(known, update, whole_file_diffs=self._whole_file_diffs)
        if (refined := self.refine(tool, update, agent)) is None:
            self._hidden.add(key)
        self.put(refined or tool, agent)
        return refined or tool

    def put(self, tool: Tool, agent: str = "") -> None:
        key = (agent, tool.id)
        if self._calls.pop(key, None) != tool and key not in self._hidden:
            self._reports.add(ToolEvent(tool, agent=agent))
        self._calls[key] = tool
        if len(self._calls) > _MOST_REMEMBERED:
            self._hidden.discard(stalest := next(iter(self._calls)))
            del self._calls[stalest]

    def end_unfinished(self, status: EndStatus, agent: str = "") -> None:
        """Give `status` to an agent's running calls.

        ACP has no message for a call that was cut off.
        """
        for (owner, _), tool in list(self._calls.items()):
            if owner == agent and tool.status in RUNNING_STATUSES:
                self.apply(ToolUpdate(tool.id, status=status), agent)


def merged(tool: Tool, update: ToolUpdate, *, whole_file_diffs: bool = False) -> Tool:
    title = caps.capped_title(update.title) or tool.title
    tool = replace(
        tool,
        name=title,
        title=title,
        kind=caps.capped_title(update.kind) or tool.kind,
        status=cast(ToolStatus, caps.capped_title(update.status)) or tool.status,
        tool_name=tool.tool_name or caps.capped_title(_name_in(update)),
        raw_input=caps.capped_input(update.raw_input) or tool.raw_input,
    )
    if update.locations is not None:
        paths = filter(None, (dig_text(location, "path") for location in update.locations))
        tool = replace(tool, locations=caps.capped_locations(paths))
    text = ""
    if update.content is not None:
        content = readable(ToolContent, update.content)
        text = text_of_content(content)
        # An edit may end with only a line of text, which must not take the place of its diff.
        earlier = () if tool.status == "failed" else tool.diffs
        diffs = (*placed_diffs(update, content, are_whole_files=whole_file_diffs),) or earlier
        tool = replace(tool, content_text=caps.capped_content(text), diffs=diffs)
    return replace(tool, output=_with_terminal(_output(tool, update.raw_output, text), update.meta))


def text_of_content(content: Iterable[ToolContent]) -> str:
    return "\n".join(text_of_block(part.content) for part in content if part.type == "content")


def _name_in(update: ToolUpdate) -> str:
    return (
        dig_text(update.raw_input, "_toolName")
        or dig_text(update.meta, "x.ai/tool", "name")
        or dig_text(update.meta, "claudeCode", "toolName")
        or update.name
    )


def _output(tool: Tool, raw: object, shown: str) -> Output | None:
    """Read a call's output. That of a command counts as its stdout, wherever the agent put it."""
    codes = (("exitCode",), ("exit_code",), ("metadata", "exit"))
    exit_code = next((code for at in codes if (code := dig_number(raw, *at)) is not None), None)
    stdout, stderr, content = (dig_text(raw, name) for name in ("stdout", "stderr", "content"))
    loose = dig_text(raw) or dig_text(raw, "output")
    if tool.kind != "execute":
        content = content or loose
    elif not (stdout or stderr or content or (tool.output and tool.output.stdout)):
        stdout = loose or (shown if tool.status == "completed" else "")
    if stdout or stderr or content:
        return caps.capped_output(
            exit_code=exit_code, stdout=stdout, stderr=stderr, content=content
        )
    return (
        tool.output if exit_code is None else replace(tool.output or Output(), exit_code=exit_code)
    )


def _with_terminal(output: Output | None, meta: object) -> Output | None:
    """Add the command output that Codex and Pi stream in `_meta`."""
    for name in ("terminal_output_delta", "terminal_output"):
        if more := dig_text(meta, name, "data"):
            output = caps.with_more_stdout(output or Output(), more)
    if (code := dig_number(dig(meta, "terminal_exit"), "exit_code")) is not None:
        output = replace(output or Output(), exit_code=code)
    return output
