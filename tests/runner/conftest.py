import pytest
import trio

from craze.forge.connect import open_forge
from craze.forge.git_remote import GitRemote
from craze.forge.profiles import Profile
from craze.runner import steps
from craze.runner.context import RunnerContext
from craze.runner.leases import LeaseKeeper
from craze.runner.record import Assignment, AssignmentFiles, AssignmentStore
from craze.workspace.git import Git
from craze.workspace.repository import find_repository
from tests.forge.github import GitHub
from tests.runner.machine import RunnerMachine
from tests.support.repository import git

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
            read_profile=lambda: profile,
            runner_name="default@here",
            lease_seconds=300,
            clone=find_repository(clone),
            forge=forge,
            remote=GitRemote(Git(clone), profile.address, profile.token),
            records=AssignmentFiles("default", "repo"),
            slots=trio.CapacityLimiter(1),
            once=True,
        )


@pytest.fixture
async def concluded(context, github):
    """A claimed assignment with a result in its outbox."""
    assignment = Assignment(
        issue=github.open_issue("member", "Do it", ""),
        labelling=1,
        title="Do it",
        body="",
        labelled_at="",
        claim="c" * 40,
        bearer="bearer",
        claimed=True,
        base_branch="main",
        base=git(context.clone.root, "rev-parse", "HEAD"),
    )
    await LeaseKeeper(context, AssignmentStore(context.records, assignment)).take()
    return steps.concluded(steps.with_first_prompt(assignment, "Do it", []), "Done")
