"""What checkpoints cost as sessions and files grow in number."""

from functools import partial

import trio

from craze.workspace.collisions import CollisionFinder
from craze.workspace.worktrees.creation import create_worktree
from tests.fleet.journals import WrittenRun
from tests.support.repository import repository
from tests.workspace.checkpoints.turns import Turns
from tests.workspace.git_runs import GitRuns


def test_a_sessions_own_pairs_are_merged_and_only_once(world, monkeypatch):
    root, names = repository(world.workspace, {"a": "one\n"}), ["s1", "s2", "s3", "s4"]
    for name in names:
        _, path = trio.run(create_worktree, str(root), name)
        trio.run(Turns(path, name).turn, f"echo {name} > a")
    runs, found = GitRuns(world), []
    monkeypatch.setenv("PATH", world.env["PATH"])

    def look():
        collisions = trio.run(CollisionFinder().find, names, {"s2"})
        found.append([(each.other("s2"), each.merge) for each in collisions])

    assert [runs.during(look, "merge-file"), runs.during(look)] == [3, 0]
    assert found == [[("s1", "conflict"), ("s3", "conflict"), ("s4", "conflict")]] * 2


def test_a_purge_of_many_sessions_repacks_once(world):
    root = repository(world.workspace, {"a": "one\n"})
    sessions = [WrittenRun(cwd=root).saved().session_id for _ in range(4)]
    for session_id in sessions:
        trio.run(Turns(root, session_id).turn, f"echo {session_id} > a")
    purge = partial(world.run, "craze", "purge", *sessions[1:])
    assert GitRuns(world).during(purge, "repack") == 1
    assert [path.name for path in world.craze_home.glob("checkpoints/sessions/*")] == sessions[:1]


def test_a_result_counts_every_changed_file(user):
    done = user.world.run("craze", "new", "--wait", "sh seq 1200 | xargs touch")
    assert " and 1,150 more\n" in done.stdout
