"""Memory. No forge has an API for it, so a note is a closed issue with a label of its own."""

from craze.errors import Failure, UsageError
from craze.forge.client import Forge
from craze.forge.types import Issue
from craze.runner.comments import marked, marker_of, unmarked
from craze.runner.forge_tools.requests import USUAL_IMPORTANCE, CreateNote, Note, UpdateNote
from craze.runner.trust import Trust

_IMPORTANCES = {f"importance-{each}": each for each in range(1, 6)}


def notes_label(label: str) -> str:
    return f"{label}-memory"


async def read_notes(forge: Forge, label: str, trust: Trust) -> list[Note]:
    """Those of trusted authors: the most important first, and then the newest."""
    issues = await forge.issues(notes_label(label), "all")
    notes = [_note(each) for each in issues if await trust.covers(each.user.login)]
    return sorted(notes, key=lambda note: (note.importance, note.id), reverse=True)


async def create_note(forge: Forge, label: str, asked: CreateNote) -> Note:
    body = _body(asked.content, asked.importance)
    return await close_note(forge, await forge.create_issue(asked.title, body, notes_label(label)))


async def close_note(forge: Forge, issue: Issue) -> Note:
    return _note(await forge.edit_issue(issue.number, state="closed"))


async def own_note(forge: Forge, label: str, number: int) -> Note:
    issue = await forge.issue(number)
    if not issue.has_label(notes_label(label)):
        raise Failure(f"#{number} is not a note")
    if (note := _note(issue)).author != await forge.own_login():
        raise Failure(f"only its author, {note.author}, can change note {note.id}")
    return note


async def update_note(forge: Forge, label: str, asked: UpdateNote) -> Note:
    note = await own_note(forge, label, asked.id)
    importance = note.importance if asked.importance is None else asked.importance
    body = _body(note.content if asked.content is None else asked.content, importance)
    return _note(await forge.edit_issue(note.id, title=asked.title or note.title, body=body))


def check_importance(importance: int | None) -> None:
    if importance not in (None, *_IMPORTANCES.values()):
        raise UsageError("--importance must be from 1 to 5")


def _body(content: str, importance: int) -> str:
    return marked(content, f"importance-{importance}")


def _note(issue: Issue) -> Note:
    return Note(
        id=issue.number,
        title=issue.title,
        content=unmarked(issue.body),
        importance=_IMPORTANCES.get(marker_of(issue.body), USUAL_IMPORTANCE),
        author=issue.user.login,
    )
