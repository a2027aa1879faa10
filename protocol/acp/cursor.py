"""Cursor's requests. Each reply is one of the outcomes here, nested in an `Outcome`."""

from protocol.acp.calls import dig_text
from protocol.control.asks import QuestionItem
from protocol.control.tools import Todo
from protocol.frozen import frozen

LOGIN = "cursor_login"


@frozen
class AskQuestion:
    METHOD = "cursor/ask_question"
    questions: tuple[QuestionItem, ...]
    title: str = ""


@frozen
class Picked:
    question_id: str
    selected_option_ids: tuple[str, ...]


@frozen
class Answered:
    TAG = ("outcome", "answered")
    answers: tuple[Picked, ...]


@frozen
class CreatePlan:
    METHOD = "cursor/create_plan"
    name: str = ""
    title: str = ""
    overview: str = ""
    plan: object = None
    """Markdown, or sometimes an object."""
    todos: tuple[Todo, ...] = ()


@frozen
class UpdateTodos:
    METHOD = "cursor/update_todos"
    todos: tuple[Todo, ...]
    merge: bool = False


@frozen
class TodosAccepted:
    TAG = ("outcome", "accepted")
    todos: tuple[Todo, ...]


@frozen
class TaskReceipt:
    """Sent once a sub-agent has run."""

    METHOD = "cursor/task"
    tool_call_id: str
    description: str = ""
    prompt: str = ""
    subagent_type: object = None
    model: str = ""
    agent_id: str = ""
    duration_ms: float = 0


@frozen
class TaskCompleted:
    TAG = ("outcome", "completed")
    agent_id: str = ""
    duration_ms: float = 0


def subagent_type(value: object) -> str:
    """The name in `"explore"`, `{"custom": "mine"}` or `{"custom": {"unspecified": {}}}`."""
    name = ""
    while isinstance(value, dict) and value:
        name, value = next(iter(value.items()))
    return dig_text(value) or name
