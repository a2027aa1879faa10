import pytest

from tests.forge_real.gitea import running_gitea
from tests.forge_real.project import Project
from tests.runner.office import Office

pytest.register_assert_rewrite("tests.runner.stories")


@pytest.fixture(scope="session")
def gitea():
    with running_gitea() as gitea:
        for user in ("member", "bot", "stranger"):
            gitea.add_user(user)
        yield gitea


@pytest.fixture
def office(gitea, world):
    return Office(world, Project(gitea))
