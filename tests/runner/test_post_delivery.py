from dataclasses import replace
from unittest.mock import patch

import pytest
import trio

from craze.forge.errors import Unavailable
from craze.forge.git_remote import RefUpdate
from craze.runner import comments, steps
from craze.runner.assignment import run_assignment
from craze.runner.conversation import ConversationReader, unread
from craze.runner.issue_reader import queue_first_prompt
from craze.runner.leases import LeaseKeeper, LeaseLost, read_lease
from craze.runner.post_delivery import deliver
from craze.runner.progress import ProgressComment
from craze.runner.publishing import open_assignment_work
from craze.runner.record import AssignmentStore
from craze.workspace.git import Git
from craze.workspace.landing.blocked import Blocked
from tests.support.repository import commit, git
from tests.tasks.pull_shop import PullShop


def keeper(context, assignment):
    return LeaseKeeper(context, AssignmentStore(context.records, assignment))


async def emptied(context, assignment):
    store = AssignmentStore(context.records, assignment)
    while store.record.outbox:
        await deliver(context, store, LeaseKeeper(context, store))
    assert context.records.read(assignment.key) == store.record
    return store.record


async def test_a_lease_passes_only_once_it_has_expired_and_then_fences_its_old_holder(
    context, concluded, github
):
    old, new = keeper(context, concluded), keeper(context, replace(concluded, claim="rival"))
    assert (await new.take()).claim == concluded.claim
    await keeper(replace(context, lease_seconds=0.001), concluded).confirm()
    work, serve = commit(context.clone.root, {"new": "work"}), github.serve

    def taken_over_while_the_push_is_on_its_way(exchange):
        if exchange.path.endswith("/git-receive-pack"):
            github.serve = serve
            assert trio.from_thread.run(new.take, trio_token=token).takeovers == 1
        serve(exchange)

    token, github.serve = (
        trio.lowlevel.current_trio_token(),
        taken_over_while_the_push_is_on_its_way,
    )
    with pytest.raises(LeaseLost):
        await old.push_with(RefUpdate(work, "refs/heads/late"))
    with pytest.raises(LeaseLost):
        await emptied(context, concluded)
    assert (github.posts(concluded.issue), git(github.bare, "branch")) == ([], "* main")


async def test_a_claim_of_the_first_release_never_expires_and_its_holder_makes_it_a_lease(
    context, concluded, github
):
    claim = git(github.bare, "commit-tree", "-m", "Claim 0123", "main^{tree}")
    git(github.bare, "update-ref", "refs/craze/claims/1-1", claim)
    assert (await keeper(context, concluded).take()).claim == claim
    await keeper(context, replace(concluded, claim=claim)).confirm()
    _, lease = await read_lease(context.remote, concluded.key)
    assert (lease.claim, lease.seconds, lease.runner) == (claim, 300, "bot/default@here")


async def test_a_claim_that_won_unheard_is_ended_when_its_issue_closes(context, concluded):
    unheard = steps.withdrawn(replace(concluded, claimed=False, outbox=()))
    context.records.save(unheard)
    await run_assignment(lambda _: None, context, unheard)
    assert (await read_lease(context.remote, concluded.key))[1].ended


async def test_a_replayed_outbox_posts_once_and_a_copied_marker_hides_nothing(
    context, concluded, github
):
    github.comment("stranger", concluded.issue, comments.marked("Mine", concluded.outbox[0].id))
    for _ in range(2):
        await emptied(context, concluded)
    assert len(github.posts(concluded.issue)) == 1


async def test_the_outcome_of_a_deleted_issue_is_kept(context, concluded, github):
    github.issues.clear()
    ended = await emptied(context, steps.withdrawn(concluded))
    assert [post.body.split()[0] for post in ended.undelivered] == ["Done"]


async def test_a_merge_is_cleaned_up_though_the_record_lacks_its_pull_request(
    context, concluded, github
):
    git(github.bare, "branch", concluded.branch)
    github.merge(github.open_pull(concluded.branch), keep_branch=True)
    just_taken_over = steps.withdrawn(replace(concluded, takeovers=1, outbox=()))
    await run_assignment(lambda _: None, context, just_taken_over)
    assert context.records.read(concluded.key).ending == steps.MERGED
    assert git(github.bare, "branch") == "* main"


async def test_the_progress_comment_is_mended_after_an_edit_whose_answer_was_lost(
    context, concluded, github
):
    def lose_the_answer(exchange):
        if exchange.command != "PATCH":
            return serve(exchange)
        with patch.object(exchange, "answer"):
            serve(exchange)
        return exchange.answer(502, {})

    waiting = await emptied(context, steps.claimed(concluded))
    progress, serve = ProgressComment(context, keeper(context, waiting)), github.serve
    await progress.show(waiting)
    github.serve = lose_the_answer
    with pytest.raises(Unavailable):
        await progress.show(replace(waiting, declined=True))
    assert github.posts(waiting.issue)[-1].startswith("**Declined")
    github.serve = serve
    await progress.show(waiting)
    assert github.posts(waiting.issue)[-1].startswith("**Waiting")


async def test_a_takeover_hears_a_request_in_the_thread_of_an_answered_review(
    context, concluded, github
):
    git(github.bare, "branch", concluded.branch)
    github.review("member", pull := github.open_pull(concluded.branch), "", "a", "@bot One")
    (review,) = github.issues[pull]["_reviews"]
    review["_remarks"].append({**review["_remarks"][0], "id": 999, "body": "@bot Two"})  # As Gitea.
    answer_id = steps.stable_id(concluded, f"review-{review['id']}")
    github.comment("bot", pull, comments.marked("Done", answer_id))
    taken_over = replace(concluded, takeovers=1, accounts=("bot",), taken=(), outbox=())
    await queue_first_prompt(context, store := AssignmentStore(context.records, taken_over))
    remarks = await ConversationReader(context.forge).read(store.record)
    assert [each.words for each in unread(remarks, store.record.taken)] == [["@bot Two"]]


async def test_a_pull_request_that_was_opened_unheard_and_then_closed_is_noted(
    context, concluded, github, home
):
    shop = PullShop(home / "shop", home, github)
    session, _ = await shop.session({"a": "one\n"})
    remote = replace(context.remote, git=Git(shop.root))
    context = replace(context, remote=remote, profile=replace(context.profile, provider="demo"))
    store = AssignmentStore(context.records, replace(concluded, session=session.id))
    async with open_assignment_work(context, store, LeaseKeeper(context, store), "Do") as work:
        opened = await work.publish((), None)
        github.edit("member", opened.number, state="closed")
        with pytest.raises(Blocked, match="it was closed"):
            await work.publish((), None)
    assert store.record.pull == opened.number
