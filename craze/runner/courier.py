"""Delivering the first post of an outbox. Each part looks before it acts, so none is done twice."""

import time
from dataclasses import replace

import trio

from craze.runner import posts, steps
from craze.runner.claims import holds_claim
from craze.runner.ledger import Ledger
from craze.runner.record import Post
from craze.runner.services import Services
from craze.system.terminal_text import row_text
from craze.workspace.forge.errors import Rejected

LANDING_SECONDS = 3
"""How long a request whose answer was lost is given to take effect."""


async def deliver(services: Services, ledger: Ledger) -> None:
    post = ledger.now.outbox[0]
    await trio.sleep(min(max(post.tried_at + LANDING_SECONDS - time.time(), 0), LANDING_SECONDS))
    if not await holds_claim(services.remote, ledger.now):
        await ledger.write(steps.lost(ledger.now))
    elif post.commit:
        await _publish(services, ledger, post)
    else:
        await _comment(services, ledger, post)


async def _publish(services: Services, ledger: Ledger, post: Post) -> None:
    """The comment stays owed, and now says where the work is."""
    forge, assignment = services.forge, ledger.now
    try:
        await services.remote.push(post.commit, f"refs/heads/{assignment.branch}")
        if (pull := await forge.open_pull_from(assignment.branch)) is None:
            await _note_try(ledger, post)
            pull = await forge.create_draft(
                branch=assignment.branch,
                base=assignment.base_branch,
                title=row_text(assignment.title),
                body=f"Closes #{assignment.issue}",
            )
    except Rejected as refusal:
        ledger.log(str(refusal))
        assignment = replace(assignment, commit="")  # So the next turn tries again.
        body = posts.not_pushed(post.body, str(refusal))
    else:
        ledger.log(f"pushed {post.commit[:12]} to {pull.html_url}")
        assignment = replace(assignment, pull=pull.number)
        body = posts.pushed(post.body, post.commit, pull.number)
    await ledger.write(steps.with_first_post(assignment, Post(id=post.id, body=body)))


async def _comment(services: Services, ledger: Ledger, post: Post) -> None:
    forge, issue = services.forge, ledger.now.issue
    try:
        login = await forge.own_login()
        ours = (each for each in await forge.comments(issue) if each.user.login == login)
        if all(posts.marker_of(each.body) != post.id for each in ours):
            await _note_try(ledger, post)
            await forge.post_comment(issue, posts.marked(post.body, post.id))
    except Rejected as refusal:
        ledger.log(f"{refusal}; the comment is kept in {services.records.path(ledger.now.key)}")
        await ledger.write(steps.undeliverable(ledger.now))
    else:
        await ledger.write(steps.delivered(ledger.now))


async def _note_try(ledger: Ledger, post: Post) -> None:
    await ledger.write(steps.with_first_post(ledger.now, replace(post, tried_at=time.time())))
