"""Asking the forge which issues are on offer."""

from collections.abc import Iterable
from contextlib import suppress

import trio

from craze.forge.client import Forge
from craze.forge.errors import Missing
from craze.forge.types import Issue
from craze.runner.context import LabelledIssue
from craze.runner.record import AssignmentKey

_SETTLED_SECONDS = 2  # A forge dates changes to the second, so two can look like one.


class Offers:
    """It asks who labelled an issue only while that issue is changing."""

    def __init__(self, forge: Forge, label: str) -> None:
        self._forge, self._label = forge, label
        self._since: dict[Issue, float] = {}
        self._settled: dict[Issue, LabelledIssue | None] = {}

    async def read(self, running: Iterable[AssignmentKey]) -> list[LabelledIssue]:
        issues = {each.number: each for each in await self._forge.issues(self._label)}
        # A list that shifts between its pages can skip one, and that must cancel nothing.
        for number in {key.issue for key in running} - issues.keys():
            with suppress(Missing):
                if self._is_offered(issue := await self._forge.issue(number)):
                    issues[number] = issue
        now = trio.current_time()
        self._since = {each: self._since.get(each, now) for each in issues.values()}
        offers = {each: await self._offer(each) for each in issues.values()}
        self._settled = {
            each: offer
            for each, offer in offers.items()
            if now - self._since[each] > _SETTLED_SECONDS
        }
        return [*filter(None, offers.values())]

    async def _offer(self, issue: Issue) -> LabelledIssue | None:
        if issue in self._settled:
            return self._settled[issue]
        with suppress(Missing):
            labelling = await self._forge.labelling(issue.number, self._label)
            # The list may be older than the labelling, and hold text that nobody vouched for.
            if labelling and self._is_offered(issue := await self._forge.issue(issue.number)):
                return LabelledIssue(issue, labelling)
        return None

    def _is_offered(self, issue: Issue) -> bool:
        return issue.state == "open" and issue.has_label(self._label)
