"""Routines: their calendar, the claim of an occurrence, and the whole path through the hub."""

import json
import os
import signal
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest
import trio

from craze.errors import Failure, UsageError
from craze.store.deferred import DeferredStore
from craze.store.hub_record import live_hub_record
from craze.store.private_records import write_private
from craze.store.routines import Routine, read_routine, routine_path, save_routine
from craze.system.ids import uuid7
from craze.tasks.routines import changes
from craze.tasks.routines.occurrence import run_if_due, run_now
from craze.tasks.routines.schedule import next_time, time_zone
from craze.workspace.worktrees.record import worktree_of
from protocol.control.launch import LaunchSpec
from protocol.times import format_time, parse_time
from tests.support.repository import git, repository
from tests.support.waiting import wait_until
from tests.tasks.landing_shop import Shop
from tests.tasks.night_shop import NightShop

DAY = 86400


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        # New York's clocks skip 02:00 to 03:00 on 8 March, and repeat 01:00 to 02:00 on 1 November.
        ("30 2 * * *", "03-07T12:00-05", ["03-08 03:00 EDT", "03-09 02:30 EDT"]),
        ("0,30 2 * * *", "03-07T12:00-05", ["03-08 03:00 EDT", "03-09 02:00 EDT"]),
        ("30 1 * * *", "10-31T12:00-04", ["11-01 01:30 EDT", "11-02 01:30 EST"]),
        ("30 1 * * *", "11-01T01:10-05", ["11-02 01:30 EST"]),
        ("@hourly", "11-01T00:30-04", ["11-01 01:00 EDT", "11-01 01:00 EST", "11-01 02:00 EST"]),
        ("0 9 * * mon-fri", "03-06T09:00-05", ["03-09 09:00 EDT"]),
    ],
)
def test_times_across_daylight_saving(cron, start, expected):
    zone, found = time_zone("America/New_York"), []
    at = datetime.fromisoformat(f"2026-{start}").timestamp()
    for _ in expected:
        at = next_time(cron, zone, at)
        found.append(f"{datetime.fromtimestamp(at, zone):%m-%d %H:%M %Z}")
    assert found == expected


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "nightly"}, "wrong number of fields"),
        ({"cron": "0 0 31 2 *"}, "bad day-of-month"),
        ({"zone": "../Mars"}, "no time zone"),
        ({"name": "../up"}, "a routine's name"),
    ],
)
async def test_a_bad_routine_is_a_usage_error(tmp_path, changed, said):
    with pytest.raises(UsageError, match=said):
        await changes.add_routine(routine(tmp_path, **changed))


def routine(folder, **changed):
    """A routine that has missed ten days, and whose precheck counts its runs and skips them."""
    usual = Routine(
        name="night",
        cron="@daily",
        directory=str(folder),
        spec=LaunchSpec(provider="demo"),
        prompt="Tidy up",
        precheck="echo >> ran; false",
        settled_until=format_time(time.time() - 10 * DAY),
    )
    return replace(usual, **changed)


async def test_missed_times_make_one_run_however_many_schedulers_take_it(tmp_path):
    save_routine(routine(tmp_path))
    async with trio.open_nursery() as schedulers:
        for _ in range(2):
            schedulers.start_soon(run_if_due, "night", {})
    record = await run_if_due("night", {})
    [run] = read_routine("night").runs
    assert (run.status, (tmp_path / "ran").read_text()) == ("skipped", "\n")
    assert parse_time(record.when.not_before) > parse_time(run.at)


async def test_a_broken_precheck_fails_only_its_run_and_stores_no_key(tmp_path):
    key = "sk-ant-" + "k3y" * 12
    save_routine(routine(tmp_path, precheck="$ANTHROPIC_API_KEY"))
    assert await run_if_due("night", {"ANTHROPIC_API_KEY": key, "PATH": str(tmp_path)})
    [run] = read_routine("night").runs
    assert (run.status, "exited 127" in run.note, key in run.note) == ("failed", True, False)


async def test_an_agent_can_only_propose(tmp_path, monkeypatch):
    save_routine(routine(tmp_path, name="yours"))
    monkeypatch.setenv("CRAZE_SESSION_ID", uuid7())
    added = await changes.add_routine(routine(repository(tmp_path / "shop", {"a": ""})))
    assert (added.state, added.spec.base) == ("proposed", "main")
    assert (DeferredStore().listing().records, await run_if_due("night", {})) == ((), None)
    for refused, name in (
        (changes.resume_routine, "night"),
        (run_now, "night"),
        (changes.pause_routine, "yours"),
        (changes.remove_routine, "yours"),
    ):
        with pytest.raises(Failure, match="only a person"):
            await refused(name)
    await changes.remove_routine("night")
    assert not routine_path("night").exists()


def test_a_routine_of_the_first_version_opens_whole():
    sample = json.loads(Path(__file__).with_name("routine-1.json").read_text())
    write_private(routine_path("deps"), sample)
    save_routine(found := read_routine("deps"))
    assert (found.opens_pull, found.unknown) == (True, {})
    assert json.loads(routine_path("deps").read_text()) == sample


@pytest.mark.long
def test_the_hub_runs_a_routine_skips_an_overlap_and_goes_on_after_a_kill(world):
    shop, fifo = Shop(world.workspace, world.home), world.fifo()
    world.config('provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent"]\n')

    def craze(*words):
        done = world.run("craze", *words)
        assert done.returncode == 0, done
        return done.stdout

    def statuses():
        return [run.status for run in read_routine("night").runs]

    prompt = f"sh cat {fifo} > done"
    craze(
        "routine",
        "add",
        "night",
        "--cron",
        "* * * * * *",
        "--check",
        "test -e done",
        "--pr",
        prompt,
    )
    shop.git("switch", "-qc", "other")
    # The hub has stored the task, and the routine has most likely not heard of it yet.
    wait_until(lambda: DeferredStore().tasks() or "started" in statuses(), "the first run")
    os.kill(hub := live_hub_record().pid, signal.SIGKILL)
    wait_until(lambda: all(each.pid != hub for each in world.processes()), "the hub's end")
    craze("service", "start")
    wait_until(lambda: "skipped" in statuses(), "an overlap")
    craze("routine", "pause", "night")
    world.release(fifo)
    result = json.loads(craze("wait", "--label", "routine-night", "--json"))
    assert result["check"]["passed"]
    assert result["branch"].startswith("craze/night-")
    assert statuses().count("started") == 1

    wait_until(lambda: read_routine("night").runs[0].note, "the try at a pull request")
    assert "no pull request" in craze("routine", "status", "night")
    craze("routine", "rm", "night")
    assert DeferredStore().listing().records == ()


@pytest.mark.long
def test_a_run_removes_the_earlier_worktrees_that_hold_no_work(world):
    shop, flag = NightShop(world), world.root / "has work"
    shop.craze("routine", "add", "night", "--cron=@yearly", f"sh test -e '{flag}' && touch made")

    def run():
        second = int(time.time())  # A run is named after its second.
        wait_until(lambda: int(time.time()) > second, "the next second")
        shop.craze("routine", "run", "night")
        shop.craze("wait", session := read_routine("night").runs[-1].session_id)
        return session

    flag.touch()
    with_work = run()
    flag.unlink()
    empty = run()
    for each in (with_work, empty):
        shop.craze("stop", each)
    world.wait_for_no_processes("craze serve")
    latest = run()
    assert [bool(worktree_of(each)) for each in (with_work, empty, latest)] == [True, False, True]
    assert len(git(shop.root, "branch", "--list", "craze/*").splitlines()) == 2
    assert "exit 1" in shop.craze("result", empty)
    assert "is gone" not in world.run("craze", "doctor").stdout
