"""The calls in which GitHub differs from other forges."""

from collections.abc import Sequence
from urllib.parse import quote

from craze.forge.client import Forge
from craze.forge.errors import Missing, Rejected
from craze.forge.types import NOBODY, CheckRun, ForgeObject, IssueLabel, Labelling, User, WikiPage
from protocol.frozen import frozen
from protocol.times import Time

HEADERS = {"accept": "application/vnd.github+json", "x-github-api-version": "2022-11-28"}
_NO_WIKI = "GitHub has no API for wikis, so craze doc works only with Gitea and Forgejo"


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
class _CheckRun:
    name: str
    status: str
    conclusion: str = ""


class GitHub(Forge):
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
        path = f"{self._repo}/commits/{commit}/check-runs"
        runs = await self._api.list_all(_CheckRun, path, inside="check_runs")
        statuses = await super().checks(commit)
        return [*statuses, *(CheckRun(run.name, run.conclusion or run.status) for run in runs)]

    async def pages(self) -> list[WikiPage]:
        raise Rejected(_NO_WIKI)

    async def page(self, page_id: str) -> WikiPage:
        raise Rejected(_NO_WIKI)

    async def write_page(self, page_id: str | None, title: str, content: str, why: str) -> WikiPage:
        raise Rejected(_NO_WIKI)

    def _label_reference(self, label: IssueLabel) -> str:
        return label.name

    def _as_draft(self, title: str) -> dict[str, object]:
        return {"title": title, "draft": True}
