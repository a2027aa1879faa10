"""`craze task`: list, read and write the connected repository's issues."""

from typing import Annotated

from cyclopts import App, Parameter

from craze.cli.flags.forge import NO_FORGE_FLAGS, TEXT, ForgeFlags, Title, text_of
from craze.cli.output.table import aligned
from craze.runner.forge_tools import requests as rq
from craze.system.terminal_text import row_text

task = App(name="task", version_flags=())
_Number = Annotated[int, Parameter(help="The issue's number.")]
_HELD = "(held back: its author is not trusted)"


@task.command(name="list", sort_key=1)
async def list_tasks(
    *,
    assigned: Annotated[bool, Parameter(help="Only those with the profile's label.")] = False,
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """List the open tasks."""
    await flags.show(rq.ListTasks(assigned), rq.Tasks, _table)


@task.command(sort_key=2)
async def context(
    number: _Number,
    /,
    *,
    limit: Annotated[int, Parameter(help="How many comments (default: 20).", metavar="N")] = 20,
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """Print a task and its latest comments."""
    await flags.show(rq.ReadTask(number, limit), rq.TaskContext, _task_with_comments)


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
    status: Annotated[rq.Status | None, Parameter(help="open or done.", metavar="STATUS")] = None,
    result: Annotated[str, TEXT] = "",
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """Comment on a task with its result, close it, or open it again."""
    await flags.show(rq.UpdateTask(number, status, await text_of(result)), rq.ForgeTask, _line)


def _table(listed: rq.Tasks) -> str:
    rows = [
        (
            f"#{each.number}",
            row_text(each.author),
            row_text(",".join(each.labels), 40),
            _title(each),
        )
        for each in listed.tasks
    ]
    return aligned([("TASK", "AUTHOR", "LABELS", "TITLE"), *rows]) if rows else "no open tasks\n"


def _task_with_comments(found: rq.TaskContext) -> str:
    comments = (
        f"{each.author}, {each.at}:\n{_HELD if each.held_back else each.text}\n"
        for each in found.comments
    )
    description = found.task.description and f"{found.task.description}\n"
    return "\n".join(filter(None, [_line(found.task), description, *comments]))


def _line(shown: rq.ForgeTask) -> str:
    return f"#{shown.number} {shown.status}  {_title(shown)}  {shown.url}\n"


def _title(shown: rq.ForgeTask) -> str:
    return _HELD if shown.held_back else row_text(shown.title)
