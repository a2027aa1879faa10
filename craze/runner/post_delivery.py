"""Delivers an assignment's oldest pending post: its released write, if any, then its comment.

Every comment of the runner goes through here, and is first checked for credentials. Each part asks
the forge whether it is done already, so a retry after a crash or a takeover repeats nothing.
"""

import time
from contextlib import suppress
from dataclasses import replace

import trio

from craze.errors import Failure
from craze.forge.errors import Rejected, Revoked, Unavailable
from craze.runner import approvals, comments, steps
from craze.runner.context import RunnerContext
from craze.runner.conversation import ConversationReader
from craze.runner.forge_tools.handler import RequestHandler
from craze.runner.leases import LeaseKeeper
from craze.runner.record import Assignment, AssignmentStore, Post, ReplyPlace

SETTLE_SECONDS = 3
"""How long a request whose answer was lost is given to take effect."""


async def deliver(context: RunnerContext, store: AssignmentStore, lease: LeaseKeeper) -> None:
    """Do the next part of the first post in the outbox. Raises `LeaseLost`."""
    post = store.record.outbox[0]
    if post.tried_at:  # That is when the request began, and its answer may have been lost just now.
        await trio.sleep(SETTLE_SECONDS)
    if post.released:
        await lease.confirm()
        await _make_released_write(context, store, post)
        return
    try:
        if not await _is_posted(context, store.record, post):
            body = (await context.scanner(store.record)).cleaned(post.body, "This comment")
            await _record_attempt(store, post)
            await lease.confirm()
            await _send(context, store.record, post.place, comments.marked(body, post.id))
    except Rejected as refusal:
        store.log(f"{refusal}; the comment is kept in {context.records.path(store.record.key)}")
        await store.write(steps.undeliverable(store.record))
    else:
        await store.write(steps.delivered(store.record))


async def _is_posted(context: RunnerContext, assignment: Assignment, post: Post) -> bool:
    ours = (await context.forge.own_login(), *assignment.accounts)
    remarks = await ConversationReader(context.forge).read(
        replace(assignment, pull=post.place.pull)
    )
    return any(each.author in ours and each.marker == post.id for each in remarks)


async def _send(context: RunnerContext, assignment: Assignment, to: ReplyPlace, body: str) -> None:
    if to.line:
        with suppress(Rejected):  # The line or its thread may be gone.
            await context.forge.reply_on_line(to.pull, to.line, body)
            return
    await context.forge.post_comment(to.pull or assignment.issue, body)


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


async def _record_attempt(store: AssignmentStore, post: Post) -> None:
    """Save the time of a write before making it, so that a retry knows it may have happened."""
    await store.write(steps.with_first_post(store.record, replace(post, tried_at=time.time())))
