"""`craze task`: list, read and write the connected repository's issues."""

from typing import Annotated

from cyclopts import App, Parameter

from craze.cli.flags.forge import NO_FORGE_FLAGS, TEXT, ForgeFlags, Title, text_of
from craze.cli.output.table import aligned
from craze.runner.forge_tools import requests as rq
from craze.system.terminal_text import row_text

task = App(name="task", version_flags=())
checkpoint = App(
    name="checkpoint", help="Record and read a task's progress.", version_flags=(), sort_key=5
)
task.command(checkpoint)
_Before = Annotated[int | None, Parameter(help="Read on from an earlier page.", metavar="CURSOR")]
_Number = Annotated[int, Parameter(help="The issue's number.")]
_HELD = "(held back: its author is not trusted)"


@task.command(name="list", sort_key=1)
async def list_tasks(
    *,
    assigned: Annotated[bool, Parameter(help="Only those with the profile's label.")] = False,
    assigned_to_me: Annotated[bool, Parameter(help="Only your own.")] = False,
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """List the open tasks."""
    await flags.show(rq.ListTasks(assigned, assigned_to_me), rq.Tasks, _table)


@task.command(sort_key=2)
async def context(
    number: _Number,
    /,
    *,
    limit: Annotated[int, Parameter(help="How many comments (default: 20).", metavar="N")] = 20,
    before: _Before = None,
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """Print a task and its latest comments."""
    await flags.show(rq.ReadTask(number, limit, before), rq.TaskContext, _task_with_comments)


@task.command(sort_key=3)
async def create(
    *,
    title: Title,
    description: Annotated[str, TEXT] = "",
    assign: Annotated[bool, Parameter(help="Give it the profile's label.")] = False,
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """Open a task."""
    await flags.show(rq.CreateTask(title, await text_of(description), assign), rq.ForgeTask, _line)


@task.command(sort_key=4)
async def update(
    number: _Number,
    /,
    *,
    status: Annotated[
        rq.Status | None,
        Parameter(help="open, in-progress, blocked, review or done.", metavar="STATUS"),
    ] = None,
    result: Annotated[str, TEXT] = "",
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """Comment on a task with its result, or set its status."""
    await flags.show(rq.UpdateTask(number, status, await text_of(result)), rq.ForgeTask, _line)


def _repeatable(text: str, metavar: str = "TEXT") -> Parameter:
    return Parameter(help=f"{text} Repeatable.", metavar=metavar, allow_leading_hyphen=True)


@checkpoint.command(sort_key=1)
async def propose(
    number: _Number,
    /,
    *,
    summary: Annotated[str, TEXT],
    next_step: Annotated[tuple[str, ...], _repeatable("What is left to do.")],
    question: Annotated[tuple[str, ...], _repeatable("What a person should decide.")] = (),
    reference: Annotated[tuple[str, ...], _repeatable("task:N or document:ID.", "REF")] = (),
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """Post how far a task is, for review and for whoever goes on with it."""
    request = rq.ProposeCheckpoint(number, await text_of(summary), next_step, question, reference)
    await flags.show(request, rq.TaskCheckpoint, _checkpoint)


@checkpoint.command(name="list", sort_key=2)
async def list_checkpoints(
    number: _Number,
    /,
    *,
    limit: Annotated[int, Parameter(help="How many (default: 20).", metavar="N")] = 20,
    before: _Before = None,
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """Print a task's checkpoints, the newest first."""
    await flags.show(rq.ListCheckpoints(number, limit, before), rq.TaskCheckpoints, _checkpoints)


def _checkpoints(found: rq.TaskCheckpoints) -> str:
    parts = [*map(_checkpoint, found.checkpoints), _older(found.next_cursor)]
    return "\n".join(filter(None, parts)) or "no checkpoints\n"


def _checkpoint(shown: rq.TaskCheckpoint) -> str:
    lists = {"next": shown.next_steps, "question": shown.questions, "see": shown.references}
    items = "".join(f"  {kind}: {item}\n" for kind, each in lists.items() for item in each)
    return f"{shown.author}, {shown.at}:\n{_HELD if shown.held_back else shown.summary}\n{items}"


def _older(cursor: int | None) -> str:
    return "" if cursor is None else f"for older ones, add --before {cursor}\n"


def _table(listed: rq.Tasks) -> str:
    rows = [
        (
            f"#{each.number}",
            each.status,
            row_text(each.author),
            row_text(",".join(each.labels), 40),
            _title(each),
        )
        for each in listed.tasks
    ]
    heading = "TASK", "STATUS", "AUTHOR", "LABELS", "TITLE"
    return aligned([heading, *rows]) if rows else "no open tasks\n"


def _task_with_comments(found: rq.TaskContext) -> str:
    comments = (
        f"{each.author}, {each.at}:\n{_HELD if each.held_back else each.text}\n"
        for each in found.comments
    )
    description = found.task.description and f"{found.task.description}\n"
    parts = [_line(found.task), description, _older(found.next_cursor), *comments]
    return "\n".join(filter(None, parts))


def _line(shown: rq.ForgeTask) -> str:
    return f"#{shown.number} {shown.status}  {_title(shown)}  {shown.url}\n"


def _title(shown: rq.ForgeTask) -> str:
    return _HELD if shown.held_back else row_text(shown.title)
