"""Carrying requests out on the forge. An agent may be reading, so untrusted text is left out."""

from typing import assert_never

from craze.errors import Failure, UsageError
from craze.forge.client import Forge
from craze.forge.profiles import Profile
from craze.forge.types import Comment, Issue, WikiPage
from craze.runner.comments import marked, marker_of, unmarked
from craze.runner.forge_tools import notes
from craze.runner.forge_tools import requests as rq
from craze.runner.holds import is_notice
from craze.runner.trust import Trust
from protocol.times import Time


class RequestHandler:
    def __init__(self, forge: Forge, profile: Profile, *, own_task: int | None = None) -> None:
        """`own_task` is the issue of the assignment that is asking, if one is."""
        self._forge, self._profile, self._own_task = forge, profile, own_task

    async def serve(self, asked: rq.Request) -> object:
        """Raises `Failure`."""
        forge, label = self._forge, self._profile.label
        trust = Trust(forge, self._profile.trusted)
        self._check_form(asked)
        match asked:
            case rq.ListTasks():
                issues = await forge.issues(label if asked.assigned else "")
                return rq.Tasks(tuple([await _task(each, trust) for each in issues]))
            case rq.ReadTask():
                return await self._context(asked, trust)
            case rq.CreateTask():
                return await _task(await self._create_task(asked), trust)
            case rq.UpdateTask():
                return await _task(await self._update_task(asked), trust)
            case rq.ListDocs():
                return rq.Docs(tuple(map(_doc, await forge.pages())))
            case rq.CreateDoc():
                return _doc(await forge.write_page(None, asked.title, asked.content, ""))
            case rq.UpdateDoc():
                return _doc(await self._update_doc(asked))
            case rq.ListNotes():
                return rq.Notes(tuple(await notes.read_notes(forge, label, trust)))
            case rq.CreateNote():
                return await notes.create_note(forge, label, asked)
            case rq.UpdateNote():
                return await notes.update_note(forge, label, asked)
            case _:
                assert_never(asked)

    async def check(self, asked: rq.Request) -> None:
        """Raise the `Failure` that a write would meet, as far as that is known beforehand."""
        self._check_form(asked)
        match asked:
            case rq.CreateDoc():
                if any(page.title == asked.title for page in await self._forge.pages()):
                    raise Failure("the wiki has a page with that title already")
            case rq.UpdateDoc():
                await self._current_page(asked)
            case rq.UpdateNote():
                await notes.own_note(self._forge, self._profile.label, asked.id)

    async def serve_again(self, asked: rq.Request, since: Time) -> object:
        """Like `serve`, for a write that may have been made already, at `since` or later."""
        forge = self._forge
        match asked:
            case rq.CreateTask():
                if issue := await self._own_issue(asked.title, asked.description, since):
                    return await _task(issue, Trust(forge, self._profile.trusted))
            case rq.CreateNote():
                if issue := await self._own_issue(asked.title, asked.content, since):
                    return await notes.close_note(forge, issue)
            case rq.CreateDoc() | rq.UpdateDoc():
                for page in await forge.pages():
                    is_new = isinstance(asked, rq.CreateDoc) and page.title == asked.title.strip()
                    is_changed = isinstance(asked, rq.UpdateDoc) and page.id == asked.id
                    if (is_new or is_changed) and page.content == asked.content:
                        return _doc(page)
        return await self.serve(asked)

    async def _own_issue(self, title: str, body: str, since: Time) -> Issue | None:
        wanted = await self._forge.own_login(), title.strip(), unmarked(body).split()
        for issue in await self._forge.issues(state="all", since=since):
            if (issue.user.login, issue.title.strip(), unmarked(issue.body).split()) == wanted:
                return issue
        return None

    def _check_form(self, asked: rq.Request) -> None:
        rq.check_texts(asked)
        if isinstance(asked, rq.CreateNote | rq.UpdateNote):
            notes.check_importance(asked.importance)
        if isinstance(asked, rq.CreateTask) and asked.assign and self._own_task is not None:
            raise Failure("an assignment cannot assign work: a member has to label the task")

    async def _context(self, asked: rq.ReadTask, trust: Trust) -> rq.Context:
        if asked.limit < 1:
            raise UsageError("--limit must be 1 or more")
        task = await _task(await self._forge.issue(asked.number), trust)
        latest = (await self._forge.comments(asked.number))[-asked.limit :]
        return rq.Context(task, tuple([await self._remark(each, task, trust) for each in latest]))

    async def _remark(self, comment: Comment, task: rq.Task, trust: Trust) -> rq.IssueComment:
        """What an agent wrote on an outsider's issue is the outsider's, to any other reader."""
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

    async def _create_task(self, asked: rq.CreateTask) -> Issue:
        label = self._profile.label if asked.assign else ""
        return await self._forge.create_issue(asked.title, asked.description, label)

    async def _update_task(self, asked: rq.UpdateTask) -> Issue:
        if not (asked.status or asked.result.strip()):
            raise UsageError("give --status or --result")
        if self._own_task not in (None, asked.number):
            raise Failure(f"this assignment can update only its own task, #{self._own_task}")
        if self._own_task is not None and asked.status:
            raise Failure("an assignment cannot set its status: closing its issue would cancel it")
        issue = await self._forge.issue(asked.number)
        if asked.result.strip():  # Marked, or it would come back as a follow-up.
            await self._forge.post_comment(issue.number, marked(asked.result, "result"))
        if asked.status:
            state = "open" if asked.status == "open" else "closed"
            return await self._forge.edit_issue(issue.number, state=state)
        return issue

    async def _update_doc(self, asked: rq.UpdateDoc) -> WikiPage:
        page = await self._current_page(asked)
        return await self._forge.write_page(page.id, page.title, asked.content, asked.summary)

    async def _current_page(self, asked: rq.UpdateDoc) -> WikiPage:
        page = await self._forge.page(asked.id)
        if page.version != asked.expected_version:
            stale = f"the page is at version {page.version}, not {asked.expected_version}"
            raise Failure(f"{stale}: read it again")
        return page


async def _task(issue: Issue, trust: Trust) -> rq.Task:
    is_trusted = await trust.covers(issue.user.login)
    return rq.Task(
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
