"""Whose words may reach an agent."""

from collections.abc import Sequence

from craze.forge.client import Forge
from craze.forge.types import Issue, Labelling
from protocol.times import parse_time

_STAMP_SECONDS = 1  # A labelling and the update that it causes can straddle a second.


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
