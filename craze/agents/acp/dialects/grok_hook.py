"""Keeping Grok within a session's limits, through the hook that it calls before each tool.

Grok enforces no mode on commands. It also makes some changes without asking: a few that it takes
for safe, and all that a rule in its settings allows. The hook sees every call, a sub-agent's too.
"""

import os
from collections import deque
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import trio

from craze.agents.acp.run import AcpRun
from craze.agents.read_only_commands import only_reads_workspace
from craze.agents.tool_caps import capped_diff, capped_title, command_of
from craze.system.rpc_peer import Incoming
from craze.system.terminal_text import row_text
from protocol.acp.calls import dig_text
from protocol.acp.grok import HookVerdict, RunHook
from protocol.control.asks import Answer, Permission, PermissionOption
from protocol.jsonrpc import Request
from protocol.patterns import lazy_pattern

_LONGEST_WAIT = 600
"""The most seconds that Grok waits for a hook. After that it runs the tool anyway."""
ANSWER_SECONDS = _LONGEST_WAIT - 30
SESSION_META: Mapping[str, object] = {
    "x.ai/hooks": {"PreToolUse": [{"hookCallbackIds": ["craze"], "timeoutS": _LONGEST_WAIT}]}
}

_READING = (
    *("read_file", "list_dir", "grep", "search_tool", "web_search", "web_fetch", "scheduler_list"),
    *("get_command_or_subagent_output", "kill_command_or_subagent", "todo_write"),
    *("enter_plan_mode", "exit_plan_mode", "ask_user_question"),
)
_EDITING = ("write", "search_replace")
_TAKEN_FOR_SAFE = lazy_pattern(r"\b(touch|mkdir|branch)\b")
_ALLOW = PermissionOption("allow-once", "Allow", "allow_once")
_REJECT = PermissionOption("reject-once", "Reject", "reject_once")


class GrokHook:
    def __init__(self, run: AcpRun) -> None:
        self._run = run
        self.cleared: deque[str] = deque(maxlen=256)
        """The ids of calls that were allowed here, so nobody is asked again if Grok asks too."""

    def run(self, message: Incoming, call: RunHook) -> None:
        """Answer one hook call: allow it, deny it, or put it to a person."""
        run, modes = self._run, self._run.modes
        if not isinstance(message, Request):
            return
        command = "" if call.tool_input_truncated else command_of(call.tool_input)
        kind = "edit" if call.tool_name in _EDITING else "execute"
        if self._changes_nothing(call, command):
            run.peer.respond(message.id, HookVerdict())
        elif why := modes.refusal_of(kind):
            run.reports.notice("permissions", f"refused {row_text(_title(call))}: {why}")
            run.peer.respond(message.id, HookVerdict("deny", f"Not allowed: {why}."))
        elif self._might_not_ask(call):
            agent, card = run.children.get(call.session_id, ""), _card(call)
            to_reply = partial(self._verdict, call)
            run.asks.open(message, card, to_reply, agent, lambda answer: bool(answer.reason))
            run.tasks.start_soon(self._give_up, message)
        else:
            run.peer.respond(message.id, HookVerdict())

    def _changes_nothing(self, call: RunHook, command: str) -> bool:
        if call.tool_name == "spawn_subagent":
            in_place = dig_text(call.tool_input, "isolation") != "worktree"
            if in_place and self._run.modes.only_reads:
                self.cleared.append(call.tool_use_id)
            return in_place
        if call.tool_name == "run_terminal_command":
            workspace = self._run.launch.workspace
            return _real(call.cwd) == _real(workspace) and only_reads_workspace(command, workspace)
        if call.tool_name in _EDITING and call.transcript_path:
            plan_file = _real(Path(call.transcript_path).parent) / "plan.md"
            return _real(dig_text(call.tool_input, "file_path")) == plan_file
        return call.tool_name in _READING

    def _might_not_ask(self, call: RunHook) -> bool:
        """Whether Grok might run this call without a permission request of its own.

        Where that request is sure to come it is the better place to ask, since it never expires.
        """
        modes = self._run.modes
        if modes.overrules:
            return True
        is_command = call.tool_name in ("run_terminal_command", "monitor")
        is_unclear = call.tool_input_truncated or _TAKEN_FOR_SAFE.search(
            command_of(call.tool_input)
        )
        return modes.is_limited and is_command and bool(is_unclear)

    def _verdict(self, call: RunHook, answer: Answer | None) -> HookVerdict:
        if answer and answer.option_id == _ALLOW.option_id:
            self.cleared.append(call.tool_use_id)
            return HookVerdict()
        said = f" They said: {answer.reason}" if answer and answer.reason else ""
        return HookVerdict("deny", f"The user has not allowed this call.{said}")

    async def _give_up(self, message: Request) -> None:
        """Deny an unanswered call shortly before Grok would stop waiting and run it."""
        await trio.sleep(ANSWER_SECONDS)
        if self._run.asks.withdraw(message.id):
            self._run.reports.notice("permissions", "refused a call: Grok cannot wait any longer")
            await self._run.reports.flush()


def _card(call: RunHook) -> Permission:
    given = partial(dig_text, call.tool_input)
    diffs = []
    if call.tool_name in _EDITING and not call.tool_input_truncated:
        new_text = given("new_string") or given("content")
        diffs.append(capped_diff(given("file_path"), given("old_string"), new_text))
    return Permission(
        tool=_title(call),
        options=(_ALLOW, _REJECT),
        command=command_of(call.tool_input) or given(),
        diffs=tuple(diffs),
    )


def _title(call: RunHook) -> str:
    given = partial(dig_text, call.tool_input)
    named = f"{call.tool_name} {given('file_path') or given('tool_name')}".strip()
    return capped_title(command_of(call.tool_input) or named)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(str(path).replace("\0", "")))
