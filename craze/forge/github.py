"""The calls in which GitHub differs from other forges."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import quote

from craze.forge.address import ForgeAddress
from craze.forge.api import ForgeApi
from craze.forge.client import Forge, newest_runs
from craze.forge.errors import Forbidden, Missing, Rejected
from craze.forge.github_wiki import open_wiki
from craze.forge.types import (
    NOBODY,
    ActionsRun,
    CheckRun,
    Comment,
    ForgeObject,
    IssueLabel,
    Labelling,
    PullRequest,
    User,
    WikiPage,
)
from protocol.frozen import frozen
from protocol.times import Time

HEADERS = {"accept": "application/vnd.github+json", "x-github-api-version": "2022-11-28"}
_LAST_EDIT = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } }
}"""


@frozen(kw_only=True)
class _Event(ForgeObject):
    id: int
    event: str = ""
    actor: User = NOBODY
    label: IssueLabel | None = None
    created_at: Time = ""


@frozen
class _Permission:
    permission: str


@frozen
class _Edited:
    last_edited_at: Time = ""


@frozen
class _GraphNode:
    issue: _Edited | None = None


@frozen
class _GraphData:
    repository: _GraphNode | None = None


@frozen
class _GraphReply:
    data: _GraphData | None = None


class GitHub(Forge):
    def __init__(self, address: ForgeAddress, api: ForgeApi, token: str) -> None:
        super().__init__(address, api)
        self._token = token
        self._has_checks_api = True

    async def labelling(self, number: int, label: str) -> Labelling | None:
        found = [
            Labelling(each.id, each.actor.login, each.created_at)
            for each in await self._api.list_all(_Event, f"{self._repo}/issues/{number}/events")
            if each.event == "labeled" and each.label and each.label.is_named(label)
        ]
        return max(found, key=lambda each: each.id, default=None)

    async def is_member(self, login: str) -> bool:
        path = f"{self._repo}/collaborators/{quote(login, safe='')}/permission"
        try:
            return (await self._api.get(_Permission, path)).permission in ("admin", "write")
        except Missing:
            return False

    async def checks(self, commit: str) -> Sequence[CheckRun]:
        """What the token may not read counts as unknown, so that CI never passes by omission."""
        statuses: Sequence[CheckRun] = [CheckRun("statuses", "unknown")]
        with suppress(Forbidden):
            statuses = await super().checks(commit)
        try:
            runs = await self._check_runs(commit)
        except Forbidden:
            return [*statuses, CheckRun("Actions", "unknown")]
        return [*statuses, *(CheckRun(e.name, e.conclusion or e.status, e.html_url) for e in runs)]

    async def ci_limit(self, branch: str) -> str:
        try:
            with suppress(Rejected):  # An empty repository has no commit to ask about.
                await self._check_runs(quote(branch))
        except Forbidden:
            return "this token cannot read checks or Actions, so CI will never count as passing"
        if self._has_checks_api:
            return ""
        return "this token cannot read checks, so CI is read from Actions runs and statuses"

    async def _check_runs(self, commit: str) -> list[ActionsRun]:
        """No fine-grained token may use the Checks API. The runs of Actions stand in for it."""
        if self._has_checks_api:
            path = f"{self._repo}/commits/{commit}/check-runs"
            with suppress(Forbidden):
                return newest_runs(await self._api.list_all(ActionsRun, path, inside="check_runs"))
            self._has_checks_api = False
        return await self.workflow_runs(commit)

    async def reply_on_line(self, pull: int, comment: Comment, body: str) -> None:
        first = comment.in_reply_to_id or comment.id  # GitHub takes no reply to a reply.
        path = f"{self._repo}/pulls/{pull}/comments/{first}/replies"
        await self._api.send(Comment, "POST", path, body=body)

    async def edit_times(self, number: int) -> list[Time] | None:
        owner, _, name = self.address.repository.partition("/")
        url = f"{self.address.api.removesuffix('/v3')}/graphql"
        variables = {"owner": owner, "name": name, "number": number}
        try:
            reply = await self._api.ask_beside(
                _GraphReply, url, query=_LAST_EDIT, variables=variables
            )
        except (Rejected, Forbidden):
            return None
        if not (reply.data and reply.data.repository and (issue := reply.data.repository.issue)):
            return None
        events = await self._api.list_all(_Event, f"{self._repo}/issues/{number}/events")
        renamed = (each.created_at for each in events if each.event == "renamed")
        return [*filter(None, [issue.last_edited_at]), *renamed]

    async def create_pull(
        self, *, branch: str, base: str, title: str, body: str, draft: bool, fork: str = ""
    ) -> PullRequest:
        """Some plans have no drafts in private repositories. There the title has to say it."""
        create = partial(super().create_pull, branch=branch, base=base, body=body, fork=fork)
        try:
            return await create(title=title, draft=draft)
        except Rejected as refusal:
            if "Draft pull requests are not supported" not in str(refusal):
                raise
        return await create(title=f"WIP: {title}", draft=False)

    async def pages(self) -> list[WikiPage]:
        async with open_wiki(self.address, self._token) as wiki:
            return [*wiki.pages.values()]

    async def page(self, page_id: str) -> WikiPage:
        async with open_wiki(self.address, self._token) as wiki:
            return wiki.pages[wiki.path_of(page_id)]

    async def write_page(
        self, old: WikiPage | None, title: str, content: str, why: str
    ) -> WikiPage:
        async with open_wiki(self.address, self._token) as wiki:
            return await wiki.write(old, title, content, why, await self.own_login())

    def _label_reference(self, label: IssueLabel) -> str:
        return label.name

    def _as_draft(self, title: str) -> dict[str, object]:
        return {"title": title, "draft": True}
