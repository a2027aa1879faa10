"""`craze land` and `craze sync` as real processes, with the fake agent.

That agent runs a prompt's last line if it starts with `sh`. A conflict's prompt ends with the
subject of the target's commit, and a check's with its output.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

from craze.fleet.sessions import read_fleet
from craze.store.fleet_events import fleet_events_after
from craze.store.registry import live_hosts
from craze.tasks.land import LandOptions, land
from protocol.control.commands import Prompt
from tests.delegation.delegator import Delegator
from tests.support.repository import git, write
from tests.tasks.killed_landing import kill_and_land_again
from tests.tasks.landing_shop import Shop


def test_conflicts_and_failed_checks_go_back_until_it_lands(world):
    shop, user = Shop(world.workspace, world.home), Delegator(world)
    user.configure(settings='[land]\ncheck = "false"')
    check = "test -e fixed || ! test -e c || { echo sh touch fixed; exit 1; }"
    started = user.new("--worktree", "w", "--title", "Mend", "--check", check, "sh echo uno > a")
    path = started["directory"]

    write(shop.root, {"a": "eins\n", "c": ""})
    shop.git("add", "-A")
    shop.git("commit", "-m", "sh git commit -qam 'With its markers'")
    unresolved = user.json("sync", "w", exits=3)
    assert [unresolved[key] for key in ("reason", "rounds", "files")] == ["conflict", 3, ["a"]]
    assert (git(path, "status", "-s"), git(path, "show", "HEAD:a")) == ("", "uno")

    user.call(Prompt("queue", "sleep 600"))
    assert trio.run(shop.land, read_fleet().find("w")).reason == "busy"

    user.stop()
    shop.git("commit", "--amend", "-m", "sh echo both > a")
    done = world.run("craze", "land", "w", "--json")
    assert (done.returncode, json.loads(done.stdout)["rounds"]) == (0, 2), done.stderr
    assert shop.git("show", "--format=%s", "--name-only", "main") == "Mend\n\na\nfixed"
    assert ((shop.root / "a").read_text(), live_hosts()) == ("both\n", [])
    assert [line for _, line in fleet_events_after(0)[1]] == [f"{user.short} landed on main  Mend"]

    assert world.run("craze", "purge", "w").returncode == 0
    assert shop.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert [*world.craze_home.glob("landings/*")] == []


def test_half_of_a_turn_that_began_meanwhile_does_not_land(world):
    shop, user = Shop(world.workspace, world.home), Delegator(world)
    user.configure()
    path = user.new("--worktree", "w", "sh echo uno > a")["directory"]
    shop.hook("post-commit", "until grep -q half b; do sleep .02; done")

    def begin_a_turn(step):
        if step == "committing":
            with ThreadPoolExecutor() as thread:  # The call has its own event loop.
                thread.submit(user.call, Prompt("queue", "sh echo half > b; sleep 600")).result()

    assert trio.run(land, read_fleet().find("w"), LandOptions(), begin_a_turn).reason == "busy"
    assert (len(shop.subjects()), git(path, "diff", "main", "--name-only")) == (1, "a\nb")
    user.stop()


@pytest.mark.parametrize(
    ("call", "when"), [("*craze: squash *", "after"), ("*--ff-only*", "after")]
)
def test_a_rerun_finishes_after_a_kill(world, call, when):
    """`make soak` kills it at every call."""
    assert kill_and_land_again(world, call, 1, when)
