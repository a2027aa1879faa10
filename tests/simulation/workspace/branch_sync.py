"""A sandboxed worktree's branch, which both sides commit to, and a host that is killed as it syncs.

`PrivateGit` and git are real. The agent and the user are models. So is the sandbox, which here only
points git at the private repository.
"""

from craze.errors import Failure
from craze.workspace.repository import find_repository
from craze.workspace.sandbox.private_git import PrivateGit
from tests.simulation.harness import empty_home, simulation
from tests.simulation.processes import Processes, killed_after
from tests.simulation.seeded_random import SeededRandom
from tests.support.repository import git, repository, write
from tests.support.scheduling import run_seeded

BRANCH = "refs/heads/craze/it"


class World:
    def __init__(self, rng, folder):
        self._rng, self._root = rng, folder / "worktree"
        self._project = repository(folder / "project", {"first": ""})
        git(self._project, "worktree", "add", "-q", "-b", "craze/it", self._root)
        self._private = PrivateGit(find_repository(self._root), BRANCH)
        self._private.create()
        self._inside = f"--git-dir={self._private.own_dir}", f"--work-tree={self._root}"
        self._main = git(self._project, "rev-parse", "main")
        self._commits, self._is_job_running, self._has_raced = {}, False, False
        self.notices, self._users_files = [], set()

    async def run(self):
        rng = self._rng
        with Processes(rng, self._let_a_job_commit).standing_in():
            await self._sync_through_kills()
            for _ in range(rng.few(2, 6)):
                sides = rng.choice([["agent"], ["agent"], ["user"], ["user"], ["agent", "user"]])
                for side in sides:
                    self._commit(side)
                self._has_raced = len(sides) == 2
                self._is_job_running = rng.chance(0.25)
                await self._sync_through_kills()
                self._check()

    async def _sync_through_kills(self):
        """No turn begins before a sync has ended, but the user need not wait for one."""
        steps = self._rng.randrange(18)
        while True:
            with killed_after(steps) as life:
                try:
                    await self._private.sync(self._confine)
                except Failure:
                    assert self._has_raced, "a sync failed for no reason"
                    continue
            if not life.was_killed:
                break
            if self._commits and self._rng.chance(0.4):
                self._has_raced |= self._unsynced_commit_of_agent()
                self._commit("user")
            steps = self._rng.choice([self._rng.randrange(18), 1000])
        if self._is_job_running is None:  # It committed too late for that sync.
            self._is_job_running = False
            await self._private.sync(self._confine)
        self._is_job_running, notice = False, self._private.take_notice()
        assert self._has_raced or not notice, "a conflict was reported, and there was none"
        self.notices += filter(None, [notice])

    def _confine(self, argv):
        return [argv[0], *self._inside, *argv[1:]]

    def _let_a_job_commit(self):
        """A command that the agent left in the background commits in the middle of a sync."""
        if self._is_job_running and self._rng.chance(0.3):
            self._is_job_running, self._has_raced = None, True
            self._commit("job")

    def _commit(self, side):
        """Add one new file, and commit whatever is staged."""
        where = () if side == "user" else self._inside
        write(self._root, {(name := self._rng.name(side)): name})
        git(self._root, *where, "add", name)
        git(self._root, *where, "commit", "-q", "-m", name)
        tip, *changes = git(self._root, *where, "show", "--name-status", "--format=%H").split()
        self._commits[tip] = side
        if side == "user":
            self._users_files.add(name)
        assert self._has_raced or "D" not in changes, "a stale index undid the other side's commit"

    def _unsynced_commit_of_agent(self):
        reached = git(self._project, "rev-list", BRANCH).split()
        return git(self._root, *self._inside, "rev-parse", BRANCH) not in reached

    def _check(self):
        refs = git(self._project, "for-each-ref", "--format=%(refname) %(objectname)")
        tips = dict(map(str.split, refs.splitlines()))
        assert tips.pop(BRANCH) == git(self._root, *self._inside, "rev-parse", BRANCH), "apart"
        assert tips.pop("refs/heads/main") == self._main, "another ref changed"
        assert all(ref.startswith("refs/craze/") for ref in tips), "another ref changed"
        assert all(ref in " ".join(self.notices) for ref in tips), "a conflict was not reported"
        files = git(self._project, "ls-tree", "--name-only", BRANCH).split()
        assert self._users_files <= {*files}, "a stale index undid a commit of the user"
        on_branch = git(self._project, "rev-list", BRANCH).split()
        kept = git(self._project, "rev-list", "--all").split()
        for tip, side in self._commits.items():
            assert tip in (on_branch if side == "user" else kept), (
                f"a commit of the {side} was lost"
            )
        for where in ((), self._inside):
            assert not git(self._root, *where, "diff", "--cached", "--name-only"), "a stale index"


def simulate_branch_sync(seed):
    """Returns the notices that the user got."""
    with simulation("branch_sync", seed), empty_home() as folder:
        world = World(SeededRandom(seed), folder.resolve())
        run_seeded(seed, world.run)
    return world.notices
