import pytest

from craze.workspace.git import Git
from craze.workspace.sandbox import private_git
from craze.workspace.sandbox.private_git import PrivateGit
from tests.simulation.harness import is_caught
from tests.simulation.workspace.branch_sync import simulate_branch_sync


def test_the_invariants_hold():
    simulate_branch_sync(0)


@pytest.mark.long
def test_both_sides_commit_at_times():
    assert any(map(simulate_branch_sync, range(100)))


def changed(owner, name, change):
    """The real method, whose git command `change` rewrites, or drops by returning nothing."""
    real = getattr(owner, name)

    async def method(self, *words, **how):
        words = change(words)
        return await real(self, *words, **how) if words else b""

    return owner, name, method


def without_old_tip(words):
    return words[:4] if "update-ref" in words else words


def without_kept_ref(words):
    return () if any("refs/craze/" in word for word in words) else words


def without_index(words):
    return () if "read-tree" in words else words


def with_main_too(words):
    return ("update-ref", "refs/heads/main", words[-1]) if not without_kept_ref(words) else words


def without_record(path, real=private_git._read):
    return "unknown" if path.name == "synced" else real(path)


async def with_index_last(self, confine, new, old):
    await self._inside(confine, "update-ref", self.branch, new, *filter(None, [old]))
    await self._inside(confine, "read-tree", "--reset", "HEAD")


FAULTS = {
    "the index moves last": (PrivateGit, "_move_inner_branch", with_index_last, "of the user"),
    "no notice": (PrivateGit, "take_notice", lambda _: "", "not reported"),
    "a forced move": (*changed(PrivateGit, "_inside", without_old_tip), "of the job was lost"),
    "no kept ref": (*changed(Git, "run", without_kept_ref), "was lost"),
    "main moves": (*changed(Git, "run", with_main_too), "another ref"),
    "no index inside": (*changed(PrivateGit, "_inside", without_index), "stale index"),
    "no index outside": (*changed(Git, "run", without_index), "stale index"),
    "no record of a sync": (private_git, "_read", without_record, "there was none"),
}
FIRST_SEEDS = {"the index moves last": 28}
"""Where to begin the search for a fault that few seeds meet."""


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    first = FIRST_SEEDS.get(planted, 0)
    assert is_caught(simulate_branch_sync, complaint, range(first, first + 300))
