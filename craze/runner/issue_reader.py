"""Turns an issue, its comments and its reviews into prompts. Only trusted text gets through."""

import logging
import math
import secrets
from collections.abc import Iterable
from dataclasses import replace

import trio

from craze.errors import Failure
from craze.forge.types import Comment, PullReview
from craze.runner import approvals, prompts, steps
from craze.runner.claims import new_claim
from craze.runner.comments import marker_of
from craze.runner.context import LabelledIssue, RunnerContext
from craze.runner.forge_tools.notes import notes_for
from craze.runner.forge_tools.statuses import label_status
from craze.runner.record import Assignment, AssignmentStore
from craze.runner.trust import is_as_labelled, without_invisible
from protocol.times import Time, parse_time

log = logging.getLogger(__name__)


async def accept(context: RunnerContext, labelled: LabelledIssue) -> Assignment | None:
    """Make the record of a new assignment, or return None if the labeller is not trusted."""
    issue, labelling, trust = labelled.issue, labelled.labelling, context.trust()
    if not await trust.covers(labelling.by):
        log.info("#%d: ignored: %s, who labelled it, is not trusted", issue.number, labelling.by)
        return None
    is_trusted = await trust.covers(issue.user.login)
    return Assignment(
        issue=issue.number,
        labelling=labelling.id,
        title=issue.title if is_trusted else without_invisible(issue.title),
        body=issue.body if is_trusted else await _visible_text(issue.body),
        labelled_at=labelling.at,
        by_outsider=not is_trusted,
        held_back=not (is_trusted or is_as_labelled(issue, labelling)),
        claim=await new_claim(context.remote.git),
        bearer=secrets.token_urlsafe(32),
    )


async def migrate_record(context: RunnerContext, store: AssignmentStore) -> None:
    """Migrate a record of the first release, which lacks `by_outsider` and may have hidden text."""
    record = store.record
    author = (await context.forge.issue(record.issue)).user.login
    if await context.trust().covers(author):
        await store.write(replace(record, by_outsider=False))
    else:
        body = await _visible_text(record.body)
        await store.write(
            replace(record, by_outsider=True, title=without_invisible(record.title), body=body)
        )


async def queue_first_prompt(context: RunnerContext, store: AssignmentStore) -> None:
    """Queue the first prompt.

    It has the comments from before the labelling; later ones follow it.
    """
    forge, assignment, trust = context.forge, store.record, context.trust()
    # A new session must not begin as `done` because an earlier one said so.
    await label_status(forge, await forge.issue(assignment.issue), context.profile.label, "open")
    branch = (await forge.repository()).default_branch
    if not (base := await context.remote.fetch(branch)):
        raise Failure("the repository has no commit to start from")
    comments = unread(await forge.comments(assignment.issue), ())
    earlier = [each for each in comments if _written_at(each) < _seconds(assignment.labelled_at)]
    trusted = [
        each
        for each in earlier
        if isinstance(each, Comment) and await trust.covers(each.user.login)
    ]
    notes = await notes_for(forge, context.profile, trust, assignment.issue)
    prompt = prompts.first_prompt(assignment, context.profile, notes, trusted)
    based = replace(assignment, base_branch=branch, base=base)
    await store.write(steps.with_first_prompt(based, prompt, [*map(_key, earlier)]))


async def queue_follow_up(context: RunnerContext, store: AssignmentStore) -> bool:
    """Make the oldest unread trusted comment or review the next turn. Return whether any was."""
    forge, assignment, trust = context.forge, store.record, context.trust()
    reviews = await forge.reviews(assignment.pull) if assignment.pull else []
    for item in unread([*await forge.comments(assignment.issue), *reviews], assignment.taken):
        if await trust.covers(item.user.login):
            await store.write(await _with_item_applied(context, store.record, item))
            store.log(f"taking {_key(item)} by {item.user.login}")
            return True
        await store.write(replace(store.record, taken=(*store.record.taken, _key(item))))
        store.log(f"held back {_key(item)}: {item.user.login} is not trusted")
    return False


def unread(
    items: Iterable[Comment | PullReview], taken: Iterable[str]
) -> list[Comment | PullReview]:
    """The comments and change requests that have not been handled, oldest first.

    craze's own comments are known by their marker, not by their author: it may share a person's
    account.
    """
    known = set(taken)
    new = (
        each
        for each in items
        if _key(each) not in known
        and (each.requests_changes if isinstance(each, PullReview) else not marker_of(each.body))
    )
    return sorted(new, key=lambda each: (_written_at(each), each.id))


async def _visible_text(source: str) -> str:
    # markdown-it is slow to import, and only an outsider's issue needs it.
    from craze.runner.visible_text import visible_text

    return await trio.to_thread.run_sync(visible_text, source)


async def _with_item_applied(
    context: RunnerContext, assignment: Assignment, item: Comment | PullReview
) -> Assignment:
    """Apply a comment's `craze release` lines, and queue the rest of it for the agent."""
    key = _key(item)
    if isinstance(item, PullReview):
        comments = await context.forge.review_comments(assignment.pull, item.id)
        # Gitea files anybody's reply under the review that it answers.
        own = [each for each in comments if each.user == item.user]
        return steps.with_turn(assignment, key, prompts.changes_requested(item, own))
    ids, rest = approvals.split_release(item.body) if assignment.by_outsider else ([], "")
    if not ids:
        return steps.with_turn(assignment, key, prompts.follow_up(item))
    for held_id in ids:
        assignment = approvals.released(assignment, held_id, key)
    if rest:
        return steps.with_turn(assignment, key, prompts.follow_up(replace(item, body=rest)))
    return replace(assignment, taken=(*assignment.taken, key))


def _key(item: Comment | PullReview) -> str:
    return f"{'comment' if isinstance(item, Comment) else 'review'}-{item.id}"


def _written_at(item: Comment | PullReview) -> float:
    return _seconds(item.created_at if isinstance(item, Comment) else item.submitted_at)


def _seconds(time: Time) -> float:
    try:
        return parse_time(time)
    except ValueError:
        return math.inf
