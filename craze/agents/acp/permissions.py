"""An agent's permission request: answered by craze, shown as a plan, or put to a person."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from craze.agents.acp.modes import READING_TOOLS
from craze.agents.acp.run import AcpRun
from craze.agents.acp.tool_calls import text_of_content
from craze.agents.tool_caps import command_of
from craze.system.rpc_peer import Incoming
from craze.system.terminal_text import row_text
from protocol.acp.calls import dig_text, readable
from protocol.acp.requests import Decision, Outcome, RequestPermission
from protocol.acp.updates import ToolContent, ToolUpdate
from protocol.codec import from_json
from protocol.control.asks import Answer, Permission, Plan
from protocol.control.tools import Tool
from protocol.jsonrpc import Request
from protocol.text import KIB, MIB, truncate_bytes


def request_permission(
    run: AcpRun, message: Incoming, is_harmless: Callable[[Tool, ToolUpdate], bool]
) -> None:
    request = from_json(RequestPermission, message.params)
    agent, call = run.children.get(request.session_id, ""), request.tool_call
    earlier = run.tools.get(call.tool_call_id, agent)
    # This makes the row if it is new. The status is left out: `pending` would set a row back.
    tool = run.tools.apply(replace(call, status=""), agent)
    permission = Permission(
        tool=tool.title or tool.tool_name or tool.kind or "tool",
        options=request.options,
        command=_command(call, tool),
        diffs=tool.diffs,
    )
    # Claude gives a sub-agent's start the kind `think`, even if it makes a worktree and a branch.
    kind = "execute" if dig_text(call.raw_input, "isolation") == "worktree" else tool.kind
    if kind == "switch_mode" and tool.tool_name != "EnterPlanMode":
        text = _plan_text(call, earlier)
        plan = Plan(name=row_text(text.lstrip("# \n"), 80), plan=text or tool.title)
        run.asks.open(message, plan, partial(_plan_reply, permission), agent)
    elif is_harmless(tool, call) and permission.option_of_kind("allow_once"):
        if isinstance(message, Request):
            run.peer.respond(message.id, _choosing(permission, "allow_once"))
    elif why := run.modes.refusal_of(kind):
        run.reports.notice("permissions", f"refused {row_text(permission.tool)}: {why}")
        if isinstance(message, Request):
            run.peer.respond(message.id, _choosing(permission, "reject_once"))
    else:
        run.asks.open(message, permission, _reply, agent, only_reads=kind in READING_TOOLS)


def _plan_text(call: ToolUpdate, earlier: Tool | None) -> str:
    """The plan's text. The request has all of it, while the tool's row keeps only the end."""
    shown = text_of_content(readable(ToolContent, call.content or ()))
    kept = earlier.content_text if earlier else ""
    return truncate_bytes(dig_text(call.raw_input, "plan") or shown or kept, MIB)


def _command(call: ToolUpdate, tool: Tool) -> str:
    fallback = tool.title if tool.kind == "execute" else ""
    return truncate_bytes(command_of(call.raw_input) or fallback, 256 * KIB)


def _reply(answer: Answer | None) -> Outcome:
    return Outcome(Decision("selected", answer.option_id) if answer else Decision("cancelled"))


def _plan_reply(permission: Permission, answer: Answer | None) -> Outcome:
    """Accept with `allow_once`, which leads to the mode that asks. The other options are looser."""
    if answer is None:
        return _reply(None)
    kinds = ("allow_once", "allow_always") if answer.accept else ("reject_once",)
    return _choosing(permission, *kinds)


def _choosing(permission: Permission, *kinds: str) -> Outcome:
    """The reply that picks the first option of these kinds, or cancels if there is none."""
    option = permission.option_of_kind(*kinds)
    return _reply(Answer(option_id=option.option_id) if option else None)
