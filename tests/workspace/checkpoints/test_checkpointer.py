"""Checkpoints, diffs and rewinds on real repositories."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from craze.errors import Failure
from craze.workspace.checkpoints.file_selection import FILE_BYTES
from craze.workspace.checkpoints.log import (
    checkpoint_log_path,
    checkpoints_dir,
    read_checkpoint_log,
    session_dir,
)
from craze.workspace.checkpoints.removal import prune_checkpoints, remove_checkpoints
from tests.support.repository import contents, git, repository, write
from tests.workspace.checkpoints.turns import Turns

FILES = {"a.txt": "one\n", "b.txt": "two\n", "dir/c.txt": "three\n", ".gitignore": "*.log\nout/\n"}
HUGE = f"dd if=/dev/null of=%s bs=1 seek={FILE_BYTES + 1} 2>/dev/null"


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "project", FILES)


def update_index(turns, options):
    """Change the session's own index behind its back."""
    [store] = (checkpoints_dir() / "stores").glob("*/HEAD")
    place = f"GIT_DIR={session_dir(turns.session_id)} GIT_COMMON_DIR={store.parent}"
    turns.sh(f"{place} git update-index {options}")


@pytest.mark.parametrize(
    "script",
    [
        "echo more >> a.txt; rm b.txt; echo new > new.txt; rm untracked",
        "chmod +x a.txt; ln -s a.txt link; rm b.txt; ln -s /nowhere b.txt",
        "rm a.txt; mkdir -p a.txt/in a.txt/hollow; echo x > a.txt/in/x; rm -r dir; echo x > dir",
        "mv dir ../moved; ln -s ../moved dir",
        "echo x > '-a b\n\"c'; echo x > '*'; echo x > ':(top)x'; echo x > 日本語",
        "echo same > a.txt; git add a.txt; git -c user.name=a -c user.email=a@b commit -qm x",
        "git init -q inner; echo x > inner/x; echo y >> nested/y",
        "i=0; while [ $i -lt 250 ]; do i=$((i+1)); echo $i > dir/$i; done",
    ],
)
async def test_a_rewind_is_byte_for_byte_and_can_be_undone(root, script):
    write(root, {"untracked": b"\0\xff\r\n"})
    write(repository(root / "nested"), {"y": "y\n"})
    turns, before = Turns(root), contents(root)
    assert (await turns.turn(script)).files
    after = contents(root)
    assert (await turns.rewind(1)).untouched == ()
    assert contents(root) == before
    await turns.rewind(undo=True)
    assert contents(root) == after


async def test_the_users_repository_is_never_written_and_runs_nothing(root, home):
    alarm = f"touch {root}/../ran; cat"
    write(root, {".gitattributes": "* text eol=lf ident filter=f\n", "dos": b"$Id: x $\r\nb\n"})
    write(root, {".git/hooks/post-index-change": f"#!/bin/sh\n{alarm}\n"})
    (root / ".git/hooks/post-index-change").chmod(0o755)
    for key in ("filter.f.clean", "filter.f.smudge", "core.fsmonitor", "diff.external"):
        git(root, "config", key, alarm)
    (home / ".gitconfig").write_text(f'[core]\nautocrlf = true\n[filter "f"]\nclean = "{alarm}"\n')
    times = {path: path.stat().st_mtime_ns for path in (root / ".git").rglob("*")}
    turns, before = Turns(root), contents(root, with_git=True)
    await turns.turn("echo changed > dos")
    assert b"-$Id: x $\r\n" in await turns.patch()
    await turns.rewind(1)
    assert contents(root, with_git=True) == before
    assert {path: path.stat().st_mtime_ns for path in (root / ".git").rglob("*")} == times
    assert not (root.parent / "ran").exists()


async def test_only_the_paths_of_that_turn_and_later_ones_go_back(root):
    turns = Turns(root)
    await turns.turn("echo 1 > a.txt")
    turns.sh("echo mine > b.txt; echo mine > notes")
    await turns.turn("echo 2 > a.txt; echo 2 >> b.txt")
    assert (await turns.turn("echo 3 > dir/c.txt")).files == ("dir/c.txt",)
    assert (await turns.rewind(2)).files == ("a.txt", "b.txt", "dir/c.txt")
    texts = [(root / name).read_text() for name in ("a.txt", "b.txt", "dir/c.txt", "notes")]
    assert texts == ["1\n", "mine\n", "three\n", "mine\n"]


async def test_another_hands_edit_needs_force_and_even_then_is_not_lost(root):
    turns = Turns(root)
    await turns.turn("echo agent > a.txt; echo agent > b.txt")
    turns.sh("echo human > a.txt")
    edited = contents(root)
    with pytest.raises(Failure, match=r"^a\.txt changed outside a turn; --force"):
        await turns.rewind(1)
    assert contents(root) == edited
    await turns.rewind(1, force=True)
    assert (root / "a.txt").read_text() == "one\n"
    await turns.rewind(undo=True)
    assert contents(root) == edited


@pytest.mark.parametrize(
    ("script", "kept"),
    [
        ("echo new > x.log; echo new > out/bin", {"x.log": "new\n", "out/bin": "new\n"}),
        ("rm .gitignore", {"x.log": "old\n", "out/bin": "old\n", "logs/y.log": "old\n"}),
        ("git add -f x.log", {"x.log": "old\n"}),
        ("echo draft >> .gitignore; echo new > draft", {"draft": "new\n"}),
        ("rm a.txt; mkdir a.txt; echo new > a.txt/z.log", {"a.txt/z.log": "new\n"}),
    ],
)
async def test_ignored_files_are_never_touched(root, script, kept):
    write(root, dict.fromkeys(("x.log", "out/bin", "logs/y.log", "draft"), "old\n"))
    turns = Turns(root)
    files = (await turns.turn(f"{script}; echo new > logs/readme")).files
    assert "logs/readme" in files
    await turns.rewind(1, force=True)
    assert {name: (root / name).read_text() for name in kept} == kept
    assert not (root / "logs/readme").exists()


async def test_huge_files_are_said_to_be_skipped_and_never_deleted(root):
    turns = Turns(root)
    await turns.turn("echo small > grows")
    ended = await turns.turn(f"{HUGE % 'new.bin'}; {HUGE % 'grows'}; echo x > a.txt")
    assert ended.files == ("a.txt", "grows", "new.bin")
    assert ended.notice == "not in checkpoints, being over 16 MiB or unreadable: grows, new.bin"
    assert (await turns.turn("true")).notice == turns.began.notice == ""
    assert (await turns.rewind(1, force=True)).untouched == ("grows", "new.bin")
    assert [(root / name).stat().st_size for name in ("grows", "new.bin")] == [FILE_BYTES + 1] * 2


async def test_changes_that_leave_the_list_of_names_as_it_was_are_seen(root):
    write(repository(root / "nested"), {"y": "y\n"})
    git(root, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    turns, states = Turns(root), []
    for script, files in [
        ("true", ()),
        ("echo x > a.txt; rm b.txt", ("a.txt", "b.txt")),
        ("echo back > b.txt; echo z > nested/y", ("b.txt", "nested/y")),
        ("rm nested/y; echo z > nested/z", ("nested/y", "nested/z")),
        ("git init -q module; echo m > module/m", ("module/m",)),
        ("rm -r module/m nested/z", ("module/m", "nested/z")),
    ]:
        states.append(contents(root))
        assert (await turns.turn(script)).files == files
    await turns.rewind(4)
    assert contents(root) == states[3]


async def test_a_file_that_the_index_missed_is_not_taken_for_a_turns(root):
    turns = Turns(root)
    await turns.turn("true")
    update_index(turns, "--force-remove a.txt")
    assert (await turns.turn("echo x > new")).files == ("new",)


async def test_a_turn_rewrites_little_of_the_index_and_no_part_outlives_the_session(root):
    turns, folder = Turns(root), session_dir("session-1")
    many = {f"many/{number}": "x" for number in range(300)}
    await turns.turn("true")
    write(root, many)
    for name in many:  # git sets apart the entry of a file written in the index's own second.
        os.utime(root / name, (1, 1))
    await turns.turn("true")
    [base] = checkpoints_dir().rglob("sharedindex.*")
    assert (await turns.turn("echo x > a.txt")).files == ("a.txt",)
    assert [*checkpoints_dir().rglob("sharedindex.*")] == [base]
    assert (folder / "index").stat().st_size < base.stat().st_size / 10
    await remove_checkpoints("session-1")
    assert not base.exists()


@pytest.mark.parametrize("state", ["of the first release", "without its base"])
async def test_a_session_goes_on_from_an_index(root, state):
    turns, folder = Turns(root), session_dir("session-1")
    await turns.turn("echo 1 > a.txt")
    if state == "of the first release":
        update_index(turns, "--no-split-index")
        (folder / "HEAD").unlink()
    [base] = folder.glob("sharedindex.*")
    base.unlink()
    loaded = Turns(root)
    assert (await loaded.preview(1)).files == ("a.txt",)
    assert (await loaded.turn("echo 2 > b.txt")).files == ("b.txt",)


async def test_edits_of_one_size_within_one_second_are_each_seen(root):
    turns = Turns(root)
    for number in range(6):
        assert (await turns.turn(f"echo {number} > a.txt")).files == ("a.txt",)


@pytest.mark.parametrize("stump", ["mkdir module/.git", "echo gitdir: /gone > module/.git"])
async def test_a_broken_submodule_costs_no_checkpoint(root, stump):
    git(root, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    turns = Turns(root)
    turns.sh(f"mkdir module; echo mine > module/m; {stump}")
    assert (await turns.turn("echo x > a.txt")).files == ("a.txt",)
    assert (await turns.turn("rm -r module/.git; git init -q module")).files == ()


async def test_a_rewind_never_writes_through_a_link(root):
    turns, elsewhere = Turns(root), root.parent / "elsewhere"
    write(elsewhere, {"c.txt": "only_copies\n"})
    await turns.turn("echo x > dir/c.txt")
    turns.sh("rm -r dir; ln -s ../elsewhere dir")
    assert (await turns.rewind(1, force=True)).untouched == ("dir/c.txt",)
    assert (elsewhere / "c.txt").read_text() == "only_copies\n"


async def test_a_private_file_stays_private_and_comes_back_so(root):
    modes = {root / "a.txt": 0o600, root / ".gitignore": 0o600, root / "dir/c.txt": 0o700}
    for file, mode in modes.items():
        file.chmod(mode)
    usual = (root / "b.txt").stat().st_mode
    await Turns(root).turn("echo x > a.txt; rm -r dir b.txt .gitignore")
    await Turns(root).rewind(1)
    assert {file: file.stat().st_mode & 0o777 for file in modes} == modes
    assert (root / "b.txt").stat().st_mode == usual


async def test_a_patch_applies_and_covers_a_running_turn(root, tmp_path):
    copy = Path(shutil.copytree(root, tmp_path / "copy"))
    turns = Turns(root)
    await turns.turn("echo more >> a.txt; printf '\\0\\1' > binary; mv b.txt moved")
    await turns.begin()
    turns.sh("rm dir/c.txt")
    assert b"dir/c.txt | 1 -" in await turns.patch(2, stat=True)
    patch = await turns.patch(binary=True)
    subprocess.run(["git", "apply"], input=patch, cwd=copy, check=True)  # noqa: ASYNC221
    assert contents(copy) == contents(root)
    with pytest.raises(Failure, match="turn 7 has no checkpoint; the latest is turn 2"):
        await turns.patch(7)


async def test_turns_count_on_across_loads_and_the_agent_hears_of_a_rewind_once(root):
    await Turns(root).turn("echo 1 > a.txt")
    await Turns(root).rewind(1)
    loaded = Turns(root)
    assert (await loaded.turn("echo 2 > b.txt")).turn == 2
    assert "rewound these files, or reverted changes in them: a.txt." in loaded.began.note
    assert (await loaded.begin()).note == ""


async def test_a_killed_hosts_turn_is_rewound_only_by_force(root):
    killed = Turns(root)
    await killed.begin()
    killed.sh("echo whose > a.txt")
    with checkpoint_log_path("session-1").open("ab") as log:
        log.write(b'{"type":"ended","snap')
    checkpoint_log_path("session-1").with_name("index").write_text("torn too")
    with pytest.raises(Failure, match="may have changed since a turn was cut off"):
        await Turns(root).rewind(1)
    assert (await Turns(root).rewind(1, force=True)).files == ("a.txt",)


async def test_a_session_in_a_subfolder_keeps_it_and_names_files_from_there(root):
    (root / "empty").mkdir()
    turns = Turns(root / "empty")
    assert (await turns.turn("echo x > x; echo x > ../a.txt")).files == ("../a.txt", "x")
    await turns.rewind(1)
    assert os.listdir(root / "empty") == []  # noqa: PTH208


async def test_an_ignored_workspace_has_no_checkpoints(root):
    (root / "out").mkdir()
    with pytest.raises(Failure, match="ignores this directory"):
        await Turns(root / "out").begin()


async def test_a_craze_directory_in_the_checkout_is_left_out(root, monkeypatch):
    monkeypatch.setenv("CRAZE_HOME", str(root / "state"))
    assert (await Turns(root).turn("echo key > state/keys; echo x > a.txt")).files == ("a.txt",)


async def test_removal_takes_only_what_no_other_session_needs(root):
    first, second = Turns(root), Turns(root, "session-2")
    await first.turn("echo secret > secret")
    secret = git(root, "hash-object", "secret")
    first.sh("rm secret")
    await second.turn("echo x > a.txt")
    await remove_checkpoints("session-1")
    await prune_checkpoints()
    [store] = (checkpoints_dir() / "stores").glob("*/HEAD")
    assert secret not in git(store.parent, "cat-file", "--batch-all-objects", "--batch-check")
    assert (await second.rewind(1)).files == ("a.txt",)
    await remove_checkpoints("session-2")
    await prune_checkpoints()
    assert not store.parent.exists()


def test_a_ledger_of_the_first_release_opens_and_a_newer_one_is_refused():
    sample = (Path(__file__).parent / "ledger-1.jsonl").read_text()
    write(checkpoint_log_path("old").parent, {"ledger.jsonl": sample})
    log = read_checkpoint_log("old")
    assert [(step.turn, step.is_rewind) for step in log.steps] == [(1, False), (1, True)]
    assert (log.unreported_rewinds, log.open.turn) == (log.steps[1:], 2)
    checkpoint_log_path("old").write_text(sample.replace('"version":1', '"version":2'))
    with pytest.raises(Failure, match="written by a newer craze"):
        read_checkpoint_log("old")


async def test_a_ledger_of_the_first_release_is_rewound_and_spares_an_only_copy(root):
    write(root, {"x.log": "the only copy\n"})
    await Turns(root).turn("echo x > a.txt")
    await Turns(root).turn("mv x.log kept")
    lines = [json.loads(line) for line in checkpoint_log_path("session-1").read_text().splitlines()]
    sample = (Path(__file__).parent / "ledger-1.jsonl").read_text().splitlines()
    released = {key for line in sample for key in json.loads(line)}
    old = [{key: line[key] for key in line if key in released} for line in lines]
    checkpoint_log_path("session-1").write_text("".join(f"{json.dumps(line)}\n" for line in old))
    rewound = await Turns(root).rewind(1, force=True)
    assert (rewound.files, rewound.untouched) == (("a.txt",), ("kept", "x.log"))
