"""The calls in which Gitea and Forgejo differ from other forges."""

import base64
import html
import re
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote, unquote

from craze.forge.client import Forge
from craze.forge.errors import Missing, Rejected, Revoked, Unavailable
from craze.forge.types import (
    NOBODY,
    Comment,
    ForgeObject,
    IssueLabel,
    Labelling,
    PullRequest,
    PullReview,
    User,
    WikiPage,
)
from protocol.frozen import frozen
from protocol.times import Time

_ADDED = "1"
"""The body of a label event when the label was added, not removed."""
_PAGE_ID_CHARS = 1024


@frozen(kw_only=True)
class _Event(ForgeObject):
    id: int
    type: str = ""
    body: str = ""
    user: User = NOBODY
    label: IssueLabel | None = None
    created_at: Time = ""

    def adds(self, label: str) -> bool:
        is_addition = self.type == "label" and self.body == _ADDED
        return is_addition and self.label is not None and self.label.is_named(label)


@frozen(kw_only=True)
class _WikiPage(ForgeObject):
    title: str
    sub_url: str
    html_url: str = ""
    content_base64: str = ""
    commit_count: int = 0


@frozen
class _Version:
    name: str
    """A piece of HTML, with the date in it."""


@frozen
class _History:
    results: tuple[_Version, ...] = ()


@frozen
class _GitObject:
    sha: str


@frozen
class _Ref:
    object: _GitObject


class Gitea(Forge):
    async def pull(self, number: int) -> PullRequest:
        return await self._as_merged(await super().pull(number))

    async def pulls_from(self, branch: str, state: str, fork: str = "") -> list[PullRequest]:
        return [await self._as_merged(e) for e in await super().pulls_from(branch, state, fork)]

    async def _as_merged(self, pull: PullRequest) -> PullRequest:
        """Gitea gives the branch's present commit as the head, even if it came after the merge."""
        if not pull.merged_at:
            return pull
        refs: tuple[_Ref, ...] = ()
        with suppress(Missing):
            path = f"{self._repo}/git/refs/pull/{pull.number}/head"
            refs = await self._api.get(tuple[_Ref, ...], path)
        return replace(pull, head=replace(pull.head, sha=refs[0].object.sha if refs else ""))

    async def reply_on_line(self, pull: int, comment: Comment, body: str) -> None:
        """Add a comment on the same line. Gitea has no replies, but shows those as a thread."""
        lines = {"new_position": comment.position, "old_position": comment.original_position}
        reply = {"path": comment.path, "body": body, **lines}
        path = f"{self._repo}/pulls/{pull}/reviews"
        await self._api.send(PullReview, "POST", path, event="COMMENT", comments=[reply])

    async def edit_times(self, number: int) -> list[Time] | None:
        """Only its pages have the history of a text, and a token opens no private page."""
        url = f"{self.address.web}/issues/{number}/content-history/list?comment_id=0"
        try:
            versions = (await self._api.ask_beside(_History, url)).results
        except (Rejected, Revoked, Unavailable):
            return None
        dates = [re.findall(r'datetime="([^"]+)"', html.unescape(each.name)) for each in versions]
        if not all(dates):
            return None
        events = await self._api.list_all(_Event, f"{self._repo}/issues/{number}/timeline")
        renamed = (each.created_at for each in events if each.type == "change_title")
        return [*(each[-1] for each in dates), *renamed]

    async def labelling(self, number: int, label: str) -> Labelling | None:
        events = await self._api.list_all(_Event, f"{self._repo}/issues/{number}/timeline")
        found = [Labelling(e.id, e.user.login, e.created_at) for e in events if e.adds(label)]
        return max(found, key=lambda each: each.id, default=None)

    async def is_member(self, login: str) -> bool:
        """Look among the possible assignees: only an administrator may read a permission."""
        return User(login) in await self._api.list_all(User, f"{self._repo}/assignees")

    async def pages(self) -> list[WikiPage]:
        try:
            listed = await self._api.list_all(_WikiPage, f"{self._repo}/wiki/pages")
        except Missing:  # A wiki with no pages is a 404.
            return []
        return [await self.page(each.sub_url) for each in listed]

    async def page(self, page_id: str) -> WikiPage:
        return _page(await self._api.get(_WikiPage, self._page_path(page_id)))

    async def write_page(
        self, old: WikiPage | None, title: str, content: str, why: str
    ) -> WikiPage:
        new = ("POST", f"{self._repo}/wiki/new")
        method, path = new if old is None else ("PATCH", self._page_path(old.id))
        encoded = base64.b64encode(content.encode()).decode()
        members = {"title": title, "content_base64": encoded, "message": why}
        try:
            return _page(await self._api.send(_WikiPage, method, path, **members))
        except Missing:
            raise Missing("the repository's wiki is turned off, or the page is gone") from None

    def _page_path(self, page_id: str) -> str:
        """The API path of a page. Its id, escaped already, must stay one segment of that path."""
        # A reverse proxy may unescape the id before Gitea sees it.
        dot_segments = {".", ".."} & {*unquote(page_id).split("/")}
        if dot_segments or not 0 < len(page_id) <= _PAGE_ID_CHARS:
            raise Missing("the wiki has no such page")
        return f"{self._repo}/wiki/page/{quote(page_id, safe='%+')}"

    def _label_reference(self, label: IssueLabel) -> int:
        return label.id

    def _as_draft(self, title: str) -> dict[str, object]:
        return {"title": f"WIP: {title}"}


def _page(page: _WikiPage) -> WikiPage:
    return WikiPage(
        id=page.sub_url,
        title=page.title,
        version=page.commit_count,
        content=base64.b64decode(page.content_base64).decode("utf-8", "replace"),
        url=page.html_url,
    )
