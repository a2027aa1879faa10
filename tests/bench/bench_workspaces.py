"""Collisions, purges, diffs and changed files, at a usual size and ten times that."""

import json
import os
from contextlib import contextmanager
from functools import partial

import psutil
import trio

from protocol.control.workspace import ShowDiff
from protocol.text import MIB
from tests.bench.figures import Figure
from tests.bench.measuring import seconds, timing, watching_pss
from tests.bench.worlds import temporary_world
from tests.delegation.delegator import Delegator
from tests.fleet.journals import WrittenRun
from tests.support.repository import repository, write
from tests.workspace.checkpoints.turns import Turns
from tests.workspace.git_runs import GitRuns

LINEAR, FLAT = 12, 1.5
LEAST_MIB = 5  # Less growth than this is noise.


def measure(_world):
    """Each size gets a world of its own."""
    for what, usual, costs in (
        ("info, {:,} sessions that changed 3 files", 4, collisions),
        ("purge of {:,} sessions", 20, purge),
        ("/diff of a patch of {:,} MB", 37, diff),
        ("a turn that changes {:,} files", 3000, changed_files),
    ):
        small, large = (_in_a_new_world(costs, size) for size in (usual, 10 * usual))
        for (name, unit, aim), value in large.items():
            yield Figure(
                f"{what.format(10 * usual)}: {name}",
                value,
                unit,
                baseline=small[name, unit, aim],
                against=f"{usual:,}",
                ratio_under=aim,
            )


def collisions(world, count):
    """The first `info` merges its session with each other one, and the next with none."""
    repository(world.workspace, dict.fromkeys("abc", "one\n"))
    user = Delegator(world)
    for number in range(count):
        user.new("--worktree", f"w{number}", f"sh echo {number} | tee a b c")
    runs, info = GitRuns(world), timing(world, "craze", "info", user.short, expect="would conflict")
    return {
        ("the first, per other session", "gits", FLAT): runs.during(info) / (count - 1),
        ("the next", "gits", FLAT): runs.during(info),
    }


def purge(world, count):
    """The store has 57 MiB that one more session goes on needing."""
    root = repository(world.workspace, {"a": "one\n"})
    sessions = [WrittenRun(cwd=root).saved().session_id for _ in range(count + 1)]
    for session_id in sessions[1:]:
        trio.run(Turns(root, session_id).turn, f"echo {session_id} > a")
    write(root, {f"data/{number}": os.urandom(MIB) for number in range(57)})
    trio.run(Turns(root, sessions[0]).turn, "true")
    took, command = [], timing(world, "craze", "purge", *sessions[1:])
    repacks = GitRuns(world).during(lambda: took.append(command()), "repack")
    return {("repacks", "gits", FLAT): repacks, ("time", "s", LINEAR): took[0]}


def diff(world, megabytes):
    repository(world.workspace, {"a": "one\n"})
    user = Delegator(world)
    user.new(f'sh for n in $(seq {megabytes}); do yes "line $n {"x" * 90}" | head -10000 >$n; done')
    with _growth_of(user.host) as grown:
        took = seconds(lambda: _require(user.call(ShowDiff()).truncated))
    return {("time", "s", LINEAR): took, ("host's peak growth", "MiB", FLAT): grown[0]}


def changed_files(world, count):
    repository(world.workspace, {"a": "one\n"})
    user, results = Delegator(world), []
    user.new("hi")
    send = partial(world.run, "craze", "send", user.short, "--wait", "--json")
    took = seconds(lambda: results.append(send(f"sh seq {count} | xargs touch")))
    result = json.loads(results[0].stdout)
    _require(len(result["files"]) + result["moreFiles"] == count)
    return {("time, with the true count", "s", LINEAR): took}


def _in_a_new_world(costs, size):
    with temporary_world() as world:
        return costs(world, size)


def _require(condition):
    assert condition


@contextmanager
def _growth_of(host: psutil.Process):
    grown = []
    with watching_pss([host], every=0.01) as samples:
        yield grown
    grown.append(max(max(samples) - samples[0], LEAST_MIB))
