"""The objects that forges send, with the fields that craze reads. All forges share these shapes."""

from dataclasses import field

from protocol.codec import member
from protocol.frozen import frozen
from protocol.times import Time


class ForgeObject:
    """The base of every object that is decoded from a forge's JSON."""

    SNAKE_CASE = True


@frozen
class User(ForgeObject):
    login: str = ""
    """Empty for an account that is gone."""


NOBODY = User()


@frozen
class IssueLabel(ForgeObject):
    name: str
    id: int = 0

    def is_named(self, name: str) -> bool:
        return self.name.casefold() == name.casefold()


@frozen
class RepositoryRights(ForgeObject):
    push: bool = False


@frozen
class ForgeRepository(ForgeObject):
    default_branch: str
    full_name: str = ""
    permissions: RepositoryRights = member(RepositoryRights())


@frozen(kw_only=True)
class Issue(ForgeObject):
    number: int
    title: str
    body: str = ""
    state: str = "open"
    user: User = NOBODY
    labels: tuple[IssueLabel, ...] = ()
    assignees: tuple[User, ...] = ()
    html_url: str = ""
    updated_at: Time = ""
    pull_request: object = field(default=None, compare=False)

    def has_label(self, name: str) -> bool:
        return any(label.is_named(name) for label in self.labels)


@frozen
class Labelling:
    """The event of somebody putting a label on an issue."""

    id: int
    by: str
    at: Time


@frozen(kw_only=True)
class Comment(ForgeObject):
    id: int
    body: str = ""
    user: User = NOBODY
    created_at: Time = ""
    path: str = ""
    """For a review's comment, the file that it is about. `diff_hunk` has the lines."""
    diff_hunk: str = ""
    position: int = 0
    """Gitea's line in the new file. `original_position` is the line in the old one."""
    original_position: int = 0
    in_reply_to_id: int = 0


@frozen
class RepositoryId(ForgeObject):
    id: int = 0
    full_name: str = ""


@frozen
class BranchTip(ForgeObject):
    ref: str = ""
    sha: str = ""
    repo: RepositoryId | None = None
    label: str = ""
    """On Gitea, this keeps the branch's name after the branch is deleted."""


@frozen(kw_only=True)
class PullRequest(ForgeObject):
    number: int
    head: BranchTip
    base: BranchTip
    state: str = "open"
    body: str = ""
    draft: bool = False
    merged_at: Time = ""
    html_url: str = ""

    @property
    def display_state(self) -> str:
        """One of `draft`, `open`, `merged` and `closed`."""
        if self.state == "open":
            return "draft" if self.draft else "open"
        return "merged" if self.merged_at else "closed"

    def is_from(self, branch: str, fork: str = "") -> bool:
        """Whether it comes from `branch` of the repository `fork`, or else of its own."""
        head = self.head.repo or RepositoryId()
        is_there = head.full_name.lower() == fork.lower() if fork else head == self.base.repo
        return is_there and branch in (self.head.ref, self.head.label)


@frozen(kw_only=True)
class PullReview(ForgeObject):
    id: int
    state: str = ""
    body: str = ""
    user: User = NOBODY
    submitted_at: Time = ""
    dismissed: bool = False
    comments_count: int = 0
    """Only Gitea sends it. It grows there, since a reply joins the review that it answers."""

    @property
    def requests_changes(self) -> bool:
        return self.state in ("CHANGES_REQUESTED", "REQUEST_CHANGES") and not self.dismissed


@frozen
class CheckRun:
    name: str
    status: str
    """The forge's own word, such as `success` or `queued`."""
    url: str = ""
    summary: str = ""


@frozen(kw_only=True)
class ActionsRun(ForgeObject):
    """A run of a workflow, one of its jobs, or one of GitHub's check runs."""

    id: int = 0
    name: str = ""
    path: str = ""
    status: str = ""
    conclusion: str = ""
    html_url: str = ""


@frozen(kw_only=True)
class WikiPage:
    """One page of a repository's wiki. `version` counts its commits."""

    id: str
    title: str
    version: int
    content: str
    url: str
