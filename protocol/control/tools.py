"""Tool calls, todos and sub-agents, as events describe them."""

from typing import Literal, TypeAlias

from protocol.codec import Open
from protocol.frozen import frozen
from protocol.times import Time

EndStatus: TypeAlias = Literal["completed", "failed", "cancelled"]
ToolStatus: TypeAlias = Literal["", "pending", "in_progress", EndStatus]
SubagentStatus: TypeAlias = Literal["", "running", EndStatus]
RUNNING_STATUSES: tuple[ToolStatus, ...] = ("pending", "in_progress")
MOST_LOCATIONS = 8
"""A call's paths are cut to this many."""


@frozen
class Output:
    exit_code: int | None = None
    stdout: str = ""
    stderr: str = ""
    content: str = ""
    stdout_head: str = ""
    stderr_head: str = ""
    truncated: bool = False


@frozen
class Diff:
    path: str = ""
    old_text: str = ""
    new_text: str = ""
    added: int = 0
    removed: int = 0
    truncated: bool = False
    old_line: int = 0
    new_line: int = 0
    """The lines of the file at which the two texts start, or 0 if the agent does not tell."""

    @property
    def first_lines(self) -> tuple[int, int] | None:
        """Where the two sides start, if that is known. A diff with no old side is a whole file."""
        if self.old_line and self.new_line:
            return self.old_line, self.new_line
        return None if self.old_text else (1, 1)


@frozen
class Task:
    """Marks a tool call that runs a sub-agent."""

    description: str = ""
    prompt: str = ""
    model: str = ""
    agent_id: str = ""
    subagent_type: str = ""
    duration_ms: int = 0
    receipt: bool = False
    status: Open[SubagentStatus] = ""
    background: bool = False


@frozen
class Tool:
    """The whole present state of a call, never a patch."""

    id: str = ""
    name: str = ""
    status: Open[ToolStatus] = ""
    kind: str = ""
    title: str = ""
    tool_name: str = ""
    raw_input: str = ""
    content_text: str = ""
    locations: tuple[str, ...] = ()
    output: Output | None = None
    diffs: tuple[Diff, ...] = ()
    task: Task | None = None
    at: Time = ""


def writes_todos(tool: Tool) -> bool:
    """Whether the call only updates the todo list. The transcript leaves such a call out."""
    return tool.tool_name == "updateTodos" or tool.title.startswith("Update TODOs")


@frozen
class Todo:
    id: str = ""
    content: str = ""
    status: str = ""


@frozen
class Subagent:
    id: str = ""
    attempt_id: str = ""
    parent_id: str = ""
    tool_call_id: str = ""
    description: str = ""
    subagent_type: str = ""
    model: str = ""
    status: Open[SubagentStatus] = ""
    error: str = ""
    prompt: str = ""
    output: str = ""
    activity: str = ""
    started_at: Time = ""
    ended_at: Time = ""
    duration_ms: int = 0
    tool_calls: int = 0
    turns: int = 0
    tokens_used: int = 0
    tools_used: tuple[str, ...] = ()
    transcript: bool = False
    background: bool = False
