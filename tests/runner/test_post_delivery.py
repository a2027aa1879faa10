from dataclasses import replace

from craze.runner import comments, steps
from craze.runner.claims import new_claim, take_claim
from craze.runner.post_delivery import deliver
from craze.runner.record import AssignmentStore
from tests.support.repository import git


async def emptied(context, assignment):
    store = AssignmentStore(context.records, assignment)
    while store.record.outbox:
        await deliver(context, store)
    assert context.records.read(assignment.key) == store.record
    return store.record


async def test_a_claim_is_ours_again_and_never_anothers(context, concluded):
    assert await take_claim(context.remote, concluded)
    rival = replace(concluded, claim=await new_claim(context.remote.git))
    assert not await take_claim(context.remote, rival)


async def test_a_replayed_outbox_posts_once_and_a_copied_marker_hides_nothing(
    context, concluded, github
):
    github.comment("stranger", concluded.issue, comments.marked("Mine", concluded.outbox[0].id))
    for _ in range(2):
        assert (await emptied(context, concluded)).pull == 2
    assert (len(github.posts(concluded.issue)), len(github.pulls())) == (1, 1)


async def test_nothing_is_posted_once_the_claim_is_gone(context, concluded, github):
    git(github.bare, "update-ref", "refs/craze/claims/1-1", "main")
    ended = await emptied(context, concluded)
    assert (ended.ending, ended.undelivered) == (steps.LOST, concluded.outbox)
    assert (github.posts(concluded.issue), git(github.bare, "branch")) == ([], "* main")


async def test_a_branch_that_has_moved_is_not_forced(context, concluded, github):
    theirs = git(github.bare, "commit-tree", "-p", "main", "-m", "Theirs", "main^{tree}")
    git(github.bare, "branch", concluded.branch, theirs)
    assert not (await emptied(context, concluded)).commit, "a later turn must push it again"
    assert git(github.bare, "rev-parse", concluded.branch) == theirs
    assert "the push was refused" in github.posts(concluded.issue)[0]


async def test_the_outcome_of_a_deleted_issue_is_kept(context, concluded, github):
    github.issues.clear()
    ended = await emptied(context, steps.withdrawn(concluded))
    assert [post.body.split()[0] for post in ended.undelivered] == ["Done"]
