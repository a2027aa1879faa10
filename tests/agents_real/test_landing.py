"""A real agent resolves a conflict and mends a failed check, after its session has ended."""

import pytest

from tests.delegation.delegator import read
from tests.support.repository import write
from tests.tasks.landing_shop import Shop


@pytest.mark.parametrize("name", ["claude", "codex", "opencode"])
def test_the_work_goes_back_until_it_lands(world, lab, name):
    shop = Shop(world.workspace, world.home)
    lab.configure(name)
    read(world.run("craze", "new", "--wait", "--json", "--worktree", "w", "RUN: echo uno > a"), 0)
    world.run("craze", "stop", "w")
    write(shop.root, {"a": "eins\n"})
    shop.git("commit", "-am", "RUN: echo both > a")  # A conflict's prompt ends with this subject.

    check = "test -e fixed || { echo RUN: touch fixed; exit 1; }"
    landed = read(world.run("craze", "land", "w", "--check", check, "--json"), 0)
    assert (landed["rounds"], (shop.root / "a").read_text()) == (2, "both\n")
