"""What people have said on an assignment's issue and pull request, and what is meant for it."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from craze.forge.client import Forge
from craze.forge.types import Comment, PullReview
from craze.runner.comments import marker_of
from craze.runner.record import Assignment, ReplyPlace
from craze.system.units import instant
from protocol.frozen import frozen
from protocol.text import KIB, truncate_start

_HUNK_BYTES = KIB
_NOT_OWN_WORDS = re.compile(r"^ {0,3}>.*|```[\s\S]*?```|`[^`\n]*`", re.MULTILINE)
"""Quotes and code."""


@frozen(kw_only=True)
class Remark:
    """A comment, a review with its author's line comments, or a later comment on a line."""

    key: str
    author: str
    at: float
    did: str
    """Follows the author's name, as in "commented on the issue"."""
    body: str
    lines: tuple[Comment, ...] = ()
    requests_changes: bool = False
    place: ReplyPlace
    marker: str = ""
    """Only craze's own posts have one. Their author is no sign: it may share a person's account."""

    @property
    def keys(self) -> tuple[str, ...]:
        return (*dict.fromkeys([self.key, *map(_line_key, self.lines)]),)

    @property
    def keys_without_replies(self) -> tuple[str, ...]:
        """Of the comments on one line, only the first surely came with the review."""
        firsts = {(e.path, e.position, e.original_position): e for e in reversed(self.lines)}
        return replace(self, lines=tuple(firsts.values())).keys

    @property
    def words(self) -> list[str]:
        return [text for text in (self.body, *(each.body for each in self.lines)) if text.strip()]

    def is_for(self, login: str) -> bool:
        """Whether it calls for a turn of the runner whose account is `login`."""
        own_words = (_NOT_OWN_WORDS.sub("", text) for text in self.words)
        return self.requests_changes or any(map(_address(login).search, own_words))

    def without_address(self, login: str) -> "Remark":
        """The same, without the name that it begins with."""
        found = _address(login).match(self.body)
        return replace(self, body=self.body[found.end() :].lstrip(",: \r\n")) if found else self

    @property
    def text(self) -> str:
        """As an agent gets it."""
        parts = [f"{self.author} {self.did}:", *map(_line_text, self.lines), self.body]
        return "\n\n".join(filter(None, parts))


class ConversationReader:
    """Reads an assignment's remarks. A review's lines are read again only if it has changed."""

    def __init__(self, forge: Forge) -> None:
        self._forge = forge
        self._lines: dict[PullReview, list[Comment]] = {}

    async def read(self, assignment: Assignment) -> list[Remark]:
        """Every remark, oldest first, craze's own among them."""
        forge, pull = self._forge, assignment.pull
        found = [of_comment(each) for each in await forge.comments(assignment.issue)]
        if pull:
            found += [of_comment(each, pull) for each in await forge.comments(pull)]
            for review in await forge.reviews(pull):
                if review.state == "PENDING":  # Its author has not sent it yet.
                    continue
                if review not in self._lines:
                    self._lines[review] = await forge.review_comments(pull, review.id)
                found += of_review(review, self._lines[review], pull, assignment.taken)
        # A forge dates to the second, but numbers the comments of all issues in one series.
        return sorted(found, key=lambda each: (each.at, int(each.key.partition("-")[2])))


def unread(remarks: Iterable[Remark], taken: Iterable[str]) -> list[Remark]:
    known = set(taken)
    said = (each for each in remarks if each.words or each.requests_changes)
    return [each for each in said if not each.marker and each.key not in known]


def of_comment(comment: Comment, pull: int = 0) -> Remark:
    return Remark(
        key=f"comment-{comment.id}",
        author=comment.user.login,
        at=instant(comment.created_at, float("inf")),
        did=f"commented on {'your pull request' if pull else 'the issue'}",
        body=comment.body,
        place=ReplyPlace(pull=pull),
        marker=marker_of(comment.body),
    )


def of_review(
    review: PullReview, lines: Sequence[Comment], pull: int, taken: Collection[str]
) -> Iterator[Remark]:
    """Gitea files anybody's reply under the review that it answers, so those stand alone."""
    key, own = f"review-{review.id}", []
    if key not in taken:
        own = [each for each in lines if each.user == review.user and not marker_of(each.body)]
        is_one_line = len(own) == 1 and not review.body.strip()
        yield Remark(
            key=key,
            author=review.user.login,
            at=instant(review.submitted_at, float("inf")),
            did=f"{'requests changes to' if review.requests_changes else 'reviewed'} "
            "your pull request",
            body=review.body,
            lines=tuple(own),
            requests_changes=review.requests_changes,
            place=_beside(own[0], pull) if is_one_line else ReplyPlace(pull=pull),
        )
    for line in lines:
        if line not in own:
            whole = of_comment(line, pull)
            yield replace(
                whole, key=_line_key(line), body="", lines=(line,), place=_beside(line, pull)
            )


def _address(login: str) -> re.Pattern[str]:
    """`@LOGIN` or `@craze` anywhere, or a line that begins with `/craze`, `craze,` or `craze:`."""
    mention = rf"(?<![\w/.-])@(?:{re.escape(login)}|craze)(?![\w/-]|\.\w)"
    return re.compile(rf"{mention}|^ *(?:/craze(?!\S)|craze[,:])", re.IGNORECASE | re.MULTILINE)


def _beside(line: Comment, pull: int) -> ReplyPlace:
    return ReplyPlace(pull=pull, line=replace(line, body="", diff_hunk=""))


def _line_key(line: Comment) -> str:
    return f"line-{line.id}"


def _line_text(line: Comment) -> str:
    hunk = truncate_start(line.diff_hunk, _HUNK_BYTES)
    quoted = "".join(f"> {row}\n" for row in hunk.splitlines())
    return f"In {line.path}:\n{quoted}{line.body}"
