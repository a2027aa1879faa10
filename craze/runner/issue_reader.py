"""From what people wrote on the forge to an assignment's prompts. Only trusted text passes."""

import logging
import math
import secrets
from collections.abc import Iterable
from dataclasses import replace

import trio

from craze.errors import Failure
from craze.forge.types import Comment, Review
from craze.runner import holds, prompts, steps
from craze.runner.assignment_store import AssignmentStore
from craze.runner.characters import drawn
from craze.runner.claims import new_claim
from craze.runner.comments import marker_of
from craze.runner.context import LabelledIssue, RunnerContext
from craze.runner.forge_tools.notes import read_notes
from craze.runner.record import Assignment
from craze.runner.trust import is_as_labelled
from protocol.times import Time, parse_time

log = logging.getLogger(__name__)


async def accept(services: RunnerContext, offer: LabelledIssue) -> Assignment | None:
    """None if whoever put the label on is not trusted."""
    issue, labelling, trust = offer.issue, offer.labelling, services.trust()
    if not await trust.covers(labelling.by):
        log.info("#%d: ignored: %s, who labelled it, is not trusted", issue.number, labelling.by)
        return None
    is_own = await trust.covers(issue.user.login)
    return Assignment(
        issue=issue.number,
        labelling=labelling.id,
        title=issue.title if is_own else drawn(issue.title),
        body=issue.body if is_own else await _as_shown(issue.body),
        labelled_at=labelling.at,
        by_outsider=not is_own,
        held_back=not (is_own or is_as_labelled(issue, labelling)),
        claim=await new_claim(services.remote.git),
        bearer=secrets.token_urlsafe(32),
    )


async def note_author(services: RunnerContext, ledger: AssignmentStore) -> None:
    """Bring a record of the first release up to date. Its text was only partly cleaned."""
    now = ledger.now
    author = (await services.forge.issue(now.issue)).user.login
    if await services.trust().covers(author):
        await ledger.write(replace(now, by_outsider=False))
    else:
        body = await _as_shown(now.body)
        await ledger.write(replace(now, by_outsider=True, title=drawn(now.title), body=body))


async def brief(services: RunnerContext, ledger: AssignmentStore) -> None:
    """The first prompt has the comments from before the labelling. Later ones are follow-ups."""
    forge, assignment, trust = services.forge, ledger.now, services.trust()
    branch = (await forge.repository()).default_branch
    if not (base := await services.remote.fetch(branch)):
        raise Failure("the repository has no commit to start from")
    comments = unread(await forge.comments(assignment.issue), ())
    earlier = [each for each in comments if _moment(each) < _seconds(assignment.labelled_at)]
    trusted = [
        each
        for each in earlier
        if isinstance(each, Comment) and await trust.covers(each.user.login)
    ]
    notes = await read_notes(forge, services.profile.label, trust)
    prompt = prompts.brief(assignment, services.profile, notes, trusted)
    based = replace(assignment, base_branch=branch, base=base)
    await ledger.write(steps.briefed(based, prompt, [*map(_key, earlier)]))


async def take_follow_up(services: RunnerContext, ledger: AssignmentStore) -> bool:
    """Make the oldest new comment or review the next turn, if there is one."""
    forge, assignment, trust = services.forge, ledger.now, services.trust()
    reviews = await forge.reviews(assignment.pull) if assignment.pull else []
    for item in unread([*await forge.comments(assignment.issue), *reviews], assignment.taken):
        if await trust.covers(item.user.login):
            await ledger.write(await _taken_in(services, ledger.now, item))
            ledger.log(f"taking {_key(item)} by {item.user.login}")
            return True
        await ledger.write(replace(ledger.now, taken=(*ledger.now.taken, _key(item))))
        ledger.log(f"held back {_key(item)}: {item.user.login} is not trusted")
    return False


def unread(items: Iterable[Comment | Review], taken: Iterable[str]) -> list[Comment | Review]:
    """In the order of writing. craze's own are known by marker: its account may be a person's."""
    known = set(taken)
    new = (
        each
        for each in items
        if _key(each) not in known
        and (each.requests_changes if isinstance(each, Review) else not marker_of(each.body))
    )
    return sorted(new, key=lambda each: (_moment(each), each.id))


async def _as_shown(source: str) -> str:
    from craze.runner.visible_text import (
        as_shown,  # markdown-it is slow to import, and seldom needed.
    )

    return await trio.to_thread.run_sync(as_shown, source)


async def _taken_in(
    services: RunnerContext, assignment: Assignment, item: Comment | Review
) -> Assignment:
    """A comment's releases are for the runner, and only the rest of it is for the agent."""
    key = _key(item)
    if isinstance(item, Review):
        remarks = await services.forge.review_comments(assignment.pull, item.id)
        # Gitea files anybody's reply under the review that it answers.
        own = [each for each in remarks if each.user == item.user]
        return steps.given(assignment, key, prompts.changes_requested(item, own))
    ids, rest = holds.split_release(item.body) if assignment.by_outsider else ([], "")
    if not ids:
        return steps.given(assignment, key, prompts.follow_up(item))
    for held_id in ids:
        assignment = holds.released(assignment, held_id, key)
    if rest:
        return steps.given(assignment, key, prompts.follow_up(replace(item, body=rest)))
    return replace(assignment, taken=(*assignment.taken, key))


def _key(item: Comment | Review) -> str:
    return f"{'comment' if isinstance(item, Comment) else 'review'}-{item.id}"


def _moment(item: Comment | Review) -> float:
    return _seconds(item.created_at if isinstance(item, Comment) else item.submitted_at)


def _seconds(time: Time) -> float:
    try:
        return parse_time(time)
    except ValueError:
        return math.inf
