"""`Forge`, the typed calls on one repository. `github` and `gitea` supply the ones that differ."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from urllib.parse import quote, urljoin

from craze.forge.address import ForgeAddress
from craze.forge.api import ForgeApi
from craze.forge.errors import Forbidden, Missing, Rejected
from craze.forge.types import (
    ActionsRun,
    CheckRun,
    Comment,
    ForgeObject,
    ForgeRepository,
    Issue,
    IssueLabel,
    Labelling,
    PullRequest,
    PullReview,
    User,
    WikiPage,
)
from protocol.frozen import frozen
from protocol.text import KIB
from protocol.times import Time

_LABEL_COLOUR = "6f42c1"
_MOST_LOGS = 3
_LOG_BYTES = 64 * KIB


@frozen
class _Status(ForgeObject):
    context: str = ""
    state: str = ""
    status: str = ""
    """Gitea's name for `state`."""
    target_url: str = ""
    description: str = ""


class Forge(ABC):
    """The client for one repository. By design it has no call that merges, or deletes text."""

    def __init__(self, address: ForgeAddress, api: ForgeApi) -> None:
        self.address, self._api = address, api
        self._repo = f"/repos/{address.repository}"
        self._login = ""

    async def own_login(self) -> str:
        """The login of the token's account."""
        self._login = self._login or (await self._api.get(User, "/user")).login
        return self._login

    async def repository(self) -> ForgeRepository:
        return await self._api.get(ForgeRepository, self._repo)

    async def issues(self, label: str = "", state: str = "open", since: Time = "") -> list[Issue]:
        """List issues, oldest first and without pull requests. `since` omits older changes."""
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
        if issue.number != number:  # GitHub redirects to an issue that was transferred.
            raise Missing(f"#{number} was moved to another repository")
        return issue

    async def create_issue(self, title: str, body: str, label: str = "") -> Issue:
        labels = [self._label_reference(await self.ensure_label(label))] if label else []
        path = f"{self._repo}/issues"
        return await self._api.send(Issue, "POST", path, title=title, body=body, labels=labels)

    async def edit_issue(self, number: int, **changes: str) -> Issue:
        """Change an issue's `title`, `body` or `state`."""
        return await self._api.send(Issue, "PATCH", f"{self._repo}/issues/{number}", **changes)

    async def ensure_label(self, name: str) -> IssueLabel:
        """Find the repository's label of that name, or create it."""
        path = f"{self._repo}/labels"
        if label := await self._label_named(name):
            return label
        try:
            return await self._api.send(IssueLabel, "POST", path, name=name, color=_LABEL_COLOUR)
        except Rejected:  # Another assignment may have just made it.
            if label := await self._label_named(name):
                return label
            raise

    async def _label_named(self, name: str) -> IssueLabel | None:
        labels = await self._api.list_all(IssueLabel, f"{self._repo}/labels")
        return next((each for each in labels if each.is_named(name)), None)

    async def add_label(self, number: int, name: str) -> None:
        labels = [self._label_reference(await self.ensure_label(name))]
        path = f"{self._repo}/issues/{number}/labels"
        await self._api.send(tuple[IssueLabel, ...], "POST", path, labels=labels)

    async def remove_label(self, number: int, label: IssueLabel) -> None:
        reference = quote(str(self._label_reference(label)), safe="")
        with suppress(Missing):  # Somebody has removed it already.
            await self._api.delete(f"{self._repo}/issues/{number}/labels/{reference}")

    async def comments(self, number: int) -> list[Comment]:
        return await self._api.list_all(Comment, f"{self._repo}/issues/{number}/comments")

    async def post_comment(self, number: int, body: str) -> Comment:
        path = f"{self._repo}/issues/{number}/comments"
        return await self._api.send(Comment, "POST", path, body=body)

    async def edit_comment(self, comment: int, body: str) -> None:
        await self._api.send(Comment, "PATCH", f"{self._repo}/issues/comments/{comment}", body=body)

    async def pull(self, number: int) -> PullRequest:
        return await self._api.get(PullRequest, f"{self._repo}/pulls/{number}")

    async def pulls_from(self, branch: str, state: str, fork: str = "") -> list[PullRequest]:
        """List the `open` or `closed` ones from a branch of this repository, or of `fork`."""
        query = {"state": state, "head": f"{_owner(fork or self.address.repository)}:{branch}"}
        pulls = await self._api.list_all(PullRequest, f"{self._repo}/pulls", query)
        return [pull for pull in pulls if pull.is_from(branch, fork)]

    async def open_pull_from(self, branch: str, fork: str = "") -> PullRequest | None:
        return next(iter(await self.pulls_from(branch, "open", fork)), None)

    async def create_pull(
        self, *, branch: str, base: str, title: str, body: str, draft: bool, fork: str = ""
    ) -> PullRequest:
        """Open a pull request from `branch`, of this repository or of `fork`, into `base`."""
        head = f"{_owner(fork)}:{branch}" if fork else branch
        naming = self._as_draft(title) if draft else {"title": title}
        members = {"head": head, "base": base, "body": body, **naming}
        return await self._api.send(PullRequest, "POST", f"{self._repo}/pulls", **members)

    async def describe_pull(self, number: int, body: str) -> None:
        await self._api.send(PullRequest, "PATCH", f"{self._repo}/pulls/{number}", body=body)

    async def reviews(self, pull: int) -> list[PullReview]:
        return await self._api.list_all(PullReview, f"{self._repo}/pulls/{pull}/reviews")

    async def review_comments(self, pull: int, review: int) -> list[Comment]:
        path = f"{self._repo}/pulls/{pull}/reviews/{review}/comments"
        return await self._api.list_all(Comment, path)

    async def checks(self, commit: str) -> Sequence[CheckRun]:
        """The latest status of each check on a commit."""
        path = f"{self._repo}/commits/{commit}/status"
        statuses = await self._api.list_all(_Status, path, inside="statuses")
        return [
            CheckRun(
                each.context,
                each.state or each.status,
                each.target_url and urljoin(self.address.url, each.target_url),
                each.description,
            )
            for each in statuses
        ]

    async def ci_limit(self, branch: str) -> str:
        """Say which of the CI results this token cannot read, if any, by trying it on `branch`."""
        return ""

    async def workflow_runs(self, commit: str) -> list[ActionsRun]:
        """The newest run of each workflow on a commit."""
        path, query = f"{self._repo}/actions/runs", {"head_sha": commit}
        return newest_runs(
            await self._api.list_all(ActionsRun, path, query, inside="workflow_runs")
        )

    async def failed_logs(self, commit: str) -> dict[str, str]:
        """The end of the log of a few failed Actions jobs, by name. Other CI keeps its own logs."""
        logs: dict[str, str] = {}
        with suppress(Forbidden, Rejected):
            for run in await self.workflow_runs(commit):
                path = f"{self._repo}/actions/runs/{run.id}/jobs"
                for job in await self._api.list_all(ActionsRun, path, inside="jobs"):
                    if job.conclusion in ("failure", "timed_out") and len(logs) < _MOST_LOGS:
                        path = f"{self._repo}/actions/jobs/{job.id}/logs"
                        logs[job.name] = await self._api.tail(path, _LOG_BYTES)
        return logs

    @abstractmethod
    async def reply_on_line(self, pull: int, comment: Comment, body: str) -> None:
        """Answer a review's comment, beside the line that it is about."""

    @abstractmethod
    async def edit_times(self, number: int) -> list[Time] | None:
        """When an issue's title or text was changed, or None if the forge does not tell."""

    @abstractmethod
    async def labelling(self, number: int, label: str) -> Labelling | None:
        """Who last put `label` on the issue, and when."""

    @abstractmethod
    async def is_member(self, login: str) -> bool:
        """Whether the forge counts this account among those who work on the repository."""

    @abstractmethod
    async def pages(self) -> list[WikiPage]:
        """Every page of the wiki, with its content."""

    @abstractmethod
    async def page(self, page_id: str) -> WikiPage: ...

    @abstractmethod
    async def write_page(
        self, old: WikiPage | None, title: str, content: str, why: str
    ) -> WikiPage:
        """Replace a wiki page, or create one if `old` is None. `why` is the commit message."""

    @abstractmethod
    def _label_reference(self, label: IssueLabel) -> str | int:
        """How this forge names a label in a new issue."""

    @abstractmethod
    def _as_draft(self, title: str) -> dict[str, object]:
        """The members that make a new pull request a draft with this title."""


def newest_runs(runs: Iterable[ActionsRun]) -> list[ActionsRun]:
    """Of the runs with one name, only the newest counts. Gitea names a workflow by its path."""
    return [*{run.path or run.name: run for run in sorted(runs, key=lambda run: run.id)}.values()]


def _owner(repository: str) -> str:
    return repository.partition("/")[0]
