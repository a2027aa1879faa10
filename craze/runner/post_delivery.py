"""Delivers an assignment's oldest pending post: its push or released write, then its comment.

Everything that the runner pushes or posts goes through here, and is first checked for credentials.
Each part asks the forge whether it is done already, so a retry after a crash repeats nothing.
"""

import time
from dataclasses import replace

import trio

from craze.errors import Failure
from craze.forge.errors import Rejected, Revoked, Unavailable
from craze.forge.git_remote import RefUpdate
from craze.forge.push_check import Objection, PendingPush
from craze.runner import approvals, comments, steps
from craze.runner.claims import holds_claim
from craze.runner.context import RunnerContext
from craze.runner.forge_tools.handler import RequestHandler
from craze.runner.record import AssignmentStore, Post
from craze.system.terminal_text import row_text

SETTLE_SECONDS = 3
"""How long a request whose answer was lost is given to take effect."""


async def deliver(context: RunnerContext, store: AssignmentStore) -> None:
    """Do the next part of the first post in the outbox, unless the claim has been lost."""
    post = store.record.outbox[0]
    await trio.sleep(min(max(post.tried_at + SETTLE_SECONDS - time.time(), 0), SETTLE_SECONDS))
    if not await holds_claim(context.remote, store.record):
        await store.write(steps.lost(store.record))
    elif post.commit:
        if await _may_push(context, store, post):
            await _push_and_open_pull(context, store, post)
    elif post.released:
        await _make_released_write(context, store, post)
    else:
        await _comment(context, store, post)


async def _may_push(context: RunnerContext, store: AssignmentStore, post: Post) -> bool:
    """Check the post's commit. If it must not go yet, the post becomes a comment that says why."""
    assignment, remote = store.record, context.remote
    published = [*filter(None, [assignment.base, await remote.fetch(assignment.branch)])]
    outgoing = PendingPush(remote.git, post.commit, published)
    objection = await outgoing.objection(await context.scanner(assignment), assignment.leaking)
    needs_approval = assignment.by_outsider and not (objection or post.released)
    changes = await outgoing.ci_changes() if needs_approval else ""
    if not approvals.fits_in_notice(changes):
        objection = Objection("its change to the CI configuration is too long to show to a member")
    if objection:
        store.log(f"not pushed: {objection.why}")
        leaking = tuple(filter(None, dict.fromkeys([*assignment.leaking, objection.leaking])))
        assignment = replace(assignment, commit="", leaking=leaking)  # The next turn tries again.
        body = comments.refused_push(post.body, objection.why)
    elif changes:
        store.log("held the push for a member's word")
        assignment = approvals.with_push_held(replace(assignment, commit=""), post.commit, changes)
        assert assignment.held_push
        body = comments.held_push(post.body, assignment.held_push.id)
    else:
        return True
    await store.write(steps.with_first_post(assignment, Post(id=post.id, body=body)))
    return False


async def _make_released_write(context: RunnerContext, store: AssignmentStore, post: Post) -> None:
    """Carry out a request that a member has released. The post's comment is still to be sent."""
    record = store.record
    request = approvals.request_of(
        next(each for each in record.held_writes if each.id == post.released)
    )
    handler, body = RequestHandler(context.forge, context.profile, own_task=record.issue), post.body
    await _record_attempt(store, post)
    try:
        await (
            handler.serve_again(request, record.labelled_at)
            if post.tried_at
            else handler.serve(request)
        )
    except (Revoked, Unavailable):
        raise
    except Failure as failure:
        body = f"**`{post.released}` could not be stored**: {failure}"
    await store.write(steps.with_first_post(store.record, Post(id=post.id, body=body)))


async def _push_and_open_pull(context: RunnerContext, store: AssignmentStore, post: Post) -> None:
    """Push, open a draft if the branch has none, and add the result to the post's comment."""
    forge, assignment = context.forge, store.record
    try:
        await context.remote.push(RefUpdate(post.commit, f"refs/heads/{assignment.branch}"))
        if (pull := await forge.open_pull_from(assignment.branch)) is None:
            title = (await context.scanner(assignment)).cleaned(assignment.title, "The title")
            await _record_attempt(store, post)
            pull = await forge.create_pull(
                branch=assignment.branch,
                base=assignment.base_branch,
                title=row_text(title),
                body=f"Closes #{assignment.issue}",
                draft=True,
            )
    except Rejected as refusal:
        store.log(str(refusal))
        assignment = replace(assignment, commit="")  # So the next turn tries again.
        body = comments.not_pushed(post.body, str(refusal))
    else:
        store.log(f"pushed {post.commit[:12]} to {pull.html_url}")
        assignment = replace(assignment, pull=pull.number, held_push=None)
        body = comments.pushed(post.body, post.commit, pull.number)
    await store.write(steps.with_first_post(assignment, Post(id=post.id, body=body)))


async def _comment(context: RunnerContext, store: AssignmentStore, post: Post) -> None:
    forge, issue = context.forge, store.record.issue
    try:
        login = await forge.own_login()
        ours = (each for each in await forge.comments(issue) if each.user.login == login)
        if all(comments.marker_of(each.body) != post.id for each in ours):
            body = (await context.scanner(store.record)).cleaned(post.body, "This comment")
            await _record_attempt(store, post)
            await forge.post_comment(issue, comments.marked(body, post.id))
    except Rejected as refusal:
        store.log(f"{refusal}; the comment is kept in {context.records.path(store.record.key)}")
        await store.write(steps.undeliverable(store.record))
    else:
        await store.write(steps.delivered(store.record))


async def _record_attempt(store: AssignmentStore, post: Post) -> None:
    """Save the time of a write before making it, so that a retry knows it may have happened."""
    await store.write(steps.with_first_post(store.record, replace(post, tried_at=time.time())))
