"""`craze new --after`, `--land` and `max_working`, as real processes."""

import json
import os
import re
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from craze.store.deferred import MOST_FAILURES, DeferredStore, StartSession
from craze.store.registry import live_hosts
from craze.tasks.deferred.handoff import combined_files
from craze.tasks.deferred.rules import FinalFailure
from protocol.control.launch import LaunchSpec
from tests.support.repository import commit, git
from tests.support.stored_files import files_with
from tests.support.waiting import DEADLINE, wait_until
from tests.tasks.night_shop import NightShop

pytestmark = pytest.mark.long
KEY = "sk-ant-api03-0123456789abcdefghijklmnop"


def test_a_waiting_session_is_a_session_and_starts_from_the_combined_files(world):
    shop, gate = NightShop(world), world.fifo()
    left = shop.new("--title=left", "--worktree=left", f"sh cat {gate}; echo L > left; echo hello")
    right = shop.new("--title=right", "--worktree=right", "sh echo R > right")
    prompt = f'{KEY}\nsh cat left right > both; test -n "$ANTHROPIC_API_KEY" && touch keyed'
    flags = ("--title=both", "--label=night", "--after=left,right", "--check=test -s both")
    both = shop.new(*flags, prompt, env={"ANTHROPIC_API_KEY": KEY})

    assert f"{both[-8:]}  waiting" in shop.craze("ps")
    info = shop.info("both")
    assert (info["state"], info["after"], info["labels"]) == ("waiting", [left, right], ["night"])
    assert left[-8:] in shop.craze("wait", both, "--timeout=1s", code=5)
    assert "is waiting: after" in shop.craze("send", both, "hurry", code=1)
    assert not files_with(KEY, world.home)

    git(shop.root, "switch", "-qc", "elsewhere")
    world.release(gate)
    result = json.loads(shop.craze("wait", both, "--json"))
    assert (result["check"]["passed"], result["files"]) == (True, ["both", "keyed"])
    assert git(result["directory"], "show", "HEAD:left", "HEAD:right") == "L\nR"
    assert "> xhello" in shop.craze("logs", both)
    assert "on main" in shop.craze("land", both)
    assert not files_with(KEY, world.craze_home)


def test_a_failure_blocks_until_it_is_mended_and_a_stop_can_be_undone(world):
    shop = NightShop(world)
    first = shop.new("--title=first", "--check=test -e ok", "--check-rounds=1", "hello")
    second = shop.new("--title=second", "--after", first, "sh touch second")
    third = shop.new("--title=third", "--after", second, "sh touch third")
    assert f"{second[-8:]} is blocked" in shop.craze("wait", third, code=3)
    assert shop.info(second)["doing"] == f"{first[-8:]} failed its check"

    shop.craze("update", second, "--title=renamed")
    shop.craze("stop", third)
    assert shop.states() == {"first": "failed", "renamed": "blocked", "third": "stopped"}
    shop.craze("send", first, "--check=test -e ok", "sh touch ok")
    shop.craze("wait", second)
    assert not (shop.root / "third").exists()
    shop.craze("new", "--load", third)
    shop.craze("wait", third)
    assert (shop.root / "third").exists()


def test_a_parent_that_waits_for_its_child_lends_it_the_only_slot(world):
    shop, gate = NightShop(world, "max_working = 1"), world.fifo()
    child = f"craze new --wait 'sh echo child >> {shop.runs}'"
    parent = shop.new("--title=parent", f"sh cat {gate}; {child}; echo parent >> {shop.runs}")
    gone = shop.new("--title=gone", f"sh echo gone >> {shop.runs}")
    other = shop.new("--title=other", f"sh echo other >> {shop.runs}")
    assert shop.info(other)["doing"] == "for a free slot"
    shop.craze("delete", gone)
    shop.craze("purge", gone)
    assert not files_with("echo gone", world.home)
    world.release(gate)
    shop.craze("wait", parent, other)
    assert shop.has_run() == ["child", "parent", "other"]


def test_what_can_be_refused_is_refused_at_once(world):
    shop = NightShop(world)
    assert "no session nobody" in shop.craze("new", "--after=nobody", "hello", code=1)
    assert "git repository" in shop.craze("new", "--land", "-C", world.root, "hello", code=1)
    shop.craze("new", "--land", code=2)
    uncounted = ("--land", "--provider=demo", "--max-cost=1", "hello")
    assert "takes no --max-cost" in shop.craze("new", *uncounted, code=2)
    assert shop.states() == {}


@pytest.mark.timeout(600)
def test_twelve_tasks_survive_a_limit_a_failing_check_and_a_kill_of_every_process(world):
    shop, gate = NightShop(world, "max_working = 3"), world.fifo()
    graph = {
        "a": "",
        "b": "",
        "c": "",
        "d": "a",
        "e": "ab",
        "f": "c",
        "g": "de",
        "h": "f",
        "i": "e",
        "j": "gh",
        "k": "i",
        "l": "jk",
    }
    ids = {}
    for name, after in graph.items():
        work = (
            f"sh echo {name} >> {shop.runs}; cat README {' '.join(after)} && echo {name} > {name}"
        )
        check, tried = f"test -s {name}", world.root / f"{name}-tried"
        if name == "b":
            work = f"limit 1 @resumed {work}"
        elif name == "c":
            check = f"test -e {tried} || ! touch {tried}"
        elif name in "ef":
            work = f"sh touch {tried}; cat {gate} @resumed {work}"
        flags = [f"--after={','.join(ids[each] for each in after)}"] if after else []
        ids[name] = shop.new(f"--title={name}", "--land", f"--check={check}", *flags, work)
    for name in "ef":
        wait_until((world.root / f"{name}-tried").exists, shop.states, within=120)
    shop.kill()

    states = shop.states()
    assert [states[name] for name in "efgl"] == ["interrupted"] * 2 + ["waiting"] * 2
    shop.craze("recover", "--all")
    wait_until(lambda: len(shop.landed()) >= 12, lambda: (shop.states(), shop.logs()), within=240)
    shop.craze("wait", *ids.values())
    assert sorted(shop.has_run()) == sorted(shop.landed()) == sorted(graph)
    for name, after in graph.items():
        assert (shop.root / name).read_text() == f"{name}\n"
        assert all(shop.landed().index(each) < shop.landed().index(name) for each in after)
    assert not [*(world.craze_home / "deferred").glob("*.json")]


def test_the_manuals_overnight_recipe(world):
    shop = NightShop(world)
    manual = (Path(__file__).parents[2] / "docs/unattended.md").read_text()
    evening, morning = re.findall(
        r"```sh\n(.*?)```", manual.split("## An overnight recipe")[1], re.S
    )
    world.program("make", "#!/bin/sh\n! test -e shop || test -s shop\n")
    prompts = {
        "api": "echo API > api",
        "page": "echo page > page",
        "connect": "cat api page > shop",
    }
    commit(shop.root, {f"tasks/{name}.md": f"sh {work}\n" for name, work in prompts.items()})
    for script in (evening, morning):
        done = world.run("sh", "-ec", script)
        assert done.returncode == 0, done.stdout + done.stderr + shop.logs()
    assert done.stdout.count("note: landed on main") == 3
    assert (shop.landed()[-1], (shop.root / "shop").read_text()) == (
        "Connect the two",
        "API\npage\n",
    )


async def test_a_diamond_merges_and_a_conflict_names_its_files(world):
    shop = NightShop(world)
    top = shop.new("--worktree=top", "sh seq 9 > shared")
    sides = {"first": "1s/.*/one/", "last": "9s/.*/nine/", "rival": "1s/.*/uno/"}
    first, last, rival = (shop.new("--after", top, f"sh sed -i {e} shared") for e in sides.values())
    shop.craze("wait", first, last, rival)
    start = StartSession(workspace=str(shop.root), spec=LaunchSpec(worktree=""), prompt="go")
    lines = git(shop.root, "show", f"{(await combined_files(start, [first, last])).commit}:shared")
    assert lines.split() == ["one", *"2345678", "nine"]
    with pytest.raises(FinalFailure, match="conflicts in shared"):
        await combined_files(start, [first, rival])


def test_a_limited_agent_can_store_no_more_than_it_may_do(world):
    shop = NightShop(world)
    asks = ("--land", "--check=true", "--force --title=child")
    script = "; ".join(f'craze new --after "$CRAZE_SESSION_ID" {flags} hello' for flags in asks)
    said = shop.craze("new", "--wait", "--title=parent", "--no-force", f"sh {script}; exit 1")
    assert "so it cannot land" in said
    assert "so it cannot run a check" in said
    assert shop.info("child")["permissions"] == "prompt"


@pytest.mark.parametrize("killed", [" hub", ""], ids=["the hub", "every process"])
def test_a_start_that_is_killed_halfway_runs_once(world, killed):
    gate, begun = world.fifo(), world.root / "begun"
    setup = f"test -e {begun} || (touch {begun}; cat {gate})"
    shop = NightShop(world, f'[worktree]\nsetup = "{setup}"')
    first = shop.new("sh true")
    second = shop.new("--after", first, "--worktree=second", f"sh echo second >> {shop.runs}")
    wait_until(begun.exists, shop.logs)
    shop.kill(killed)
    waiting = world.start("craze", "wait", second)
    if killed:
        wait_until(lambda: world.processes(" hub"), "the next hub")
        world.release(gate)
    assert waiting.process.wait(timeout=DEADLINE) == 0, shop.logs()
    assert (shop.has_run(), shop.info(second)["git"]["branch"]) == (["second"], "craze/second")


def test_a_session_that_did_not_land_is_blocked_with_or_without_its_host(world):
    shop = NightShop(world)
    task = shop.new("--land", f"sh echo theirs > f; echo mine > {shop.root}/f")
    wait_until(lambda: "it did not land" in shop.craze("ps", "--json"), "the failed landing")
    world.wait_for_no_processes("craze land")
    (record,) = DeferredStore().tasks()
    DeferredStore().save(replace(record, failures=MOST_FAILURES))  # Its tries take 90 s.
    assert f"{task[-8:]}  blocked" in shop.craze("ps")
    (host,) = live_hosts()
    os.kill(host.pid, signal.SIGTERM)
    wait_until(lambda: not live_hosts(), "the host's end")
    assert f"{task[-8:]}  blocked" in shop.craze("ps")
    (shop.root / "f").unlink()
    shop.craze("land", task)
    assert task[-8:] not in shop.craze("ps")
