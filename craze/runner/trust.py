"""Whose text may reach an agent, and which characters of it a reader can see."""

import re
import unicodedata
from collections.abc import Sequence

from craze.forge.client import Forge
from craze.forge.types import Issue, Labelling
from protocol.times import parse_time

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


def is_as_labelled(issue: Issue, labelling: Labelling) -> bool:
    """Whether the issue is unchanged since it was labelled.

    No forge's REST API dates an edit of the text, so any later change has to count as one.
    """
    try:
        return parse_time(issue.updated_at) <= parse_time(labelling.at) + _STAMP_SECONDS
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
