"""Carries out the requests for tasks, wiki pages and memory notes on the forge."""

from typing import assert_never

from craze.errors import Failure, UsageError
from craze.forge.client import Forge
from craze.forge.profiles import Profile
from craze.forge.types import Comment, Issue, WikiPage
from craze.runner.approvals import is_notice
from craze.runner.comments import marked, marker_of, unmarked
from craze.runner.forge_tools import requests as rq
from craze.runner.forge_tools.requests import USUAL_IMPORTANCE, CreateNote, Note, UpdateNote
from craze.runner.trust import Trust
from protocol.times import Time

_IMPORTANCES = {f"importance-{each}": each for each in range(1, 6)}


class RequestHandler:
    """Carries out requests on the forge.

    An agent may read the answers, so they omit untrusted text.
    """

    def __init__(self, forge: Forge, profile: Profile, *, own_task: int | None = None) -> None:
        """`own_task` is the issue of the assignment that is asking, if one is."""
        self._forge, self._profile, self._own_task = forge, profile, own_task

    async def serve(self, request: rq.Request) -> object:
        """Carry out a request, and return its answer. Raises `Failure`."""
        forge, label = self._forge, self._profile.label
        trust = Trust(forge, self._profile.trusted)
        self._validate(request)
        match request:
            case rq.ListTasks():
                issues = await forge.issues(label if request.assigned else "")
                return rq.Tasks(tuple([await _task(each, trust) for each in issues]))
            case rq.ReadTask():
                return await self._read_task(request, trust)
            case rq.CreateTask():
                return await _task(await self._create_task(request), trust)
            case rq.UpdateTask():
                return await _task(await self._update_task(request), trust)
            case rq.ListDocs():
                return rq.Docs(tuple(map(_doc, await forge.pages())))
            case rq.CreateDoc():
                return _doc(await forge.write_page(None, request.title, request.content, ""))
            case rq.UpdateDoc():
                return _doc(await self._update_doc(request))
            case rq.ListNotes():
                return rq.Notes(tuple(await read_notes(forge, label, trust)))
            case rq.CreateNote():
                return await create_note(forge, label, request)
            case rq.UpdateNote():
                return await update_note(forge, label, request)
            case _:
                assert_never(request)

    async def check(self, request: rq.Request) -> None:
        """Raise the `Failure` that a write would meet, as far as that is known beforehand."""
        self._validate(request)
        match request:
            case rq.CreateDoc():
                if any(page.title == request.title for page in await self._forge.pages()):
                    raise Failure("the wiki has a page with that title already")
            case rq.UpdateDoc():
                await self._current_page(request)
            case rq.UpdateNote():
                await own_note(self._forge, self._profile.label, request.id)

    async def serve_again(self, request: rq.Request, since: Time) -> object:
        """Like `serve`, but first look whether the write was already made, at `since` or later."""
        forge = self._forge
        match request:
            case rq.CreateTask():
                if issue := await self._own_issue(request.title, request.description, since):
                    return await _task(issue, Trust(forge, self._profile.trusted))
            case rq.CreateNote():
                if issue := await self._own_issue(request.title, request.content, since):
                    return await close_note(forge, issue)
            case rq.CreateDoc() | rq.UpdateDoc():
                for page in await forge.pages():
                    is_new = (
                        isinstance(request, rq.CreateDoc) and page.title == request.title.strip()
                    )
                    is_changed = isinstance(request, rq.UpdateDoc) and page.id == request.id
                    if (is_new or is_changed) and page.content == request.content:
                        return _doc(page)
        return await self.serve(request)

    async def _own_issue(self, title: str, body: str, since: Time) -> Issue | None:
        wanted = await self._forge.own_login(), title.strip(), unmarked(body).split()
        for issue in await self._forge.issues(state="all", since=since):
            if (issue.user.login, issue.title.strip(), unmarked(issue.body).split()) == wanted:
                return issue
        return None

    def _validate(self, request: rq.Request) -> None:
        rq.check_texts(request)
        if isinstance(request, rq.CreateNote | rq.UpdateNote):
            check_importance(request.importance)
        if isinstance(request, rq.CreateTask) and request.assign and self._own_task is not None:
            raise Failure("an assignment cannot assign work: a member has to label the task")

    async def _read_task(self, request: rq.ReadTask, trust: Trust) -> rq.TaskContext:
        if request.limit < 1:
            raise UsageError("--limit must be 1 or more")
        task = await _task(await self._forge.issue(request.number), trust)
        latest = (await self._forge.comments(request.number))[-request.limit :]
        return rq.TaskContext(
            task, tuple([await self._comment(each, task, trust) for each in latest])
        )

    async def _comment(self, comment: Comment, task: rq.ForgeTask, trust: Trust) -> rq.IssueComment:
        """Withhold untrusted text, and agents' text on an outsider's issue that is not our own."""
        marker = marker_of(comment.body)
        is_outsiders = task.held_back and task.number != self._own_task
        is_relayed = is_notice(marker) or (marker and is_outsiders)
        is_trusted = not is_relayed and await trust.covers(comment.user.login)
        return rq.IssueComment(
            author=comment.user.login,
            at=comment.created_at,
            text=unmarked(comment.body) if is_trusted else "",
            held_back=not is_trusted,
        )

    async def _create_task(self, request: rq.CreateTask) -> Issue:
        label = self._profile.label if request.assign else ""
        return await self._forge.create_issue(request.title, request.description, label)

    async def _update_task(self, request: rq.UpdateTask) -> Issue:
        if not (request.status or request.result.strip()):
            raise UsageError("give --status or --result")
        if self._own_task not in (None, request.number):
            raise Failure(f"this assignment can update only its own task, #{self._own_task}")
        if self._own_task is not None and request.status:
            raise Failure("an assignment cannot set its status: closing its issue would cancel it")
        issue = await self._forge.issue(request.number)
        # Without a marker, the runner would take this comment for a follow-up.
        if request.result.strip():
            await self._forge.post_comment(issue.number, marked(request.result, "result"))
        if request.status:
            state = "open" if request.status == "open" else "closed"
            return await self._forge.edit_issue(issue.number, state=state)
        return issue

    async def _update_doc(self, request: rq.UpdateDoc) -> WikiPage:
        page = await self._current_page(request)
        return await self._forge.write_page(page.id, page.title, request.content, request.summary)

    async def _current_page(self, request: rq.UpdateDoc) -> WikiPage:
        page = await self._forge.page(request.id)
        if page.version != request.expected_version:
            stale = f"the page is at version {page.version}, not {request.expected_version}"
            raise Failure(f"{stale}: read it again")
        return page


async def _task(issue: Issue, trust: Trust) -> rq.ForgeTask:
    is_trusted = await trust.covers(issue.user.login)
    return rq.ForgeTask(
        number=issue.number,
        title=issue.title if is_trusted else "",
        description=issue.body if is_trusted else "",
        status="open" if issue.state == "open" else "done",
        author=issue.user.login,
        labels=tuple(label.name for label in issue.labels),
        url=issue.html_url,
        held_back=not is_trusted,
    )


def _doc(page: WikiPage) -> rq.Doc:
    return rq.Doc(**vars(page))


def notes_label(label: str) -> str:
    """The label of memory notes. No forge has an API for notes, so each is a closed issue."""
    return f"{label}-memory"


async def read_notes(forge: Forge, label: str, trust: Trust) -> list[Note]:
    """Read the notes of trusted authors: the most important first, and then the newest."""
    issues = await forge.issues(notes_label(label), "all")
    notes = [_note(each) for each in issues if await trust.covers(each.user.login)]
    return sorted(notes, key=lambda note: (note.importance, note.id), reverse=True)


async def create_note(forge: Forge, label: str, request: CreateNote) -> Note:
    body = _body(request.content, request.importance)
    return await close_note(
        forge, await forge.create_issue(request.title, body, notes_label(label))
    )


async def close_note(forge: Forge, issue: Issue) -> Note:
    return _note(await forge.edit_issue(issue.number, state="closed"))


async def own_note(forge: Forge, label: str, number: int) -> Note:
    """Read a note that is to be changed. Raises `Failure` unless this account wrote it."""
    issue = await forge.issue(number)
    if not issue.has_label(notes_label(label)):
        raise Failure(f"#{number} is not a note")
    if (note := _note(issue)).author != await forge.own_login():
        raise Failure(f"only its author, {note.author}, can change note {note.id}")
    return note


async def update_note(forge: Forge, label: str, request: UpdateNote) -> Note:
    note = await own_note(forge, label, request.id)
    importance = note.importance if request.importance is None else request.importance
    body = _body(note.content if request.content is None else request.content, importance)
    return _note(await forge.edit_issue(note.id, title=request.title or note.title, body=body))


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
