"""A sandboxed agent commits to its own branch, and changes nothing else of the repository."""

import hashlib
import subprocess
from contextlib import suppress

import pytest

from craze.errors import Failure
from craze.workspace.worktrees.creation import create_worktree
from craze.workspace.worktrees.unsaved_work import work_at_risk
from tests.support.repository import commit, contents, git, write
from tests.workspace.sandbox.conftest import sandbox_for, sh, succeeding

pytestmark = pytest.mark.usefixtures("bubblewrap")

IDENTITY = """
[user]
name = "Me \\"M\\" I"
email = me@example.invalid
[commit]
gpgsign = true
[github]
token = secret
"""
FORBIDDEN = [
    "git branch -D mine",
    "git branch -f mine HEAD",
    "git branch new",
    "git tag new",
    "git update-ref refs/heads/main HEAD",
    "git config user.name other",
    'echo >> "$(git rev-parse --git-path config)"',
    'touch "$(git rev-parse --git-path hooks)/pre-commit"',
    "echo >> ~/project/.git/config",
    "mkdir -p ~/project/.git/hooks/x",
    "echo /elsewhere > ~/project/.git/commondir",
    "rm -r ~/project/.git/objects",
    "mv .git old",
]


@pytest.fixture
def project(project, home):
    git(project, "branch", "mine")
    write(home, {".gitconfig": IDENTITY, ".config/git/ignore": "*.secret\n"})
    return project


@pytest.fixture
async def worktree(project):
    return await create_worktree(str(project), "s1")


async def synced_sandbox(workspace):
    sandbox = sandbox_for(workspace)
    assert await notice_of_sync(sandbox) == ""
    return sandbox


async def notice_of_sync(sandbox):
    await sandbox.sync_branch()
    return sandbox.take_branch_notice()


def outside_commit(folder, files):
    git(folder, "config", "commit.gpgsign", "false")
    return commit(folder, files)


def test_the_users_own_git_directory_is_read_only_and_gets_no_stub(project):
    git(project, "config", "core.hooksPath", "tools/hooks")
    write(project, {"tools/hooks/pre-commit": ""})
    before = contents(project, with_git=True)
    works = ["git status", "git log", "git diff"]
    fails = [*FORBIDDEN, "git commit --allow-empty -m x", "mv tools old"]
    assert succeeding(sandbox_for(project), works + fails) == works
    assert contents(project, with_git=True) == before


async def test_its_commits_come_out_and_nothing_else_does(project, worktree):
    sandbox, others = await synced_sandbox(worktree[1]), git(project, "rev-parse", "main", "mine")
    works = [
        "echo two > a; touch key.secret; git add -A; git commit -m first",
        "git cherry-pick --keep-redundant-commits HEAD && git reset --hard HEAD~",
        "echo three > a; git stash; git stash pop; git commit -am second",
        "git rebase --force-rebase main",
        "! grep secret ~/.gitconfig",
    ]
    assert succeeding(sandbox, works + FORBIDDEN) == works
    await sandbox.sync_branch()
    log = git(project, "log", "--format=%s %an", "--name-only", "main..craze/s1")
    assert log.split() == 'second Me "M" I a first Me "M" I a'.split()  # noqa: SIM905
    assert git(worktree[1], "status", "--short") == ""
    assert git(project, "rev-parse", "main", "mine") == others
    assert git(project, "for-each-ref", "--format=%(refname:short)").split() == [
        "craze/s1",
        "main",
        "mine",
    ]
    git(project, "fsck", "--strict")


async def test_the_config_stays_read_only_after_the_user_has_replaced_it(project, worktree):
    script = "echo in; read go; echo '[x]' >> ~/project/.git/config || git config mine.key"
    sandbox = await synced_sandbox(worktree[1])
    argv = sandbox.confine(["/bin/sh", "-c", script])
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, cwd=worktree[1]) as agent:  # noqa: ASYNC220
        assert agent.stdout.readline() == b"in\n"
        git(project, "config", "mine.key", "new")
        git(project, "pack-refs", "--all")
        assert agent.communicate(b"\n")[0] == b"new\n"


async def test_what_moves_outside_is_seen_inside(project, worktree):
    sandbox = await synced_sandbox(worktree[1])
    tips = [outside_commit(project, {"b": "b"}), outside_commit(worktree[1], {"c": "c"})]
    await sandbox.sync_branch()
    assert sh(sandbox, "git rev-parse main HEAD; git status --short").stdout.split() == tips


async def test_a_commit_during_a_sync_is_not_overwritten(project, worktree):
    sandbox = await synced_sandbox(worktree[1])
    outside_commit(worktree[1], {"users": ""})

    def commit_first(argv):
        if "update-ref" in argv:
            sh(sandbox, "git commit -q --allow-empty -m late")
        return sandbox.confine(argv)

    with pytest.raises(Failure):
        await sandbox.git.sync(commit_first)
    kept = (await notice_of_sync(sandbox)).split()[-3]
    assert git(project, "log", "-1", "--format=%s", kept) == "late"


@pytest.mark.parametrize("step", ["read-tree", "update-ref"])
async def test_a_commit_during_a_sync_does_not_undo_the_users(project, worktree, step):
    sandbox = await synced_sandbox(worktree[1])
    outside_commit(worktree[1], {"users": ""})

    def commit_first(argv):
        if step in argv:
            sh(sandbox, "git commit -q --allow-empty -m late")
        return sandbox.confine(argv)

    with suppress(Failure):
        await sandbox.git.sync(commit_first)
    await sandbox.sync_branch()
    assert git(project, "ls-tree", "--name-only", "craze/s1", "users") == "users"


async def test_a_sync_that_was_cut_off_is_finished(worktree):
    sandbox = await synced_sandbox(worktree[1])

    def fail_at_the_index(argv):
        return ["false"] if "read-tree" in argv else sandbox.confine(argv)

    for names in (["one"], ["two", "three"]):
        outside_commit(worktree[1], {names[0]: ""})
        with pytest.raises(Failure):
            await sandbox.git.sync(fail_at_the_index)
        for name in names[1:]:
            outside_commit(worktree[1], {name: ""})
        assert await notice_of_sync(sandbox) == ""
        assert sh(sandbox, "git status --short").stdout == ""


async def test_when_both_sides_commit_neither_is_lost(project, worktree):
    sandbox = await synced_sandbox(worktree[1])
    write(worktree[1], {"users": ""})
    users = outside_commit(worktree[1], {})
    sh(sandbox, "echo two > a; git commit -qam agents")
    await sandbox.sync_branch()  # A host's start and a check sync too, and have nobody to tell.
    kept = (await notice_of_sync(sandbox_for(worktree[1]))).split()[-3]
    assert await notice_of_sync(sandbox) == ""
    assert git(project, "log", "-1", "--format=%s", kept) == "agents"
    assert git(project, "rev-parse", "craze/s1") == users
    assert sh(sandbox, "git status --short").stdout == " M a\n"


async def test_a_branch_that_is_no_sound_commit_does_not_come_out(project, worktree):
    sandbox, before = await synced_sandbox(worktree[1]), git(project, "rev-parse", "craze/s1")
    tree = "printf '100644 blob %s\\t.git\\n' $(git rev-parse HEAD:a) | git mktree"
    assert sh(sandbox, f"git update-ref HEAD $(git commit-tree -m x $({tree}))").returncode == 0
    with pytest.raises(Failure, match="commits cannot be copied"):
        await sandbox.sync_branch()
    assert git(project, "rev-parse", "craze/s1") == before


@pytest.mark.parametrize(
    ("script", "risk"),
    [
        ("true", ""),
        ("echo two > a; git stash", "changes that its sandboxed agent stashed"),
        ("git commit --allow-empty -m x", "commits in its sandbox"),
    ],
)
async def test_work_that_only_the_sandbox_has_keeps_a_worktree(worktree, script, risk):
    assert sh(await synced_sandbox(worktree[1]), script).returncode == 0
    assert await work_at_risk(worktree[0]) == risk


@pytest.mark.parametrize("checkpoints", ["true", "false"])
def test_a_turns_commit_is_there_when_it_ends_and_a_forks_setup_is_confined(user, checkpoints):
    write(user.world.home, {".gitconfig": IDENTITY})
    setup = "[worktree]\nsetup = 'sh setup.sh 2>/dev/null; test -f $CRAZE_SOURCE/a.txt'"
    user.configure(settings=f"checkpoints = {checkpoints}\n{setup}")
    work = "sh echo 'touch ran ~/escaped' > setup.sh; git add -A; git commit -qm agents"
    user.new("--sandbox", "--worktree", "w", work)
    assert git(user.world.workspace, "log", "-1", "--format=%s", "craze/w") == "agents"
    if checkpoints == "true":
        user.json("fork", user.short, "--wait", "--worktree", "fork", "go on")
        assert [path.parent.name for path in user.world.home.rglob("ran")] == ["fork"]
        assert not (user.world.home / "escaped").exists()


async def test_the_lfs_files_of_its_commits_come_out_unless_they_are_forged(project, worktree):
    real, forged = (hashlib.sha256(text).hexdigest() for text in (b"big\n", b"other"))
    sandbox = await synced_sandbox(worktree[1])
    store = '"$(git rev-parse --git-dir)/lfs/objects/aa/bb"'
    steps = [
        f"mkdir -p {store} && echo big | tee {store}/{real} > {store}/{forged}",
        "git commit --allow-empty -m x",
    ]
    assert succeeding(sandbox, steps) == steps
    await sandbox.sync_branch()
    assert list(contents(project / ".git/lfs/objects")) == [f"{real[:2]}/{real[2:4]}/{real}"]
