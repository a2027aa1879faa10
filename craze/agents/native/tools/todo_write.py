"""The `todo_write` tool, which keeps the task list that the user sees."""

from typing import Literal

from craze.agents.native.tools.call import RunningCall
from craze.agents.native.tools.outcome import ToolError, ToolOutcome
from craze.agents.native.tools.tool import NativeTool
from protocol.control.events import TodosEvent
from protocol.control.tools import Todo
from protocol.frozen import frozen
from protocol.text import size, truncate_bytes

ITEMS = 64
ITEM_BYTES = 200


@frozen
class TodoItemArgs:
    id: str
    content: str = ""
    status: Literal["pending", "in_progress", "completed", "cancelled"] | None = None


@frozen
class TodoArgs:
    todos: tuple[TodoItemArgs, ...]
    merge: bool = True


class TodoWriteTool(NativeTool[TodoArgs]):
    name, arguments, kind = "todo_write", TodoArgs, "think"

    def title(self, args: TodoArgs) -> str:
        return "Update TODOs"  # Clients know this title, and show the list in place of the call.

    async def run(self, args: TodoArgs, call: RunningCall) -> ToolOutcome:
        effects = call.caller.effects
        effects.todos = patched(
            effects.todos if args.merge else (), call.env.redactor.within(args.todos)
        )
        call.caller.events.emit(TodosEvent(effects.todos))
        return ToolOutcome(format_todos(effects.todos) or "The list is empty.")


def patched(todos: tuple[Todo, ...], items: tuple[TodoItemArgs, ...]) -> tuple[Todo, ...]:
    by_id = {todo.id: todo for todo in todos}
    for item in items:
        if not item.id or size(item.id) > ITEM_BYTES:
            raise ToolError(f"Each item needs an id of at most {ITEM_BYTES} bytes.")
        before = by_id.get(item.id, Todo(status="pending"))
        if not (content := truncate_bytes(item.content.strip(), ITEM_BYTES) or before.content):
            raise ToolError(f"Item {item.id} is new, so it needs content.")
        by_id[item.id] = Todo(item.id, content, item.status or before.status)
    if len(by_id) > ITEMS:
        raise ToolError(f"The list holds at most {ITEMS} items.")
    return tuple(by_id.values())


def format_todos(todos: tuple[Todo, ...]) -> str:
    return "\n".join(f"{todo.id} [{todo.status}] {todo.content}" for todo in todos)
