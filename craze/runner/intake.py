"""From what people wrote on the forge to an assignment's prompts. Only trusted text passes."""

import logging
import math
import secrets
from collections.abc import Iterable
from dataclasses import replace

from craze.errors import Failure
from craze.runner import prompts, steps
from craze.runner.claims import new_claim
from craze.runner.ledger import Ledger
from craze.runner.posts import marker_of
from craze.runner.record import Assignment
from craze.runner.services import Offer, Services
from craze.runner.shared_work.notes import read_notes
from craze.runner.trust import as_shown, is_as_labelled
from craze.workspace.forge.documents import Comment, Review
from protocol.times import Time, parse_time

log = logging.getLogger(__name__)


async def accept(services: Services, offer: Offer) -> Assignment | None:
    """None if whoever put the label on is not trusted."""
    issue, labelling, trust = offer.issue, offer.labelling, services.trust()
    if not await trust.covers(labelling.by):
        log.info("#%d: ignored: %s, who labelled it, is not trusted", issue.number, labelling.by)
        return None
    is_own = await trust.covers(issue.user.login)
    return Assignment(
        issue=issue.number,
        labelling=labelling.id,
        title=issue.title if is_own else as_shown(issue.title),
        body=issue.body if is_own else as_shown(issue.body),
        labelled_at=labelling.at,
        held_back=not (is_own or is_as_labelled(issue, labelling)),
        claim=await new_claim(services.remote.git),
        bearer=secrets.token_urlsafe(32),
    )


async def brief(services: Services, ledger: Ledger) -> None:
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


async def take_follow_up(services: Services, ledger: Ledger) -> bool:
    """Make the oldest new comment or review the next turn, if there is one."""
    forge, assignment, trust = services.forge, ledger.now, services.trust()
    reviews = await forge.reviews(assignment.pull) if assignment.pull else []
    for item in unread([*await forge.comments(assignment.issue), *reviews], assignment.taken):
        if await trust.covers(item.user.login):
            prompt = await _prompt(services, assignment, item)
            await ledger.write(steps.given(ledger.now, _key(item), prompt))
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


async def _prompt(services: Services, assignment: Assignment, item: Comment | Review) -> str:
    if isinstance(item, Comment):
        return prompts.follow_up(item)
    remarks = await services.forge.review_comments(assignment.pull, item.id)
    # Gitea files anybody's reply under the review that it answers.
    return prompts.changes_requested(item, [each for each in remarks if each.user == item.user])


def _key(item: Comment | Review) -> str:
    return f"{'comment' if isinstance(item, Comment) else 'review'}-{item.id}"


def _moment(item: Comment | Review) -> float:
    return _seconds(item.created_at if isinstance(item, Comment) else item.submitted_at)


def _seconds(time: Time) -> float:
    try:
        return parse_time(time)
    except ValueError:
        return math.inf
