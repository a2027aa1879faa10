"""Carries out the requests for tasks, wiki pages, memory notes and integrations."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import assert_never

from craze.errors import Failure, UsageError
from craze.forge.client import Forge
from craze.forge.profiles import Profile
from craze.forge.types import Comment, Issue, User, WikiPage
from craze.runner.approvals import is_notice
from craze.runner.comments import marked, marker_of, unmarked
from craze.runner.forge_tools import checkpoints, integrations, notes
from craze.runner.forge_tools import requests as rq
from craze.runner.forge_tools.statuses import label_status, status_of
from craze.runner.trust import Trust
from protocol.times import Time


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
        await self._validate(request)
        match request:
            case rq.ListTasks():
                issues = await self._list_tasks(request)
                return rq.Tasks(tuple([await self._task(each, trust) for each in issues]))
            case rq.ReadTask():
                return await self._read_task(request, trust)
            case rq.CreateTask():
                return await self._task(await self._create_task(request), trust)
            case rq.UpdateTask():
                return await self._task(await self._update_task(request), trust)
            case rq.ListCheckpoints():
                return await self._list_checkpoints(request, trust)
            case rq.ProposeCheckpoint():
                await forge.issue(request.number)  # A pull request takes comments too.
                return await checkpoints.propose(forge, request)
            case rq.ListDocs():
                return rq.Docs(tuple(map(_doc, await forge.pages())))
            case rq.CreateDoc():
                return _doc(await forge.write_page(None, request.title, request.content, ""))
            case rq.UpdateDoc():
                return _doc(await self._update_doc(request))
            case rq.ListNotes():
                scopes = await self._scopes(request.scope)
                return rq.Notes(tuple(await notes.read_notes(forge, label, trust, scopes)))
            case rq.CreateNote():
                return await notes.create_note(forge, label, request)
            case rq.UpdateNote():
                return await notes.update_note(forge, await self._own_note(request.id), request)
            case rq.ListIntegrations():
                return integrations.listed(self._profile)
            case rq.SearchIntegration():
                return await integrations.search(self._profile, request)
            case _:
                assert_never(request)

    async def check(self, request: rq.Request) -> None:
        """Raise the `Failure` that a write would meet, as far as that is known beforehand."""
        await self._validate(request)
        match request:
            case rq.CreateDoc():
                if any(page.title == request.title for page in await self._forge.pages()):
                    raise Failure("the wiki has a page with that title already")
            case rq.UpdateDoc():
                await self._current_page(request)
            case rq.UpdateNote():
                await self._own_note(request.id)

    async def serve_again(self, request: rq.Request, since: Time) -> object:
        """Like `serve`, but first look whether the write was already made, at `since` or later."""
        forge = self._forge
        match request:
            case rq.CreateTask():
                if issue := await self._own_issue(request.title, request.description, since):
                    return await self._task(issue, Trust(forge, self._profile.trusted))
            case rq.CreateNote():
                if issue := await self._own_issue(request.title, request.content, since):
                    return await notes.close_note(forge, issue)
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

    async def _validate(self, request: rq.Request) -> None:
        """Refuse a request that is malformed, or that this assignment may not make."""
        rq.check_texts(request)
        own = self._own_task
        match request:
            case rq.CreateTask(assign=True) if own is not None:
                raise Failure("an assignment cannot assign work: a member has to label the task")
            case rq.UpdateTask() | rq.ProposeCheckpoint() if own not in (None, request.number):
                raise Failure(f"this assignment can update only its own task, #{own}")
            case rq.ProposeCheckpoint():
                checkpoints.check(request)
            case rq.ReadTask() | rq.ListCheckpoints() if request.limit < 1:
                raise UsageError("--limit must be 1 or more")
            case rq.CreateNote() | rq.UpdateNote():
                notes.check_importance(request.importance)
                await self._scopes(request.scope)

    async def _scopes(self, asked: str | None) -> Collection[str] | None:
        """The scope asked for, or else all that the caller may use. A person may use any: None."""
        scope = None if asked is None else notes.checked_scope(asked)
        allowed = None
        if self._own_task is not None:
            allowed = notes.scopes_of(await self._forge.issue(self._own_task), self._profile)
            if scope and scope not in allowed:
                raise Failure(f"this assignment's scopes are {', '.join(sorted(allowed))}")
        return [scope] if scope else allowed

    async def _own_note(self, number: int) -> rq.Note:
        note = await notes.own_note(self._forge, self._profile.label, number)
        await self._scopes(note.scope)
        return note

    async def _list_tasks(self, request: rq.ListTasks) -> list[Issue]:
        forge, label = self._forge, self._profile.label
        if request.assigned_to_me and self._own_task is not None:
            return [await forge.issue(self._own_task)]
        issues = await forge.issues(label if request.assigned else "")
        if request.assigned_to_me:
            me = User(await forge.own_login())
            return [each for each in issues if each.has_label(label) or me in each.assignees]
        return issues

    async def _read_task(self, request: rq.ReadTask, trust: Trust) -> rq.TaskContext:
        task = await self._task(await self._forge.issue(request.number), trust)
        page, cursor = _page_of(await self._forge.comments(request.number), request)
        comments = [
            rq.IssueComment(
                id=each.id,
                author=each.user.login,
                at=each.created_at,
                text=unmarked(each.body) if is_shown else "",
                held_back=not is_shown,
            )
            for each in page
            for is_shown in [await self._may_show(each, task, trust)]
        ]
        return rq.TaskContext(task, tuple(comments), cursor)

    async def _list_checkpoints(
        self, request: rq.ListCheckpoints, trust: Trust
    ) -> rq.TaskCheckpoints:
        task = await self._task(await self._forge.issue(request.number), trust)
        comments = await self._forge.comments(request.number)
        page, cursor = _page_of(filter(checkpoints.is_checkpoint, comments), request)
        found = [
            checkpoints.checkpoint_in(each)
            if await self._may_show(each, task, trust)
            else replace(checkpoints.checkpoint_in(replace(each, body="")), held_back=True)
            for each in reversed(page)
        ]
        return rq.TaskCheckpoints(tuple(found), cursor)

    async def _may_show(self, comment: Comment, task: rq.ForgeTask, trust: Trust) -> bool:
        """Withhold untrusted text, and agents' text on an outsider's issue that is not our own."""
        marker = marker_of(comment.body)
        is_outsiders = task.held_back and task.number != self._own_task
        is_relayed = is_notice(marker) or (marker and is_outsiders)
        return not is_relayed and await trust.covers(comment.user.login)

    async def _create_task(self, request: rq.CreateTask) -> Issue:
        label = self._profile.label if request.assign else ""
        return await self._forge.create_issue(request.title, request.description, label)

    async def _update_task(self, request: rq.UpdateTask) -> Issue:
        if not (request.status or request.result.strip()):
            raise UsageError("give --status or --result")
        issue = await self._forge.issue(request.number)
        # Without a marker, the runner would take this comment for a follow-up.
        if request.result.strip():
            await self._forge.post_comment(issue.number, marked(request.result, "result"))
        return await self._set_status(issue, request.status) if request.status else issue

    async def _set_status(self, issue: Issue, status: rq.Status) -> Issue:
        """A person's `done` closes the issue. An agent's is a label: closing would stop it."""
        forge, closes = self._forge, status == "done" and self._own_task is None
        await label_status(forge, issue, self._profile.label, "open" if closes else status)
        if self._own_task is None:
            return await forge.edit_issue(issue.number, state="closed" if closes else "open")
        return await forge.issue(issue.number)

    async def _update_doc(self, request: rq.UpdateDoc) -> WikiPage:
        page = await self._current_page(request)
        return await self._forge.write_page(page, page.title, request.content, request.summary)

    async def _current_page(self, request: rq.UpdateDoc) -> WikiPage:
        page = await self._forge.page(request.id)
        if page.version != request.expected_version:
            stale = f"the page is at version {page.version}, not {request.expected_version}"
            raise Failure(f"{stale}: read it again")
        return page

    async def _task(self, issue: Issue, trust: Trust) -> rq.ForgeTask:
        is_trusted = await trust.covers(issue.user.login)
        return rq.ForgeTask(
            number=issue.number,
            title=issue.title if is_trusted else "",
            description=issue.body if is_trusted else "",
            status=status_of(issue, self._profile.label),
            author=issue.user.login,
            labels=tuple(label.name for label in issue.labels),
            url=issue.html_url,
            held_back=not is_trusted,
        )


def _page_of(
    comments: Iterable[Comment], request: rq.ReadTask | rq.ListCheckpoints
) -> tuple[list[Comment], int | None]:
    """The latest comments before the request's cursor, and the cursor of the page before them."""
    older = [each for each in comments if request.before is None or each.id < request.before]
    page = older[-request.limit :]
    return page, page[0].id if len(page) < len(older) else None


def _doc(page: WikiPage) -> rq.Doc:
    return rq.Doc(**vars(page))
