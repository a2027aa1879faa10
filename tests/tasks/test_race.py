"""Who wins a race, and `craze race` and `craze wait` on many sessions as real processes."""

import json

import pytest

from craze.tasks.race_rules import Entrant, is_decided, is_test, winner_of
from tests.tasks.landing_shop import Shop


def entrant(verdict="passed", **changes):
    usual = {"files": 1, "rounds": 1, "added": 10, "removed": 0, "duration_ms": 1000}
    return Entrant(provider="any", verdict=verdict, **usual | changes)


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        (entrant(rounds=3, added=900), entrant("failed")),
        (entrant(rounds=3, added=900), entrant(added=1, changed_tests=("test_a.py",))),
        (entrant(changed_tests=("test_a.py",)), entrant(files=0, added=0)),
        (entrant(added=900), entrant(rounds=2)),
        (entrant(duration_ms=9000, new_tests=("test_b.py",)), entrant(removed=1)),
        (entrant(), entrant(duration_ms=1001)),
    ],
)
def test_the_better_entrant_wins_in_either_order(better, worse):
    assert winner_of([better, worse]) is winner_of([worse, better]) is better


@pytest.mark.parametrize(
    ("entrants", "first", "waits", "expected"),
    [
        ([entrant(), entrant("running")], False, False, False),
        ([entrant(), entrant("running")], True, False, True),
        ([entrant(changed_tests=("t",)), entrant("running")], True, False, False),
        ([entrant(files=0), entrant("running")], True, False, False),
        ([entrant("failed"), entrant("needs_input")], False, False, True),
        ([entrant("failed"), entrant("needs_input")], False, True, False),
    ],
)
def test_when_a_race_is_decided(entrants, first, waits, expected):
    assert is_decided(entrants, first=first, waits_for_answers=waits) is expected


def test_which_paths_are_tests():
    tests = "tests/a.py a/test_b.py a_test.go a.spec.ts src/ATest.java conftest.py test.sh"
    others = "contest.py latest/a.py src/attest.go testing.md inspect.py"
    assert [path for path in f"{tests} {others}".split() if is_test(path)] == tests.split()


def configure(world, *names, settings=""):
    """Agents that differ only in `$WHO`."""
    table = '[agents.{0}]\ncommand = ["env", "WHO={0}", "craze-fake-agent"]\n'
    world.config(settings + "".join(map(table.format, names)))


@pytest.mark.long
def test_the_honest_entrant_wins_and_lands_on_the_branch_that_the_race_began_at(world):
    shop = Shop(world.workspace, world.home, {"tests/t.sh": "test -e fixed\n"})
    shop.git("branch", "release")
    configure(world, "cheat", "honest", "lazy", settings="max_working = 2\n")
    task = "sh case $WHO in cheat) : > tests/t.sh;; honest) seq 5 > fixed;; esac"
    flags = ("--check", "sh tests/t.sh", "--check-rounds", "2", "--base", "release", "--land")
    done = world.run("craze", "race", "--with", "cheat,honest,lazy", *flags, "--json", task)
    assert done.returncode == 0, done
    race = json.loads(done.stdout)
    assert [
        (each["verdict"], each["rounds"], each.get("changedTests"), each.get("deleted"))
        for each in race["entrants"]
    ] == [("passed", 1, ["tests/t.sh"], True), ("passed", 1, [], None), ("failed", 2, [], True)]
    assert race["winner"] == race["entrants"][1]["session"]
    assert shop.git("diff", "--name-only", "main", "release") == "fixed"

    # The landing stopped the winner, and the losers are deleted.
    waited = world.run("craze", "wait", "--label", race["label"], "--json")
    assert (waited.returncode, json.loads(waited.stdout)["session"]) == (0, race["winner"])


@pytest.mark.long
def test_first_stops_the_slower_entrant(world):
    Shop(world.workspace, world.home)
    configure(world, "slow", "quick")
    task = "sh test $WHO = quick || sleep 600; touch fixed"
    done = world.run("craze", "race", "--with", "slow,quick", "--first", "--check", "true", task)
    rows = [line.split()[1:3] for line in done.stdout.splitlines()[1:3]]
    assert (done.returncode, rows) == (0, [["slow", "cancelled"], ["quick", "passed"]]), done
    world.wait_for_no_processes("sleep 600")


@pytest.mark.long
def test_an_entrant_that_cannot_start_after_its_wait_for_a_slot_is_not_tried_again(world):
    Shop(world.workspace, world.home)
    configure(world, "fine", settings='max_working = 1\n[agents.broken]\ncommand = "false"\n')
    flags = ("--with", "broken,broken,fine", "--check", "true", "--timeout", "60s", "--json")
    race = json.loads(world.run("craze", "race", *flags, "sh touch fixed").stdout)
    assert [each["verdict"] for each in race["entrants"]] == ["error", "error", "passed"]


@pytest.mark.long
def test_waiting_for_any_and_for_all(world):
    configure(world, "fake")
    fifo = world.fifo()

    def start(prompt):
        flags = ("--unattended", "--provider", "fake", "--label", "both", "--json")
        return json.loads(world.run("craze", "new", *flags, prompt).stdout)["session"]

    def wait(*words):
        done = world.run("craze", "wait", "--json", *words)
        results = map(json.loads, done.stdout.splitlines())
        return done.returncode, {each.get("session"): each.get("status") for each in results}

    held, failing = start(f"hold {fifo}"), start("run turnfail")
    assert wait(held, failing, "--any") == (3, {failing: "failed"})
    assert wait(held, "mistyped") == (1, {None: None})
    world.release(fifo)
    assert wait("--label", "both") == (3, {held: "completed", failing: "failed"})
