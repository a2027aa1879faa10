"""Three agents at once in worktrees of one repository: the same story for fake and real ones."""

import json
from pathlib import Path

import trio

from craze.store.registry import live_hosts
from craze.workspace.collisions import CollisionFinder
from craze.workspace.worktrees.record import worktree_of
from tests.delegation.delegator import read
from tests.support.repository import contents, git, repository
from tests.support.waiting import wait_until

FILES = {
    "shared.txt": "one\n",
    "dos.txt": b"a\r\nb\r\n",
    "data.bin": bytes(range(256)),
    ".gitattributes": "*.bin -text\n",
    ".gitignore": "*.log\n",
}
# No turn ends until all three agents are in theirs.
MEET = "touch here.log; until [ -e go.log ]; do sleep 0.1; done"


def work_in_parallel(world, providers, verb):
    """`verb` starts the line that makes these providers run a shell command."""
    repository(world.workspace, FILES)
    original = contents(world.workspace)
    outside = [
        world.home / "outside",
        world.workspace / "outside",
        world.workspace / ".git/outside",
    ]
    edits = "rm data.bin; echo c >> dos.txt; chmod +x dos.txt; ln -s dos.txt link"
    check = f"grep -q fixed shared.txt || {{ echo '{verb} echo fixed > shared.txt'; exit 1; }}"
    tasks = {
        "rewound": (f"{edits}; echo two > shared.txt",),
        "checked": ("echo broken > shared.txt", "--check", check),
        "confined": (f"touch inside {' '.join(map(str, outside))}; echo tried", "--sandbox"),
    }
    commands = [
        world.start(
            *("craze", "new", "--wait", "--json", "--provider", provider, "--worktree", name),
            *(*flags, f"{verb} {MEET}; {script}"),
        )
        for provider, (name, (script, *flags)) in zip(providers, tasks.items(), strict=True)
    ]
    _let_them_meet(world, commands)
    rewound, checked, confined = results = [read(each.finish(), 0) for each in commands]
    first, second, third = (Path(worktree_of(each["session"]).path) for each in results)

    assert checked["check"] == {"command": check, "passed": True, "rounds": 2, "exitCode": 0}
    assert ((second / "shared.txt").read_text(), checked["files"]) == ("fixed\n", ["shared.txt"])

    assert "Read-only file system" in confined["message"]
    assert ((third / "inside").exists(), confined["files"]) == (True, ["inside"])
    assert [path for path in outside if path.exists()] == []

    sessions = [host.craze_session_id for host in live_hosts()]
    [collision] = trio.run(CollisionFinder().find, sessions)
    assert (collision.files, collision.merge) == (("shared.txt",), "conflict")

    assert rewound["files"] == ["data.bin", "dos.txt", "link", "shared.txt"]
    assert "-one\n+two\n" in world.run("craze", "diff", rewound["short"]).stdout
    done = world.run("craze", "rewind", rewound["short"], "--turn", rewound["checkpoint"])
    assert done.stdout.startswith("put 4 files back"), done.stderr
    assert contents(first) == original | dict.fromkeys(("here.log", "go.log"), (b"", 0))

    assert (contents(world.workspace), git(world.workspace, "status", "-s")) == (original, "")
    return rewound


def _let_them_meet(world, commands):
    def arrivals():
        for ended in (each for each in commands if each.process.poll() is not None):
            raise AssertionError(json.dumps(vars(ended.finish()), default=str))
        return [*world.craze_home.glob("worktrees/*/*/here.log")]

    for count in range(len(commands)):
        wait_until(lambda count=count: arrivals()[count:], "another agent to be in its turn")
    for path in arrivals():
        path.with_name("go.log").touch()
