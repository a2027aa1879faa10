"""Whose words may reach an agent."""

import re
from collections.abc import Sequence

from craze.workspace.forge.client import Forge
from craze.workspace.forge.documents import Issue, Labelling
from protocol.times import parse_time

_STAMP_SECONDS = 1  # A labelling and the update that it causes can straddle a second.
_UNSEEN = re.compile(
    r"<!--.*?(-->|\Z)"
    r"|^ {0,3}\[[^\]\n]+\]: *(#|<>)[^\n]*"  # The link that leads nowhere: Markdown's comment.
    r"|[\U000e0000-\U000e007f]",  # Tag characters: a copy of ASCII that no font draws.
    re.DOTALL | re.MULTILINE,
)


class Trust:
    """It remembers its answers, so make a new one for each piece of work."""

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
    """No forge's REST API dates an edit, so any later change has to count as one."""
    try:
        return parse_time(issue.updated_at) <= parse_time(labelling.at) + _STAMP_SECONDS
    except ValueError:
        return False


def as_shown(text: str) -> str:
    """Whoever vouched for an outsider's text read it on a page, which does not show these."""
    return _UNSEEN.sub("", text)
