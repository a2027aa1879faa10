"""The runner's main loop: it polls for labelled issues, and keeps an actor for each."""

import logging
import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import trio

from actors import Supervisor, fan_out, open_supervisor
from craze.errors import Failure
from craze.forge.client import Forge
from craze.forge.errors import Missing, Revoked, Unavailable
from craze.forge.types import Issue
from craze.runner import issue_reader
from craze.runner.assignment import run_assignment, stop_work
from craze.runner.context import LabelledIssue, Poll, RunnerContext
from craze.runner.record import Assignment, AssignmentKey
from craze.runner.steps import next_step

_SETTLED_SECONDS = 2  # A forge dates changes to the second, so two changes can look like one.
_GROWTH = 1.5
_MAX_SLOWDOWN = 6
_JITTER = 0.2
_CONNECTION = ("address", "token", "directory", "label")

log = logging.getLogger(__name__)


async def run_runner(context: RunnerContext, interval: float) -> None:
    """Poll the forge and run its assignments.

    Cancelling this leaves the sessions at work, for the next runner to take over. If the forge
    refuses the token, every session is stopped. It returns if the profile's connection changes.
    """
    try:
        async with open_supervisor() as assignments:
            await _Poller(context, assignments).run(interval)
    except BaseException as error:
        if BaseExceptionGroup("", [error]).subgroup(Revoked):
            await stop_all_work(context)
        raise


async def stop_all_work(context: RunnerContext) -> None:
    unfinished = [each for each in context.records.read_all() if not each.stopped]
    await fan_out(lambda each: stop_work(context, each), unfinished, limit=8)


class _Poller:
    """Reads the labelled issues, publishes each poll, and starts an actor for each new issue."""

    def __init__(self, context: RunnerContext, assignments: Supervisor) -> None:
        self._context, self._assignments = context, assignments
        self._open_issues = LabelledIssues(context.forge, context.profile.label)
        saved = context.records.read_all()
        self._known = {each.key for each in saved}
        self._to_start = [each for each in saved if next_step(each) != "done"]
        self._wanted = frozenset(each.key for each in self._to_start)
        self._last_listing: Sequence[LabelledIssue] = ()
        self._last_error = ""

    async def run(self, interval: float) -> None:
        quiet_polls, context = 0, self._context
        while self._refresh_profile():
            previous = self._last_listing
            retry_after = await self._try_poll()
            is_quiet = self._last_listing == previous and not context.slots.borrowed_tokens
            quiet_polls = quiet_polls + 1 if is_quiet or self._last_error else 0
            delay = poll_delay(interval, quiet_polls, retry_after, random.random())
            with trio.move_on_after(delay):
                if context.once:
                    await self._assignments.join()
                    return
                await trio.sleep_forever()

    def _refresh_profile(self) -> bool:
        """Read the profile again. Return False if it needs a new connection."""
        with suppress(Failure):  # Each claim says what is wrong with it, and waits.
            old, new = self._context.profile, self._context.read_profile()
            self._context = replace(self._context, profile=new)
            return all(getattr(old, name) == getattr(new, name) for name in _CONNECTION)
        return True

    async def _try_poll(self) -> float:
        """Poll once. Return the seconds that the forge asks to wait before the next request."""
        try:
            await self._poll()
        except Unavailable as failure:
            if self._context.once and not self._context.polls.value.number:
                raise
            if not self._last_error:
                log.info("%s; trying again", failure)
            self._last_error = str(failure)
            return failure.retry_after
        if self._last_error:
            log.info("the forge answers again")
        self._last_error = ""
        return 0

    async def _poll(self) -> None:
        """With `once`, only the first poll starts work: later ones just notice withdrawals."""
        context, number = self._context, self._context.polls.value.number
        self._last_listing = await self._open_issues.read(self._wanted)
        for labelled in () if context.once and number else self._last_listing:
            if labelled.key not in self._known:
                if assignment := await issue_reader.accept(context, labelled):
                    self._to_start.append(assignment)
                self._known.add(labelled.key)
        self._wanted = frozenset(labelled.key for labelled in self._last_listing)
        context.polls.publish(Poll(number + 1, self._wanted))
        while self._to_start:
            await self._start(self._to_start.pop(0))

    async def _start(self, assignment: Assignment) -> None:
        name = f"assignment {assignment.key}"
        await self._assignments.start(name, run_assignment, self._context, assignment)


def poll_delay(interval: float, quiet_polls: int, retry_after: float, jitter: float) -> float:
    """The seconds until the next poll, which grow while nothing changes.

    `jitter`, from 0 to 1, keeps runners that started together from polling together.
    """
    slowed = interval * min(_GROWTH ** min(quiet_polls, _MAX_SLOWDOWN), _MAX_SLOWDOWN)
    return max(slowed, retry_after) + slowed * _JITTER * jitter


class LabelledIssues:
    """Lists the open issues that have the label, each with the event that put it on.

    That event costs a request, so it is cached once the issue has stopped changing.
    """

    def __init__(self, forge: Forge, label: str) -> None:
        self._forge, self._label = forge, label
        self._first_seen: dict[Issue, float] = {}
        self._settled: dict[Issue, LabelledIssue | None] = {}

    async def read(self, running: Iterable[AssignmentKey]) -> list[LabelledIssue]:
        issues = {each.number: each for each in await self._forge.issues(self._label)}
        # A list that shifts between pages can skip an issue, which must not cancel its work.
        for number in {key.issue for key in running} - issues.keys():
            with suppress(Missing):
                if self._is_open_and_labelled(issue := await self._forge.issue(number)):
                    issues[number] = issue
        now = trio.current_time()
        self._first_seen = {each: self._first_seen.get(each, now) for each in issues.values()}
        labelled_by_issue = {each: await self._with_labelling(each) for each in issues.values()}
        self._settled = {
            each: labelled
            for each, labelled in labelled_by_issue.items()
            if now - self._first_seen[each] > _SETTLED_SECONDS
        }
        return [*filter(None, labelled_by_issue.values())]

    async def _with_labelling(self, issue: Issue) -> LabelledIssue | None:
        if issue in self._settled:
            return self._settled[issue]
        with suppress(Missing):
            labelling = await self._forge.labelling(issue.number, self._label)
            # Read the issue again: the listed text may be older than what the labeller approved.
            if labelling and self._is_open_and_labelled(
                issue := await self._forge.issue(issue.number)
            ):
                return LabelledIssue(issue, labelling)
        return None

    def _is_open_and_labelled(self, issue: Issue) -> bool:
        return issue.state == "open" and issue.has_label(self._label)
