import pytest
import trio

from craze.forge.connect import open_forge
from craze.forge.git_remote import GitRemote
from craze.forge.profiles import Profile
from craze.runner import steps
from craze.runner.claims import new_claim, take_claim
from craze.runner.context import RunnerContext
from craze.runner.record import Assignment, AssignmentFiles
from craze.workspace.git import Git
from craze.workspace.repository import find_repository
from tests.forge.github import GitHub
from tests.runner.machine import RunnerMachine
from tests.support.repository import commit, git

pytest.register_assert_rewrite("tests.runner.scenarios", "tests.runner.team_scenario")


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path) as github:
        yield github


@pytest.fixture
def machine(github, world):
    return RunnerMachine(world, github)


@pytest.fixture
async def context(github, tmp_path):
    github.clone(clone := tmp_path / "clone")
    profile = Profile(forge="github", url=github.url, repository=github.repo, token=github.token)
    async with open_forge(profile.address, profile.token) as forge:
        yield RunnerContext(
            profile=profile,
            clone=find_repository(clone),
            forge=forge,
            remote=GitRemote(Git(clone), profile.address, profile.token),
            records=AssignmentFiles("default", "repo"),
            slots=trio.CapacityLimiter(1),
            once=True,
        )


@pytest.fixture
async def concluded(context, github):
    """A claimed assignment with a result and a commit in its outbox."""
    assignment = Assignment(
        issue=github.open_issue("member", "Do it", ""),
        labelling=1,
        title="Do it",
        body="",
        labelled_at="",
        claim=await new_claim(context.remote.git),
        bearer="bearer",
        claimed=True,
        base_branch="main",
        base=git(context.clone.root, "rev-parse", "HEAD"),
    )
    assert await take_claim(context.remote, assignment)
    work = commit(context.clone.root, {"new": "work"})
    return steps.concluded(steps.with_first_prompt(assignment, "Do it", []), "Done", work)
