"""What a rewind must not harm, and what it says about what it cannot do."""

import errno
import os

import pytest

from craze.errors import Failure
from craze.workspace.checkpoints.review import SHOWN_BYTES
from protocol.control.workspace import ShowDiff
from tests.support.model_server import Call, ModelServer, Reply
from tests.support.repository import commit, contents, git, repository, write
from tests.workspace.checkpoints.turns import Turns

SECRET = "API_HOST=example.invalid\nAPI_USER=somebody\n"
GIT = "git -c user.name=a -c user.email=a@b"


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "project", {"a": "one\n", ".gitignore": ".env\nout/\n"})


def left(rewound):
    return {each.why: each.paths for each in rewound.left}


@pytest.mark.parametrize(
    ("scripts", "lost"),
    [
        (["mv .env settings.ini"], ".env"),
        (["sed s/somebody/me/ .env > settings.ini; echo changed > .env"], ".env"),
        (["cp .env settings.ini", "rm .env"], ".env"),
        (["mv .env first", "mv first settings.ini"], ".env"),
        (["mv out/deep/data settings.ini"], "out/deep/data"),
    ],
)
async def test_the_only_copy_is_never_deleted(root, scripts, lost):
    write(root, {".env": SECRET, "out/deep/data": b"\0\1"})
    turns = Turns(root)
    files = [path for each in scripts for path in (await turns.turn(f"{each}; date > new")).files]
    assert lost in files
    rewound = await turns.rewind(1, force=True)
    assert left(rewound) == {"only_copy": ("settings.ini",), "unrecorded": (lost,)}
    assert ((root / "settings.ini").exists(), rewound.removed) == (True, ("new",))


async def test_a_copy_whose_source_is_there_goes_and_one_from_elsewhere_needs_force(root):
    write(root, {".env": SECRET, "../photo": "only_copies"})
    os.utime(root.parent / "photo", (1, 1))
    os.utime(root / "a", (1, 1))
    turns = Turns(root)
    await turns.turn("cp .env copy; mv ../photo .; mv a moved")
    rewound = await turns.rewind(1)
    assert (rewound.files, left(rewound)) == (("a", "copy", "moved"), {"only_copy": ("photo",)})
    assert (await turns.rewind(1, force=True)).files == ("photo",)


async def test_ignored_files_that_a_turn_loses_are_named(root):
    write(root, {".env": SECRET, "draft": "old\n", "same": "old\n", "out/kept": "", "out/x": ""})
    turns = Turns(root)
    ignoring = "echo draft >> .gitignore; echo same >> .gitignore"
    ended = await turns.turn(f"rm .env out/x; echo new > draft; echo x > out/kept; {ignoring}")
    assert ended.files == (".env", ".gitignore", "draft", "out/x")
    assert ended.notice.endswith("ignored or outside the repository: .env, draft, out/x")
    assert (await turns.rewind(1)).untouched == (".env", "draft", "out/x")


async def test_undo_is_a_stack_and_loses_no_edit_when_forced(root):
    turns, file = Turns(root), root / "a"
    for number in (1, 2):
        await turns.turn(f"echo {number} > a")
    assert [(await turns.rewind(number)).undoable for number in (2, 1)] == [1, 2]
    file.write_text("mine\n")
    await turns.rewind(undo=True, force=True)
    seen = [file.read_text()]
    for _ in range(3):
        file.write_text("one\n" if seen[-1] == "mine\n" else seen[-1])
        await Turns(root).rewind(undo=True)
        seen.append(file.read_text())
    assert seen == ["1\n", "mine\n", "1\n", "2\n"]
    with pytest.raises(Failure, match="no rewind to undo"):
        await Turns(root).rewind(undo=True)


@pytest.mark.parametrize("damage", ["rm -rf .git", "echo torn > .git/index"])
async def test_files_come_back_although_the_repository_is_damaged(root, damage):
    repository(root.parent, {".gitignore": "project/\n"})  # This one must not stand in for it.
    write(root, {".env": SECRET})
    turns, before = Turns(root), contents(root)
    assert (await turns.turn(f"rm a; echo x > new; {damage}")).files == ("a", "new")
    rewound = await Turns(root).rewind(1)
    assert (contents(root), rewound.untouched) == (before, ())
    assert (".git is gone" in rewound.notice) == damage.startswith("rm")


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("git switch -q side", "turn 1 switched from main to side, and"),
        ("git merge -q side", "turn 1 merged other commits into main, and"),
        (f"{GIT} merge -q --no-ff --no-commit side", "turn 1 merged"),
        (f"echo x > a; {GIT} commit -qam own; {GIT} commit -q --amend -m again", ""),
    ],
)
async def test_a_rewind_over_a_merge_or_a_switch_needs_force(root, script, why):
    git(root, "switch", "-qc", "side")
    commit(root, {"theirs": "work\n"})
    git(root, "switch", "-q", "main")
    turns, before = Turns(root), contents(root)
    await turns.turn(script)
    if why:
        assert (await turns.preview(1)).refusal.startswith(why)
        with pytest.raises(Failure, match=why):
            await turns.rewind(1)
        assert (root / "theirs").exists()
    await turns.rewind(1, force=bool(why))
    assert contents(root) == before


async def test_only_the_content_changes(root):
    names = ("linked", "owned", "deleted", "relinked")
    write(root, dict.fromkeys(names, "old\n") | {"../only_copies": "only_copies\n"})
    (root.parent / "twin").hardlink_to(root / "linked")
    for name in ("owned", "deleted"):
        (root / name).chmod(0o640)
        if os.geteuid() == 0:
            os.chown(root / name, 1234, 5678)

    def attributes():
        stats = [(root / name).stat() for name in names]
        return [(each.st_mode, each.st_uid, each.st_gid, each.st_nlink) for each in stats]

    turns, before = Turns(root), attributes()
    await turns.turn("echo new | tee linked > owned; rm deleted; ln -f ../only_copies relinked")
    assert (await turns.rewind(1, force=True)).count == 4
    assert attributes() == before
    assert [(root.parent / n).read_text() for n in ("twin", "only_copies")] == [
        "old\n",
        "only_copies\n",
    ]


async def test_a_full_disk_leaves_a_linked_file_whole(root, monkeypatch):
    (root.parent / "twin").hardlink_to(root / "a")
    turns, pwrite = Turns(root), os.pwrite
    await turns.turn("echo 2 > a")

    def without_room(descriptor, data, offset):
        if offset + len(data) > 2:
            pwrite(descriptor, data[:2], offset)
            raise OSError(errno.ENOSPC, "No space left on device")
        return pwrite(descriptor, data, offset)

    monkeypatch.setattr(os, "pwrite", without_room)
    assert left(await turns.rewind(1)) == {"blocked": ("a",)}
    assert (root.parent / "twin").read_text() == "2\n"


async def test_a_preview_says_what_the_rewind_then_does_and_every_path_is_counted(root):
    turns = Turns(root)
    await turns.begin()
    write(root, {f"many/{number}": "x" * 1000 for number in range(1200)})
    turns.sh("rm a; mkdir a; touch a/.env")
    ended = await turns.end()
    assert (len(ended.files), ended.more_files) == (1000, 201)
    shown = await turns.checkpointer.diff(ShowDiff())
    assert (len(shown.text), shown.truncated) == (SHOWN_BYTES, True)
    after, preview = contents(root), await turns.preview(1)
    assert contents(root) == after
    rewound = await turns.rewind(1)
    assert (rewound.files, rewound.left) == (preview.files, preview.left)
    assert (len(rewound.removed), left(rewound)) == (1200, {"blocked": ("a",)})


def test_natives_turn_as_commands(user):
    world, outside = user.world, user.world.home / "outside"
    write(world.workspace, {"env.log": SECRET})
    calls = [
        Call("write", {"filePath": "prod.log", "content": "made"}),
        Call("write", {"filePath": str(outside), "content": "made"}),
        Call("bash", {"command": "mv env.log settings.ini; rm a.txt; touch new"}),
    ]
    with ModelServer() as server:
        world.env |= server.configure(world.craze_home)
        server.script(*(Reply(calls=[call]) for call in calls), Reply("Done."))
        result = user.new("--provider", "native", "Work.")
    assert result["files"] == [str(outside), "a.txt", "env.log", "new", "prod.log", "settings.ini"]
    after = contents(world.workspace)
    preview = world.run("craze", "rewind", user.short, "--turn", "1", "--dry-run")
    assert contents(world.workspace) == after
    done = world.run("craze", "rewind", user.short, "--turn", "1")
    rows = " 2 files back as before turn 1\n  restore a.txt\n  delete  new\n"
    assert (preview.stdout, done.stdout.startswith(f"put{rows}")) == (f"would put{rows}", True)
    assert (preview.returncode, preview.stderr) == (done.returncode, done.stderr)
    assert done.returncode == 1
    assert done.stderr.endswith("prod.log\ncraze rewind: 4 paths cannot be put back\n")
