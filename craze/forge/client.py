"""The calls that are the same on every forge, and those that each must supply."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from craze.forge.address import Address
from craze.forge.api import ForgeApi
from craze.forge.errors import Missing
from craze.forge.types import (
    CheckRun,
    Comment,
    Issue,
    IssueLabel,
    Labelling,
    Pull,
    Repo,
    Review,
    User,
    WikiPage,
)
from protocol.frozen import frozen
from protocol.times import Time

_LABEL_COLOUR = "6f42c1"


@frozen
class _Status:
    context: str = ""
    state: str = ""
    status: str = ""
    """Gitea's name for `state`."""


class Forge(ABC):
    """One repository. There is no call that merges or deletes."""

    def __init__(self, address: Address, api: ForgeApi) -> None:
        self.address, self._api = address, api
        self._repo = f"/repos/{address.repository}"
        self._login = ""

    async def own_login(self) -> str:
        self._login = self._login or (await self._api.get(User, "/user")).login
        return self._login

    async def repository(self) -> Repo:
        return await self._api.get(Repo, self._repo)

    async def issues(self, label: str = "", state: str = "open", since: Time = "") -> list[Issue]:
        """Oldest first, without pull requests. With `since`, only those changed since then."""
        filters = {"state": state, "labels": label, "since": since}
        query = {name: value for name, value in filters.items() if value}
        try:
            found = await self._api.list_all(Issue, f"{self._repo}/issues", query)
        except Missing:
            raise Missing(f"{self.address.web} is not there, or has its issues off") from None
        # Gitea ignores a label that the repository does not have.
        wanted = (each for each in found if not label or each.has_label(label))
        by_number = {each.number: each for each in wanted if each.pull_request is None}
        return [by_number[number] for number in sorted(by_number)]

    async def issue(self, number: int) -> Issue:
        issue = await self._api.get(Issue, f"{self._repo}/issues/{number}")
        if issue.pull_request is not None:
            raise Missing(f"#{number} is a pull request")
        if issue.number != number:  # GitHub redirects to where it is now.
            raise Missing(f"#{number} was moved to another repository")
        return issue

    async def create_issue(self, title: str, body: str, label: str = "") -> Issue:
        labels = [self._label_reference(await self.ensure_label(label))] if label else []
        path = f"{self._repo}/issues"
        return await self._api.send(Issue, "POST", path, title=title, body=body, labels=labels)

    async def edit_issue(self, number: int, **changes: str) -> Issue:
        """`changes` are among `title`, `body` and `state`."""
        return await self._api.send(Issue, "PATCH", f"{self._repo}/issues/{number}", **changes)

    async def ensure_label(self, name: str) -> IssueLabel:
        path = f"{self._repo}/labels"
        for label in await self._api.list_all(IssueLabel, path):
            if label.is_named(name):
                return label
        return await self._api.send(IssueLabel, "POST", path, name=name, color=_LABEL_COLOUR)

    async def comments(self, number: int) -> list[Comment]:
        return await self._api.list_all(Comment, f"{self._repo}/issues/{number}/comments")

    async def post_comment(self, number: int, body: str) -> Comment:
        path = f"{self._repo}/issues/{number}/comments"
        return await self._api.send(Comment, "POST", path, body=body)

    async def pull(self, number: int) -> Pull:
        return await self._api.get(Pull, f"{self._repo}/pulls/{number}")

    async def open_pull_from(self, branch: str) -> Pull | None:
        query = {"state": "open", "head": f"{self.address.repository.partition('/')[0]}:{branch}"}
        pulls = await self._api.list_all(Pull, f"{self._repo}/pulls", query)
        return next((pull for pull in pulls if pull.is_from(branch)), None)

    async def create_draft(self, *, branch: str, base: str, title: str, body: str) -> Pull:
        members = {"head": branch, "base": base, "body": body, **self._as_draft(title)}
        return await self._api.send(Pull, "POST", f"{self._repo}/pulls", **members)

    async def reviews(self, pull: int) -> list[Review]:
        return await self._api.list_all(Review, f"{self._repo}/pulls/{pull}/reviews")

    async def review_comments(self, pull: int, review: int) -> list[Comment]:
        path = f"{self._repo}/pulls/{pull}/reviews/{review}/comments"
        return await self._api.list_all(Comment, path)

    async def checks(self, commit: str) -> Sequence[CheckRun]:
        """The latest word of each."""
        path = f"{self._repo}/commits/{commit}/status"
        statuses = await self._api.list_all(_Status, path, inside="statuses")
        return [CheckRun(each.context, each.state or each.status) for each in statuses]

    @abstractmethod
    async def labelling(self, number: int, label: str) -> Labelling | None:
        """The last time that `label` was put on the issue."""

    @abstractmethod
    async def is_member(self, login: str) -> bool:
        """Whether the forge counts this account among those who work on the repository."""

    @abstractmethod
    async def pages(self) -> list[WikiPage]: ...

    @abstractmethod
    async def page(self, page_id: str) -> WikiPage: ...

    @abstractmethod
    async def write_page(self, page_id: str | None, title: str, content: str, why: str) -> WikiPage:
        """With no id, a new one."""

    @abstractmethod
    def _label_reference(self, label: IssueLabel) -> str | int: ...

    @abstractmethod
    def _as_draft(self, title: str) -> dict[str, object]: ...
