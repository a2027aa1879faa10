"""Delivering the first post of an outbox. Each part looks before it acts, so none is done twice.

All that the runner pushes or posts leaves here, and is first checked for credentials.
"""

import time
from dataclasses import replace

import trio

from craze.errors import Failure
from craze.forge.errors import Rejected, Revoked, Unavailable
from craze.runner import comments, holds, steps
from craze.runner.assignment_store import AssignmentStore
from craze.runner.claims import holds_claim
from craze.runner.context import RunnerContext
from craze.runner.forge_tools.handler import RequestHandler
from craze.runner.outgoing import Objection, Outgoing
from craze.runner.record import Post
from craze.system.terminal_text import row_text

LANDING_SECONDS = 3
"""How long a request whose answer was lost is given to take effect."""


async def deliver(services: RunnerContext, ledger: AssignmentStore) -> None:
    post = ledger.now.outbox[0]
    await trio.sleep(min(max(post.tried_at + LANDING_SECONDS - time.time(), 0), LANDING_SECONDS))
    if not await holds_claim(services.remote, ledger.now):
        await ledger.write(steps.lost(ledger.now))
    elif post.commit:
        if await _may_push(services, ledger, post):
            await _publish(services, ledger, post)
    elif post.released:
        await _make_write(services, ledger, post)
    else:
        await _comment(services, ledger, post)


async def _may_push(services: RunnerContext, ledger: AssignmentStore, post: Post) -> bool:
    """If it may not, the comment stays owed, and says why."""
    assignment, remote = ledger.now, services.remote
    published = [*filter(None, [assignment.base, await remote.fetch(assignment.branch)])]
    outgoing = Outgoing(remote.git, post.commit, published)
    objection = await outgoing.objection(await services.scanner(assignment), assignment.leaking)
    needs_word = assignment.by_outsider and not (objection or post.released)
    changes = await outgoing.ci_changes() if needs_word else ""
    if not holds.fits(changes):
        objection = Objection("its change to the CI configuration is too long to show to a member")
    if objection:
        ledger.log(f"not pushed: {objection.why}")
        leaking = tuple(filter(None, dict.fromkeys([*assignment.leaking, objection.leaking])))
        assignment = replace(assignment, commit="", leaking=leaking)  # The next turn tries again.
        body = comments.refused_push(post.body, objection.why)
    elif changes:
        ledger.log("held the push for a member's word")
        assignment = holds.with_push_held(replace(assignment, commit=""), post.commit, changes)
        assert assignment.held_push
        body = comments.held_push(post.body, assignment.held_push.id)
    else:
        return True
    await ledger.write(steps.with_first_post(assignment, Post(id=post.id, body=body)))
    return False


async def _make_write(services: RunnerContext, ledger: AssignmentStore, post: Post) -> None:
    """Carry out a request that a member has released. The comment stays owed."""
    now = ledger.now
    asked = holds.request_of(next(each for each in now.held_writes if each.id == post.released))
    desk, body = RequestHandler(services.forge, services.profile, own_task=now.issue), post.body
    await _note_try(ledger, post)
    try:
        await (desk.serve_again(asked, now.labelled_at) if post.tried_at else desk.serve(asked))
    except (Revoked, Unavailable):
        raise
    except Failure as failure:
        body = f"**`{post.released}` could not be stored**: {failure}"
    await ledger.write(steps.with_first_post(ledger.now, Post(id=post.id, body=body)))


async def _publish(services: RunnerContext, ledger: AssignmentStore, post: Post) -> None:
    """The comment stays owed, and now says where the work is."""
    forge, assignment = services.forge, ledger.now
    try:
        await services.remote.push(post.commit, f"refs/heads/{assignment.branch}")
        if (pull := await forge.open_pull_from(assignment.branch)) is None:
            title = (await services.scanner(assignment)).cleaned(assignment.title, "The title")
            await _note_try(ledger, post)
            pull = await forge.create_draft(
                branch=assignment.branch,
                base=assignment.base_branch,
                title=row_text(title),
                body=f"Closes #{assignment.issue}",
            )
    except Rejected as refusal:
        ledger.log(str(refusal))
        assignment = replace(assignment, commit="")  # So the next turn tries again.
        body = comments.not_pushed(post.body, str(refusal))
    else:
        ledger.log(f"pushed {post.commit[:12]} to {pull.html_url}")
        assignment = replace(assignment, pull=pull.number, held_push=None)
        body = comments.pushed(post.body, post.commit, pull.number)
    await ledger.write(steps.with_first_post(assignment, Post(id=post.id, body=body)))


async def _comment(services: RunnerContext, ledger: AssignmentStore, post: Post) -> None:
    forge, issue = services.forge, ledger.now.issue
    try:
        login = await forge.own_login()
        ours = (each for each in await forge.comments(issue) if each.user.login == login)
        if all(comments.marker_of(each.body) != post.id for each in ours):
            body = (await services.scanner(ledger.now)).cleaned(post.body, "This comment")
            await _note_try(ledger, post)
            await forge.post_comment(issue, comments.marked(body, post.id))
    except Rejected as refusal:
        ledger.log(f"{refusal}; the comment is kept in {services.records.path(ledger.now.key)}")
        await ledger.write(steps.undeliverable(ledger.now))
    else:
        await ledger.write(steps.delivered(ledger.now))


async def _note_try(ledger: AssignmentStore, post: Post) -> None:
    await ledger.write(steps.with_first_post(ledger.now, replace(post, tried_at=time.time())))
