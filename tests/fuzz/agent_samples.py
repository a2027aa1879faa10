"""A well-formed message of each kind that an ACP agent sends, for the fuzzer to damage."""

from tests.agents.acp.canned import chunk, permission, select

TODOS = [{"id": "1", "content": "c", "status": "pending", "priority": "high"}]
CONTENT = [
    {"type": "content", "content": {"type": "resource", "resource": {"uri": "u", "text": "t"}}},
    {"type": "diff", "path": "/a", "oldText": "a\n", "newText": "b\n"},
]
TERMINAL = {"terminal_output": {"data": "d"}, "terminal_exit": {"exit_code": 1}}
FORM = {"properties": {"a": {"type": "array", "items": {"enum": ["x"]}}}, "required": ["a"]}
QUESTION = {"id": "q", "prompt": "p", "question": "p", "options": [{"id": "o", "label": "l"}]}
CHILD = {"subagent_id": "c", "attempt_id": "1", "child_session_id": "t", "tools_used": ["read"]}
SPENT = {"inputTokens": 1, "outputTokens": 2, "cachedReadTokens": 3, "costUsdTicks": 4}


def _update(kind, session="s", /, method="session/update", **fields):
    update = {"sessionUpdate": kind, **fields}
    return {"method": method, "params": {"sessionId": session, "update": update}}


def _news(kind, **fields):
    return _update(kind, method="_x.ai/session_notification", **fields)


def _message(method, request_id=None, **params):
    identified = {"id": request_id} if request_id else {}
    return {**identified, "method": method, "params": {"sessionId": "s", **params}}


SAMPLES = (
    _update("", **chunk("hello", messageId="m")),
    _update("", "t", **chunk("hm", "agent_thought_chunk")),
    _update("", **chunk("you", "user_message_chunk")),
    _update("tool_call", toolCallId="t", title="ls", kind="execute", rawInput={"command": "ls"}),
    _update("tool_call", toolCallId="k", title="Task: a", rawInput={"_toolName": "task"}),
    _update("tool_call", toolCallId="w", title="todowrite", rawInput={"todos": TODOS}),
    _update("tool_call_update", toolCallId="t", content=CONTENT, locations=[{"path": "/a"}]),
    _update("tool_call_update", toolCallId="t", rawOutput={"exitCode": 1}, _meta=TERMINAL),
    _update("tool_call_update", toolCallId="k", status="completed", rawOutput={"durationMs": 1}),
    _update("plan", entries=TODOS),
    _update("available_commands_update", availableCommands=[{"name": "a", "input": {"hint": "h"}}]),
    _update("current_mode_update", currentModeId="plan"),
    _update("config_option_update", configOptions=[select("model", "a", "b", category="model")]),
    _update("config_option_update", configOptions=[select("mode", "plan", "b", category="mode")]),
    _update("session_info_update", title="a title"),
    _update("usage_update", used=1, size=2, cost={"amount": 0.5, "currency": "USD"}),
    permission("edit", content=CONTENT, rawInput={"command": ["ls"]}),
    _message("$/cancel_request", requestId=0),
    _message("elicitation/create", 1, message="m", requestedSchema=FORM),
    _message("cursor/ask_question", 2, questions=[QUESTION]),
    _message("cursor/create_plan", 3, name="n", plan={"markdown": "p"}, todos=TODOS),
    _message("cursor/update_todos", 4, todos=TODOS, merge=True),
    _message("cursor/task", 5, toolCallId="k", subagentType={"custom": "a"}, durationMs=1.5),
    _message("_x.ai/ask_user_question", 6, questions=[QUESTION]),
    _message("_x.ai/exit_plan_mode", 7, planContent="p"),
    _message("_x.ai/session/prompt_complete", promptId="p", stopReason="end_turn"),
    _message("_x.ai/session/interjection", text="t", interjectionId="i"),
    _message("_x.ai/queue/changed", entries=[{"id": "p"}], runningPromptId="p", runningText="hi"),
    _news("subagent_spawned", **CHILD, description="d"),
    _news("subagent_progress", **CHILD, tokens_used=1, duration_ms=1),
    _news("subagent_finished", **CHILD, status="completed", output="o"),
    _news("turn_completed", prompt_id="p", usage=SPENT),
    {"id": 1, "result": {"stopReason": "end_turn", "usage": SPENT, "_meta": {"promptId": "p"}}},
    {"id": 1, "error": {"code": -32000, "message": "no", "data": {"details": "why"}}},
)
