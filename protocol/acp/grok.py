"""Grok's extensions. Replies to its requests are flat; its own results lie inside `result`."""

from collections.abc import Mapping

from protocol.acp.calls import AcpCall, dig
from protocol.codec import member
from protocol.frozen import frozen

API_KEY_LOGIN, CACHED_LOGIN = "xai.api_key", "cached_token"
FALLBACK_PREFIX = "interject-fallback"


def unwrapped(params: object) -> object:
    """Params come flat, or wrapped once more as `{method, params}`."""
    return inner if isinstance(inner := dig(params, "params"), dict) else params


@frozen
class Label:
    label: str
    description: str = ""


@frozen
class AskedQuestion:
    question: str
    options: tuple[Label, ...] = ()
    multi_select: bool = False


@frozen
class AskUserQuestion:
    METHOD = "x.ai/ask_user_question"
    questions: tuple[AskedQuestion, ...]
    session_id: str = ""


@frozen
class ExitPlanMode:
    METHOD = "x.ai/exit_plan_mode"
    session_id: str = ""
    plan_content: str = ""


@frozen
class AskReply:
    outcome: str
    answers: Mapping[str, tuple[str, ...]] | None = None
    """The chosen labels, by the text of each question."""
    feedback: str | None = None
    """What should change in a plan."""


@frozen
class RunHook:
    """Grok is about to use a tool. It goes ahead unless the reply denies that."""

    METHOD = "x.ai/hooks/run"
    session_id: str = ""
    cwd: str = ""
    transcript_path: str = ""
    tool_name: str = ""
    tool_use_id: str = ""
    tool_input: object = None
    tool_input_truncated: bool = False


@frozen
class HookVerdict:
    """With no decision, Grok's own permissions decide."""

    decision: str | None = None
    reason: str | None = None


@frozen
class Interject(AcpCall):
    METHOD = "_x.ai/interject"
    session_id: str
    text: str
    interjection_id: str


@frozen
class Btw(AcpCall):
    METHOD = "_x.ai/btw"
    session_id: str
    question: str


@frozen
class PromptComplete:
    METHOD = "x.ai/session/prompt_complete"
    session_id: str
    prompt_id: str = ""
    stop_reason: str = "end_turn"


@frozen
class Interjection:
    METHOD = "x.ai/session/interjection"
    session_id: str
    text: str
    interjection_id: str = ""


@frozen
class Queued:
    id: str
    text: str = ""


@frozen
class QueueChanged:
    METHOD = "x.ai/queue/changed"
    session_id: str
    entries: tuple[Queued, ...] = ()
    running_prompt_id: str = ""
    running_text: str = ""


@frozen
class NotificationUpdate:
    """`turn_completed`, or `subagent_spawned`, `subagent_progress` or `subagent_finished`."""

    SNAKE_CASE = True
    kind: str = member("", name="sessionUpdate")
    prompt_id: str = ""
    subagent_id: str = ""
    attempt_id: str = ""
    child_session_id: str = ""
    subagent_type: str = ""
    description: str = ""
    model: str = ""
    status: str = ""
    output: str = ""
    error: str = ""
    duration_ms: int = 0
    turn_count: int = 0
    turns: int = 0
    tool_call_count: int = 0
    tool_calls: int = 0
    tokens_used: int = 0
    tools_used: tuple[str, ...] = ()
    usage: object = None


@frozen
class SessionNotification:
    METHOD = "x.ai/session_notification"
    session_id: str
    update: NotificationUpdate
