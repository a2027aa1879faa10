"""Cursor's requests. Each reply is one of the outcomes here, nested in an `Outcome`."""

from dataclasses import dataclass

from protocol.acp.calls import dig_text
from protocol.control.asks import QuestionItem
from protocol.control.tools import Todo

LOGIN = "cursor_login"


@dataclass(frozen=True)
class AskQuestion:
    METHOD = "cursor/ask_question"
    questions: tuple[QuestionItem, ...]
    title: str = ""


@dataclass(frozen=True)
class Picked:
    question_id: str
    selected_option_ids: tuple[str, ...]


@dataclass(frozen=True)
class Answered:
    TAG = ("outcome", "answered")
    answers: tuple[Picked, ...]


@dataclass(frozen=True)
class CreatePlan:
    METHOD = "cursor/create_plan"
    name: str = ""
    title: str = ""
    overview: str = ""
    plan: object = None
    """Markdown, or sometimes an object."""
    todos: tuple[Todo, ...] = ()


@dataclass(frozen=True)
class UpdateTodos:
    METHOD = "cursor/update_todos"
    todos: tuple[Todo, ...]
    merge: bool = False


@dataclass(frozen=True)
class TodosAccepted:
    TAG = ("outcome", "accepted")
    todos: tuple[Todo, ...]


@dataclass(frozen=True)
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


@dataclass(frozen=True)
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
