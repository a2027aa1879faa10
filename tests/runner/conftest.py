import pytest
import trio

from craze.forge.connect import open_forge
from craze.forge.git_remote import Remote
from craze.forge.profiles import Profile
from craze.runner import steps
from craze.runner.claims import new_claim, take_claim
from craze.runner.context import RunnerContext
from craze.runner.record import Assignment, Records
from craze.workspace.git import Git
from craze.workspace.repository import find_repository
from tests.runner.github import GitHub
from tests.runner.office import Office
from tests.support.repository import commit, git

pytest.register_assert_rewrite("tests.runner.stories")


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path) as github:
        yield github


@pytest.fixture
def office(github, world):
    return Office(world, github)


@pytest.fixture
async def services(github, tmp_path):
    github.clone(clone := tmp_path / "clone")
    profile = Profile(forge="github", url=github.url, repository=github.repo, token=github.token)
    async with open_forge(profile.address, profile.token) as forge:
        yield RunnerContext(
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
