from dataclasses import replace

import pytest
import trio

from craze.runner import posts, steps
from craze.runner.claims import new_claim, take_claim
from craze.runner.courier import deliver
from craze.runner.ledger import Ledger
from craze.runner.record import Assignment, Records
from craze.runner.services import Services
from craze.workspace.forge.opening import open_forge
from craze.workspace.forge.profiles import Profile
from craze.workspace.forge.remote import Remote
from craze.workspace.git import Git
from craze.workspace.repository import find_repository
from tests.support.repository import commit, git


@pytest.fixture
async def services(github, tmp_path):
    github.clone(clone := tmp_path / "clone")
    profile = Profile(forge="github", url=github.url, repository=github.repo, token=github.token)
    async with open_forge(profile.address, profile.token) as forge:
        yield Services(
            profile=profile,
            clone=find_repository(clone),
            forge=forge,
            remote=Remote(Git(clone), profile.address, profile.token),
            records=Records("default", "repo"),
            slots=trio.CapacityLimiter(1),
            once=True,
        )


@pytest.fixture
async def owing(services, github):
    """A claimed assignment with a result and a commit in its outbox."""
    assignment = Assignment(
        issue=github.open_issue("member", "Do it", ""),
        labelling=1,
        title="Do it",
        body="",
        labelled_at="",
        claim=await new_claim(services.remote.git),
        bearer="bearer",
        claimed=True,
        base_branch="main",
        base=git(services.clone.root, "rev-parse", "HEAD"),
    )
    assert await take_claim(services.remote, assignment)
    work = commit(services.clone.root, {"new": "work"})
    return steps.concluded(steps.briefed(assignment, "Do it", []), "Done", work)


async def emptied(services, assignment):
    ledger = Ledger(services.records, assignment)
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
    github.comment("stranger", owing.issue, posts.marked("Mine", owing.outbox[0].id))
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
