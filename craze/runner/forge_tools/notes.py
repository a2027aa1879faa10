"""Memory notes. No forge has an API for them, so each is a closed issue with a label.

A note's importance and scope are in its marker. The scope says which assignments are given it.
"""

import re
from collections.abc import Collection
from urllib.parse import quote, unquote

from craze.errors import Failure, UsageError
from craze.forge.client import Forge
from craze.forge.profiles import Profile
from craze.forge.types import Issue
from craze.runner.comments import marked, marker_of, unmarked
from craze.runner.forge_tools.requests import (
    USUAL_IMPORTANCE,
    WHOLE_REPOSITORY,
    CreateNote,
    Note,
    UpdateNote,
)
from craze.runner.trust import Trust

_MARKER = re.compile(r"importance-([1-5])(?:;(.+))?")
_SCOPE = re.compile(rf"{WHOLE_REPOSITORY}|task:[1-9][0-9]*|(label|agent):\S.{{0,99}}")


def scopes_of(issue: Issue, profile: Profile) -> frozenset[str]:
    """The scopes whose notes an assignment for this issue is given."""
    labels = (f"label:{each.name}" for each in issue.labels)
    scopes = WHOLE_REPOSITORY, f"task:{issue.number}", f"agent:{profile.provider}", *labels
    return frozenset(map(str.casefold, scopes))


def checked_scope(given: str) -> str:
    if not _SCOPE.fullmatch(scope := given.strip().casefold()):
        raise UsageError(f"--scope must be {WHOLE_REPOSITORY}, label:NAME, task:N or agent:ID")
    return scope


def check_importance(importance: int | None) -> None:
    if importance is not None and not 1 <= importance <= 5:
        raise UsageError("--importance must be from 1 to 5")


async def notes_for(forge: Forge, profile: Profile, trust: Trust, number: int) -> list[Note]:
    """The notes that the assignment of issue `number` is given."""
    scopes = scopes_of(await forge.issue(number), profile)
    return await read_notes(forge, profile.label, trust, scopes)


async def read_notes(
    forge: Forge, label: str, trust: Trust, scopes: Collection[str] | None
) -> list[Note]:
    """Read trusted authors' notes, in `scopes` or in all: the most important, then the newest."""
    issues = await forge.issues(_notes_label(label), "all")
    notes = [_note(each) for each in issues if await trust.covers(each.user.login)]
    wanted = (each for each in notes if scopes is None or each.scope in scopes)
    return sorted(wanted, key=lambda note: (note.importance, note.id), reverse=True)


async def create_note(forge: Forge, label: str, request: CreateNote) -> Note:
    body = _body(request.content, request.importance, request.scope)
    issue = await forge.create_issue(request.title, body, _notes_label(label))
    return await close_note(forge, issue)


async def close_note(forge: Forge, issue: Issue) -> Note:
    return _note(await forge.edit_issue(issue.number, state="closed"))


async def own_note(forge: Forge, label: str, number: int) -> Note:
    """Read a note that is to be changed. Raises `Failure` unless this account wrote it."""
    issue = await forge.issue(number)
    if not issue.has_label(_notes_label(label)):
        raise Failure(f"#{number} is not a note")
    if (note := _note(issue)).author != await forge.own_login():
        raise Failure(f"only its author, {note.author}, can change note {note.id}")
    return note


async def update_note(forge: Forge, note: Note, request: UpdateNote) -> Note:
    content = note.content if request.content is None else request.content
    body = _body(content, request.importance or note.importance, request.scope or note.scope)
    return _note(await forge.edit_issue(note.id, title=request.title or note.title, body=body))


def _notes_label(label: str) -> str:
    return f"{label}-memory"


def _body(content: str, importance: int, scope: str) -> str:
    scope = checked_scope(scope)
    narrowing = "" if scope == WHOLE_REPOSITORY else f";{quote(scope, safe=':')}"
    return marked(content, f"importance-{importance}{narrowing}")


def _note(issue: Issue) -> Note:
    found = _MARKER.fullmatch(marker_of(issue.body))
    return Note(
        id=issue.number,
        title=issue.title,
        content=unmarked(issue.body),
        importance=int(found[1]) if found else USUAL_IMPORTANCE,
        scope=unquote(found[2]) if found and found[2] else WHOLE_REPOSITORY,
        author=issue.user.login,
    )
