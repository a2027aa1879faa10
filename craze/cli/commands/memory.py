"""`craze memory`: keep notes, which the runner gives to its later assignments."""

from typing import Annotated

from cyclopts import App, Parameter

from craze.cli.flags.forge import NO_FORGE_FLAGS, TEXT, ForgeFlags, Title, text_of
from craze.errors import UsageError
from craze.runner.forge_tools import requests as rq
from craze.system.terminal_text import row_text

memory = App(name="memory", version_flags=())
_IMPORTANCE = Parameter(help="From 1 to 5; a new note has 3.", metavar="N")


@memory.command(name="list", sort_key=1)
async def list_notes(*, flags: ForgeFlags = NO_FORGE_FLAGS) -> None:
    """Print the notes, the most important first."""
    await flags.show(rq.ListNotes(), rq.Notes, _all)


@memory.command(sort_key=2)
async def create(
    *,
    title: Title,
    content: Annotated[str, TEXT],
    importance: Annotated[int, _IMPORTANCE] = rq.USUAL_IMPORTANCE,
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """Add a note."""
    await flags.show(rq.CreateNote(title, await text_of(content), importance), rq.Note, _line)


@memory.command(sort_key=3)
async def update(
    note: Annotated[int, Parameter(help="The note's number.")],
    /,
    *,
    title: Annotated[str | None, Parameter(help="One line.", metavar="TEXT")] = None,
    content: Annotated[str | None, TEXT] = None,
    importance: Annotated[int | None, _IMPORTANCE] = None,
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """Change a note of your own."""
    if (title, content, importance) == (None, None, None):
        raise UsageError("give --title, --content or --importance")
    request = rq.UpdateNote(note, title, content and await text_of(content), importance)
    await flags.show(request, rq.Note, _line)


def _all(listed: rq.Notes) -> str:
    return "\n".join(f"{_line(each)}{each.content}\n" for each in listed.notes) or "no notes\n"


def _line(note: rq.Note) -> str:
    return f"#{note.id} importance {note.importance}  {row_text(note.title)}\n"
