"""Worktrees from creation to removal, and the collisions between them."""

import shutil
import time
from pathlib import Path

import pytest
import trio

from craze.errors import Failure
from craze.workspace.cleanup import find_leftovers, purge_workspace
from craze.workspace.collisions import CollisionFinder
from craze.workspace.worktrees.copy_changes import copy_uncommitted
from craze.workspace.worktrees.creation import create_worktree
from craze.workspace.worktrees.record import sessions_with_worktrees, worktree_of, worktrees_dir
from craze.workspace.worktrees.removal import WorkAtRisk, discard, remove_if_untouched
from craze.workspace.worktrees.status import GitStatus, git_status
from tests.support.repository import commit, contents, git, repository, write
from tests.workspace.checkpoints.turns import Turns

LINES = "".join(f"{number}\n" for number in range(1, 10))


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "project", {"a": LINES, "app/b": "b\n", ".gitignore": "*.log\n"})


def traces(root):
    folders = [path.name for path in worktrees_dir().glob("*/*")]
    return git(root, "branch"), git(root, "worktree", "list").count("\n"), folders


NONE = ("* main", 0, [])


async def test_a_worktree_starts_at_its_base_is_set_up_and_has_a_status(root):
    base = git(root, "rev-parse", "HEAD")
    commit(root, {"later": "x"})
    setup = 'echo "$CRAZE_SOURCE" > from.log'
    worktree, place = await create_worktree(
        str(root / "app"), "s1", name="fix", base="HEAD~", setup=setup
    )
    path = Path(worktree.path)
    assert (place, worktree.base, worktree_of("s1")) == (path / "app", base, worktree)
    assert (path / "from.log").read_text() == f"{root}\n"
    assert await git_status(str(place), "s1") == GitStatus("craze/fix", 0, 0)
    commit(path, {"a": "changed"})
    write(path, {"a": "again", "new": "x"})
    assert await git_status(str(place), "s1") == GitStatus("craze/fix", 2, 1)
    assert await git_status(str(root)) == GitStatus("main", 0, 0)
    assert await git_status(str(root.parent)) is None


async def test_a_status_runs_no_filter_of_the_repositorys_own(root):
    write(root, {".gitattributes": "* filter=a=b\n", "app/b": "c\n"})
    git(root, "config", "filter.a=b.clean", f"touch {root}/../ran; cat")
    git(root, "config", "filter.a=b.required", "true")
    assert await git_status(str(root)) == GitStatus("main", 2, 0)
    assert not (root.parent / "ran").exists()
    git(root, "status")
    assert (root.parent / "ran").exists()


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ({"name": "../up"}, "a worktree's name is up to 64 letters"),
        ({"name": "x.lock"}, "a worktree's name is up to 64 letters"),
        ({"base": "--help"}, "the base --help is no commit of "),
        ({"setup": "mkdir -p ro/in; touch ro/in/x; chmod 0 ro/in ro; false"}, "exit status 1$"),
        (
            {"setup": "touch x; echo no lock; exit 3"},
            "setup command failed with exit status 3: no lock$",
        ),
    ],
)
async def test_a_bad_start_leaves_nothing(root, options, line):
    with pytest.raises(Failure, match=line):
        await create_worktree(str(root), "s1", **options)
    assert traces(root) == NONE


async def test_no_repository_and_no_commits(tmp_path):
    with pytest.raises(Failure, match="needs a git repository"):
        await create_worktree(str(tmp_path), "s1")
    with pytest.raises(Failure, match="needs a commit to start from"):
        await create_worktree(str(repository(tmp_path)), "s1")
    assert not worktrees_dir().exists()


async def test_a_cancelled_setup_leaves_nothing(root):
    async with trio.open_nursery() as nursery:
        setup = f"touch {root}/../began; sleep 600"
        nursery.start_soon(lambda: create_worktree(str(root), "s1", setup=setup))
        while not (root.parent / "began").exists():  # noqa: ASYNC110
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    assert traces(root) == NONE


async def test_of_several_that_want_one_name_one_gets_it_and_keeps_it(root):
    refusals = []

    async def create(session_id):
        try:
            await create_worktree(str(root), session_id, name="same")
        except Failure as failure:
            refusals.append(str(failure))

    async with trio.open_nursery() as nursery:
        for session_id in ("s1", "s2", "s3"):
            nursery.start_soon(create, session_id)
    assert refusals == ["the worktree name same is taken: the branch craze/same exists"] * 2
    [winner] = sessions_with_worktrees()
    assert contents(worktree_of(winner).path) == contents(root)


COMMIT = "echo x > a; git -c user.name=a -c user.email=a@b commit -qam x"


@pytest.mark.parametrize(
    ("script", "risk"),
    [
        ("echo x > a", "1 uncommitted change"),
        ("git config status.showUntrackedFiles no; echo x > new", "1 uncommitted change"),
        (COMMIT, "1 unmerged commit"),
        (f"git checkout -q --detach; {COMMIT}", "1 unmerged commit"),
        (f"{COMMIT}; git checkout -q --detach HEAD~", "1 unmerged commit"),
        (f"{COMMIT}; git update-ref refs/remotes/origin/craze/s1 HEAD", "1 unmerged commit"),
        (f'{COMMIT}; rm -rf "$PWD"', "1 unmerged commit"),
        ("git update-index --assume-unchanged a; echo x > a", "files that git was told not to .*"),
        ("git update-index --skip-worktree a; echo x > a", "files that git was told not to .*"),
        ("git init -q x.log/in; echo x > x.log/in/a", "another checkout in it, .*/x.log/in"),
        ("rm .git", "files that git no longer knows"),
    ],
)
async def test_work_is_removed_only_by_force(root, script, risk):
    _, path = await create_worktree(str(root), "s1")
    Turns(path).sh(script)
    before = contents(path)
    with pytest.raises(WorkAtRisk, match=f"has {risk}$"):
        await purge_workspace("s1")
    [finding] = await find_leftovers([])
    assert (finding.repair, contents(path)) == (None, before)
    await purge_workspace("s1", force=True)
    assert traces(root) == NONE


async def test_a_fork_is_the_last_keeper_of_its_sessions_commits(root):
    _, path = await create_worktree(str(root), "s1")
    commit(path, {"a": "work"})
    for name in ("s2", "s3"):
        await create_worktree(str(path), name)
    await purge_workspace("s3")
    await purge_workspace("s1", force=True)
    with pytest.raises(WorkAtRisk, match=r"has 1 unmerged commit$"):
        await purge_workspace("s2")


async def test_a_purge_spares_a_later_worktree_of_the_same_name(root):
    _, path = await create_worktree(str(root), "s1", name="fix")
    git(root, "worktree", "remove", path)
    git(root, "branch", "-D", "craze/fix")
    await create_worktree(str(root), "s2", name="fix")
    write(path, {"new": "work"})
    assert await purge_workspace("s1", force=True) == []
    assert (path / "new").read_text() == "work"


async def test_a_stray_file_among_the_records_is_no_finding():
    write(worktrees_dir(), {"sessions/a copy.json": "{}"})
    assert await find_leftovers([]) == []


async def test_merged_work_goes_with_its_checkpoints_and_other_worktrees_stay(root, tmp_path):
    git(root, "worktree", "add", "--detach", tmp_path / "on-another-disk")
    shutil.rmtree(tmp_path / "on-another-disk")
    _, path = await create_worktree(str(root), "s1")
    await Turns(path, "s1").turn(COMMIT)
    git(root, "merge", "craze/s1")
    assert await find_leftovers(["s1"]) == []
    [finding] = await find_leftovers([])
    await finding.repair()
    assert (traces(root), await find_leftovers([])) == (("* main", 1, []), [])


async def test_a_purge_leaves_a_branch_that_is_in_use(root):
    for name in ("s1", "s2", "s3"):
        _, path = await create_worktree(str(root), name)
    git(path, "switch", "--detach")
    git(root, "switch", "craze/s3")
    git(root, "config", "branch.craze/s2.remote", "origin")
    await purge_workspace("s1")
    await purge_workspace("s2")
    await purge_workspace("s3")
    assert git(root, "branch").split() == ["*", "craze/s3", "main"]
    assert "craze/s2" not in git(root, "config", "--list")


async def test_an_unused_worktree_goes_despite_its_setup_but_not_after_an_edit(root):
    worktree, path = await create_worktree(str(root), "s1", setup="echo x > made")
    with pytest.raises(WorkAtRisk):
        await remove_if_untouched(worktree, (path / "made").stat().st_ctime - 0.001)
    await remove_if_untouched(worktree, time.time())
    assert traces(root) == NONE


async def test_a_fork_gets_uncommitted_files_and_no_ignored_ones(root):
    Turns(root).sh(
        "rm -r app; echo x > app; echo y >> a; chmod +x a; ln -s a link; echo z > staged"
    )
    git(root, "add", "staged")
    expected = contents(root)
    write(root, {"x.log": "ignored"})
    _, path = await create_worktree(str(root), "s1", fill=copy_uncommitted)
    assert contents(path) == expected


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        ("sed -i.log s/1/x/ a", "sed -i.log s/9/y/ a", "a with s2 (merges cleanly)"),
        ("sed -i.log s/1/x/ a", "sed -i.log s/1/y/ a", "a with s2 (would conflict)"),
        ("echo x > new", "echo x > new", "new with s2 (merges cleanly)"),
        ("echo x >> a", "rm a", "a with s2 (would conflict)"),
        ("echo x >> a", "echo y > app/b", None),
    ],
)
async def test_collisions(root, first, second, said):
    sessions, finder = {}, CollisionFinder()
    for name, script in (("s1", first), ("s2", second)):
        assert await finder.find(["s1", "s2"]) == []
        sessions[name] = Turns((await create_worktree(str(root), name))[1], name)
        await sessions[name].turn(script)
    found = [each.described("s1") for each in await finder.find(["s1", "s2"])]
    assert found == ([said] if said else [])
    assert await finder.find(["s1"]) == []
    await sessions["s2"].rewind(1)
    assert await finder.find(["s1", "s2"]) == []


async def test_a_shared_checkout_collides_and_another_repository_does_not(root, tmp_path):
    other = repository(tmp_path / "other", {"a": LINES})
    for name, folder in (("s1", root), ("s2", root), ("s3", other)):
        await Turns(folder, name).turn(f"echo {name} >> a")
    [collision] = await CollisionFinder().find(["s1", "s2", "s3"])
    assert collision.described("s2") == "a with s1 (same checkout)"
    assert collision.described("s1", "Tidy up") == "a with Tidy up (same checkout)"


async def test_a_fork_collides_only_once_its_session_has_gone_on_too(root):
    old = Turns((await create_worktree(str(root), "s1"))[1], "s1")
    await old.turn("sed -i.log s/1/x/ a")
    _, copy = await create_worktree(str(old.workspace), "s2", fill=copy_uncommitted)
    await Turns(copy, "s2").turn("sed -i.log s/5/y/ a")
    finder = CollisionFinder()
    assert await finder.find(["s1", "s2"]) == []
    await old.turn("sed -i.log s/5/z/ a")
    [collision] = await finder.find(["s1", "s2"])
    assert (collision.merge, collision.conflicts) == ("conflict", ("a",))


async def test_what_a_session_has_merged_in_or_landed_is_no_collision(root):
    sessions, finder = {}, CollisionFinder()
    for name, edit in (("s1", "1/x"), ("s2", "1/y"), ("s3", "9/z")):
        sessions[name] = Turns((await create_worktree(str(root), name))[1], name)
        await sessions[name].turn(f"sed -i.log s/{edit}/ a")
        commit(sessions[name].workspace, {})

    async def found():
        return {each.sessions: each.merge for each in await finder.find(sessions)}

    assert (await found())["s1", "s2"] == "conflict"
    git(root, "merge", "craze/s1")
    await sessions["s3"].turn("echo s3 > app/b")
    commit(root, {"app/b": "main\n"})
    merge = "git -c user.name=a -c user.email=a@b merge main"
    await sessions["s2"].turn(f"{merge} || git show main:a | sed s/x/xy/ > a")
    assert await found() == {("s2", "s3"): "clean"}
    await sessions["s2"].turn("sed -i.log s/9/w/ a")
    assert await found() == {("s2", "s3"): "conflict"}


async def test_a_late_removal_spares_the_worktree_that_has_taken_the_name(root):
    old, path = await create_worktree(str(root), "s1", name="fix")
    git(root, "worktree", "remove", path)
    git(root, "branch", "-D", old.branch)
    await create_worktree(str(root), "s2", name="fix")
    tip = commit(path, {"work": ""})
    await discard(old)
    assert (git(path, "rev-parse", old.branch), sessions_with_worktrees()) == (tip, ["s2"])
