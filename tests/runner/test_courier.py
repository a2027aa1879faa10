from dataclasses import replace

from craze.runner import comments, steps
from craze.runner.assignment_store import AssignmentStore
from craze.runner.claims import new_claim, take_claim
from craze.runner.post_delivery import deliver
from tests.support.repository import git


async def emptied(services, assignment):
    ledger = AssignmentStore(services.records, assignment)
    while ledger.now.outbox:
        await deliver(services, ledger)
    assert services.records.read(assignment.key) == ledger.now
    return ledger.now


async def test_a_claim_is_ours_again_and_never_anothers(services, owing):
    assert await take_claim(services.remote, owing)
    rival = replace(owing, claim=await new_claim(services.remote.git))
    assert not await take_claim(services.remote, rival)


async def test_a_replayed_outbox_posts_once_and_a_copied_marker_hides_nothing(
    services, owing, github
):
    github.comment("stranger", owing.issue, comments.marked("Mine", owing.outbox[0].id))
    for _ in range(2):
        assert (await emptied(services, owing)).pull == 2
    assert (len(github.posts(owing.issue)), len(github.pulls())) == (1, 1)


async def test_nothing_is_posted_once_the_claim_is_gone(services, owing, github):
    git(github.bare, "update-ref", "refs/craze/claims/1-1", "main")
    ended = await emptied(services, owing)
    assert (ended.ending, ended.undelivered) == (steps.LOST, owing.outbox)
    assert (github.posts(owing.issue), git(github.bare, "branch")) == ([], "* main")


async def test_a_branch_that_has_moved_is_not_forced(services, owing, github):
    theirs = git(github.bare, "commit-tree", "-p", "main", "-m", "Theirs", "main^{tree}")
    git(github.bare, "branch", owing.branch, theirs)
    assert not (await emptied(services, owing)).commit, "a later turn must push it again"
    assert git(github.bare, "rev-parse", owing.branch) == theirs
    assert "the push was refused" in github.posts(owing.issue)[0]


async def test_the_outcome_of_a_deleted_issue_is_kept(services, owing, github):
    github.issues.clear()
    ended = await emptied(services, steps.withdrawn(owing))
    assert [post.body.split()[0] for post in ended.undelivered] == ["Done"]
