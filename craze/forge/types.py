"""What the forges send, as far as craze reads it. Most of it has one shape on all of them."""

from dataclasses import field

from protocol.codec import member
from protocol.frozen import frozen
from protocol.times import Time


class WikiDocument:
    SNAKE_CASE = True


@frozen
class User(WikiDocument):
    login: str = ""
    """Empty for an account that is gone."""


NOBODY = User()


@frozen
class IssueLabel(WikiDocument):
    name: str
    id: int = 0

    def is_named(self, name: str) -> bool:
        return self.name.casefold() == name.casefold()


@frozen
class RepositoryRights(WikiDocument):
    push: bool = False


@frozen
class Repo(WikiDocument):
    default_branch: str
    full_name: str = ""
    permissions: RepositoryRights = member(RepositoryRights())


@frozen(kw_only=True)
class Issue(WikiDocument):
    number: int
    title: str
    body: str = ""
    state: str = "open"
    user: User = NOBODY
    labels: tuple[IssueLabel, ...] = ()
    html_url: str = ""
    updated_at: Time = ""
    pull_request: object = field(default=None, compare=False)

    def has_label(self, name: str) -> bool:
        return any(label.is_named(name) for label in self.labels)


@frozen
class Labelling:
    """Somebody put a label on an issue."""

    id: int
    by: str
    at: Time


@frozen(kw_only=True)
class Comment(WikiDocument):
    id: int
    body: str = ""
    user: User = NOBODY
    created_at: Time = ""
    path: str = ""
    """With `diff_hunk`, where a review's comment points."""
    diff_hunk: str = ""


@frozen
class Source(WikiDocument):
    id: int = 0


@frozen
class Tip(WikiDocument):
    ref: str = ""
    sha: str = ""
    repo: Source | None = None


@frozen(kw_only=True)
class Pull(WikiDocument):
    number: int
    head: Tip
    base: Tip
    state: str = "open"
    draft: bool = False
    merged_at: Time = ""
    html_url: str = ""

    @property
    def standing(self) -> str:
        if self.state == "open":
            return "draft" if self.draft else "open"
        return "merged" if self.merged_at else "closed"

    def is_from(self, branch: str) -> bool:
        """Anybody can give a branch of their fork the same name."""
        return self.head.ref == branch and self.head.repo == self.base.repo


@frozen(kw_only=True)
class Review(WikiDocument):
    id: int
    state: str = ""
    body: str = ""
    user: User = NOBODY
    submitted_at: Time = ""
    dismissed: bool = False

    @property
    def requests_changes(self) -> bool:
        return self.state in ("CHANGES_REQUESTED", "REQUEST_CHANGES") and not self.dismissed


@frozen
class CheckRun:
    name: str
    word: str
    """The forge's own word for how it stands."""


@frozen(kw_only=True)
class WikiPage:
    """Of a wiki."""

    id: str
    title: str
    version: int
    content: str
    url: str
