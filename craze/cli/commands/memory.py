"""`craze memory`: keep notes, which the runner gives to its later assignments."""

from typing import Annotated

from cyclopts import App, Parameter

from craze.cli.flags.forge import NO_FORGE_FLAGS, TEXT, ForgeFlags, Title, text_of
from craze.errors import UsageError
from craze.runner.forge_tools import requests as rq
from craze.system.terminal_text import row_text

memory = App(name="memory", version_flags=())
_IMPORTANCE = Parameter(help="From 1 to 5; a new note has 3.", metavar="N")
_SCOPE = Parameter(help="repository, label:NAME, task:N or agent:ID.", metavar="SCOPE")


@memory.command(name="list", sort_key=1)
async def list_notes(
    *, scope: Annotated[str | None, _SCOPE] = None, flags: ForgeFlags = NO_FORGE_FLAGS
) -> None:
    """Print the notes, the most important first."""
    await flags.show(rq.ListNotes(scope), rq.Notes, _all)


@memory.command(sort_key=2)
async def create(
    *,
    title: Title,
    content: Annotated[str, TEXT],
    importance: Annotated[int, _IMPORTANCE] = rq.USUAL_IMPORTANCE,
    scope: Annotated[str, _SCOPE] = rq.WHOLE_REPOSITORY,
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """Add a note."""
    request = rq.CreateNote(title, await text_of(content), importance, scope)
    await flags.show(request, rq.Note, _line)


@memory.command(sort_key=3)
async def update(
    note: Annotated[int, Parameter(help="The note's number.")],
    /,
    *,
    title: Annotated[str | None, Parameter(help="One line.", metavar="TEXT")] = None,
    content: Annotated[str | None, TEXT] = None,
    importance: Annotated[int | None, _IMPORTANCE] = None,
    scope: Annotated[str | None, _SCOPE] = None,
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """Change a note of your own."""
    if (title, content, importance, scope) == (None, None, None, None):
        raise UsageError("give --title, --content, --importance or --scope")
    request = rq.UpdateNote(note, title, content and await text_of(content), importance, scope)
    await flags.show(request, rq.Note, _line)


def _all(listed: rq.Notes) -> str:
    return "\n".join(f"{_line(each)}{each.content}\n" for each in listed.notes) or "no notes\n"


def _line(note: rq.Note) -> str:
    scope = "" if note.scope == rq.WHOLE_REPOSITORY else f"  ({row_text(note.scope)})"
    return f"#{note.id} importance {note.importance}  {row_text(note.title)}{scope}\n"
