import pytest

from tests.forge_real.gitea import running_gitea
from tests.forge_real.project import Project
from tests.runner.machine import RunnerMachine

pytest.register_assert_rewrite(
    "tests.runner.scenarios", "tests.runner.team_scenario", "tests.tasks.pull_shop"
)


@pytest.fixture(scope="session")
def gitea():
    with running_gitea() as gitea:
        for user in ("member", "bot", "stranger"):
            gitea.add_user(user)
        yield gitea


@pytest.fixture
def machine(gitea, world):
    return RunnerMachine(world, Project(gitea))
