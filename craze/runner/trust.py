"""Whose text may reach an agent, and which characters of it a reader can see."""

import re
import unicodedata
from collections.abc import Sequence

from craze.forge.client import Forge
from craze.forge.types import Issue, Labelling
from craze.runner.comments import marker_of
from protocol.times import Time, parse_time

_STAMP_SECONDS = 1  # A labelling and the update that it causes can straddle a second.
_BLANK_LETTERS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
"""Characters that Unicode counts as letters or marks, but that draw nothing."""


class Trust:
    """Says whether an account is trusted: it is in the profile's list, or with no list a member.

    It caches its answers, so make a new one for each piece of work.
    """

    def __init__(self, forge: Forge, logins: Sequence[str]) -> None:
        self._forge, self._listed = forge, {login.casefold() for login in logins}
        self._answers: dict[str, bool] = {"": False}

    async def covers(self, login: str) -> bool:
        if self._listed:
            return login.casefold() in self._listed
        if login not in self._answers:
            self._answers[login] = await self._forge.is_member(login)
        return self._answers[login]


async def is_as_labelled(forge: Forge, trust: Trust, issue: Issue, labelling: Labelling) -> bool:
    """Whether the issue's text is what a member saw.

    A comment changes an issue's date just as an edit does, so the forge is asked for its edits.
    Where it does not tell, a member's comment vouches for the page as a label does.
    """
    if is_no_later(issue.updated_at, labelling.at):
        return True
    if (edits := await forge.edit_times(issue.number)) is not None:
        return all(is_no_later(edit, labelling.at, margin=0) for edit in edits)
    for comment in await forge.comments(issue.number):
        is_latest = is_no_later(issue.updated_at, comment.created_at)
        if is_latest and not marker_of(comment.body) and await trust.covers(comment.user.login):
            return True
    return False


def is_no_later(time: Time, than: Time, margin: float = _STAMP_SECONDS) -> bool:
    try:
        return parse_time(time) <= parse_time(than) + margin
    except ValueError:
        return False


def is_visible(character: str) -> bool:
    """Whether a character leaves a mark on a page. The others can carry text that nobody sees."""
    if unicodedata.category(character).startswith("C"):
        return character in "\n\t"
    return not _BLANK_LETTERS.match(character)


def without_invisible(text: str) -> str:
    """Remove the invisible characters. A title, which has no markup, needs no other cleaning."""
    return "".join(filter(is_visible, text))
