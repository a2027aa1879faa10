"""Turns an issue, its comments and its reviews into prompts. Only trusted text gets through."""

import logging
import math
import re
import secrets
from collections.abc import Iterable
from dataclasses import replace

import trio

from craze.errors import Failure
from craze.runner import approvals, comments, prompts, steps
from craze.runner.context import LabelledIssue, RunnerContext
from craze.runner.conversation import ConversationReader, Remark, unread
from craze.runner.forge_tools import checkpoints
from craze.runner.forge_tools.notes import notes_for
from craze.runner.forge_tools.statuses import label_status
from craze.runner.record import Assignment, AssignmentStore, AssignmentTurn
from craze.runner.trust import is_as_labelled, without_invisible
from craze.system.units import instant

_DECLINED_KEY = "declined"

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
        held_back=not (is_trusted or await is_as_labelled(context.forge, trust, issue, labelling)),
        claim=secrets.token_hex(20),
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
    assignment = replace(assignment, base_branch=branch, base=base)
    if assignment.takeovers:
        assignment = await _with_earlier_work(context, assignment)
    remarks = await ConversationReader(forge).read(assignment)
    answered = _answered_keys(assignment, remarks)
    labelled_at = instant(assignment.labelled_at, math.inf)
    earlier = [e for e in unread(remarks, ()) if e.at < labelled_at or e.key in answered]
    trusted = [each for each in earlier if await trust.covers(each.author)]
    notes = await notes_for(forge, context.profile, trust, assignment.issue)
    left = await checkpoints.latest(forge, trust, assignment.issue) if assignment.takeovers else ""
    if is_answered := steps.FIRST_PROMPT_KEY in answered:
        assignment = replace(assignment, commit=assignment.start if assignment.pull else "")
    prompt = prompts.first_prompt(
        assignment,
        context.profile,
        notes,
        trusted,
        checkpoint=left,
        is_answered=is_answered,
        has_tools=not context.pool,
    )
    keys = [*answered, *(key for each in earlier for key in each.keys_without_replies)]
    await store.write(steps.with_first_prompt(assignment, prompt, keys))


async def _with_earlier_work(context: RunnerContext, assignment: Assignment) -> Assignment:
    """Find the branch and the pull request that the runners before this one left."""
    pull = await latest_pull(context, assignment)
    return replace(assignment, start=await context.remote.fetch(assignment.branch), pull=pull)


async def latest_pull(context: RunnerContext, assignment: Assignment) -> int:
    """The number of the pull request from the assignment's branch, or 0."""
    forge, branch = context.forge, assignment.branch
    pulls = await forge.pulls_from(branch, "open") or await forge.pulls_from(branch, "closed")
    return max((each.number for each in pulls), default=0)


def _answered_keys(assignment: Assignment, remarks: Iterable[Remark]) -> list[str]:
    """The keys of what earlier runners have answered, which the markers of their posts name."""
    answer = re.compile(steps.stable_id(assignment, rf"({steps.FIRST_PROMPT_KEY}|[a-z]+-\d+)"))
    theirs = (each.marker for each in remarks if each.author in assignment.accounts)
    return [found[1] for found in map(answer.match, theirs) if found]


async def queue_follow_up(
    context: RunnerContext, store: AssignmentStore, conversation: ConversationReader
) -> bool:
    """Handle the unread remarks, oldest first, until one calls for a step. Return if one did."""
    trust, login = context.trust(), await context.forge.own_login()
    for remark in unread(await conversation.read(store.record), store.record.taken):
        if not await trust.covers(remark.author):
            await store.write(steps.with_taken(store.record, *remark.keys))
            store.log(f"held back {remark.key}: {remark.author} is not trusted")
            continue
        await store.write(with_remark(store.record, remark, login))
        if steps.next_step(store.record) != "watch":
            store.log(f"taking {remark.key} by {remark.author}")
            return True
    return False


def with_remark(assignment: Assignment, remark: Remark, login: str) -> Assignment:
    """Apply a trusted remark. Only one that is meant for the runner, `login`, costs a turn."""
    assignment = steps.with_taken(assignment, *remark.keys)
    ids, rest = approvals.split_release(remark.body) if assignment.by_outsider else ([], "")
    for held_id in ids:
        assignment = approvals.released(assignment, held_id, remark.key)
    if ids and not (remark := replace(remark, body=rest)).words:
        return assignment
    is_for_us = remark.is_for(login)
    if assignment.declined and (is_for_us or _DECLINED_KEY not in assignment.taken):
        told = steps.with_taken(assignment, _DECLINED_KEY)
        return steps.with_comment(told, remark.key, comments.DECLINED, remark.place)
    if not is_for_us:
        return replace(assignment, overheard=prompts.with_overheard(assignment.overheard, remark))
    remark = remark.without_address(login)
    turn = AssignmentTurn(
        id=remark.key,
        prompt=prompts.follow_up(remark, assignment.overheard),
        doing=f"working on what {remark.author} asked",
        subject=next(iter(remark.words), f"Answer {remark.author}").strip().partition("\n")[0],
        place=remark.place,
    )
    return steps.with_turn(replace(assignment, overheard=""), turn)


async def _visible_text(source: str) -> str:
    # markdown-it is slow to import, and only an outsider's issue needs it.
    from craze.runner.visible_text import visible_text

    return await trio.to_thread.run_sync(visible_text, source)
