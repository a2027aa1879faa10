"""A whole home that a release wrote opens with nothing missing. `__main__.py` tells its story."""

import json
import shutil
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from craze.store.prompt_history import read_history
from tests.forge.github import GitHub
from tests.runner.machine import RunnerMachine, pushed_in
from tests.support.model_server import ModelServer, Reply
from tests.support.world import World
from tests.upgrade.archive import HOMES, new_root, unpack

SEED = 1


class Home(RunnerMachine):
    def __init__(self, world, forge, ids):
        self.world, self.forge, self.ids = world, forge, ids

    def output(self, *words):
        """Of a command that must succeed. A word such as `@child` is the id of that session."""
        done = self.craze(*(self.ids[word[1:]] if word[0] == "@" else word for word in words))
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(params=sorted(HOMES.glob("*.tar.xz")), ids=lambda path: path.name)
def old(request, runtime_dir, programs, monkeypatch):
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, root := new_root())
        forge = stack.enter_context(GitHub(root / "forge"))
        notes = unpack(request.param, root, forge)
        forge.go_on_from(notes["forge"]["issues"])
        world = World(root, home=root / "home", runtime_dir=runtime_dir, programs=programs)
        stack.enter_context(closing(world)).workspace = root / "shop"
        monkeypatch.setenv("HOME", str(world.home))
        yield Home(world, forge, notes["ids"])


def in_order_and_once(text, *pieces):
    places = [text.find(piece) for piece in pieces]
    return places == sorted(places) and all(text.count(piece) == 1 for piece in pieces)


def check_that_all_can_be_read(old):
    listed = old.output("ps", "--all", "--wide")
    titles = set(old.ids) - {"deleted", "assignment"}
    assert [each for each in (*titles, "Find the answer") if each not in listed] == []
    assert ("deleted" in listed, "passing" in listed) == (False, True)
    assert old.output("ps", "--deleted", "-q", "--label", "old").split() == [old.ids["deleted"]]
    assert old.output("ps", "--all", "-q", "--children", "@loaded").split() == [old.ids["child"]]
    info = old.output("info", "@loaded")
    assert [e for e in ("sprint", "urgent", "Sorting the fruit", "star") if e not in info] == []

    assert in_order_and_once(old.output("logs", "@loaded"), "FIRST-2", "SECOND-2", "THIRD-2")
    said = "Count the crates", "The stock is counted.", "And the shelves?", "The shelves are full."
    assert in_order_and_once(old.output("logs", "@native"), *said)
    assert old.output("search", "SECOND-2").count("SECOND-2") == 1
    assert "+banana" in old.output("diff", "@loaded", "--turn", "2")
    unmerged = old.output("diff", "@child")
    assert ("+kept" in unmerged, "+wip" in unmerged) == (True, True)

    spent = json.loads(old.output("info", "--json", "@native"))["tokens"]["total"]
    providers = json.loads(old.output("usage", "--json"))["providers"]
    assert [p["tokens"]["total"] for p in providers if p["provider"] == "native"] == [spent]

    inbox = old.output("msg", "inbox")
    assert ("Still unread" in inbox, "Read already" in inbox) == (True, False)
    assert "Main has moved" in old.output("msg", "inbox", "--session", "@child")
    assert "The shop is open" in old.output("msg", "sub", "-t", "news")
    (typed,) = read_history()
    (attachment,) = old.world.craze_home.glob("attachments/*.txt")
    assert typed.startswith("Typed by hand")
    assert attachment.read_text().count("A long paste.") == 2500


def test_a_released_home_opens_with_nothing_missing(old):
    check_that_all_can_be_read(old)
    shop = old.world.workspace
    old.output("doctor", "--autofix")
    assert "was not purged" in old.craze("purge", old.ids["child"]).stderr

    old.output("rewind", "@loaded", "--undo")
    assert (shop / "c.txt").read_text() == "cherry\n"
    old.output("rewind", "@loaded", "--turn", "2")
    assert sorted(path.name for path in shop.glob("*.txt")) == ["a.txt", "stock.txt"]

    old.output("restore", "@deleted")
    old.output("send", "--wait", "@deleted", "sh echo BACK-$((1+1))")
    assert in_order_and_once(old.output("logs", "@deleted"), "GONE-2", "BACK-2")
    with ModelServer() as model:
        model.configure(old.world.craze_home)
        model.script(Reply("Yes."))
        old.output("send", "--wait", "@native", "Is that all?")
    assert model.requests[0].texts("user") == [
        "Count the crates",
        "And the shelves?",
        "Is that all?",
    ]
    assert len(model.requests[0].texts("result")) == 3


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
def test_a_released_homes_sandbox_and_runner_go_on(old):
    assert "AGAIN-1" in old.output("send", "--wait", "@sandboxed", "sh echo AGAIN-$CRAZE_SANDBOXED")
    old.start()
    old.forge.comment("member", 1, "@bot sh echo 42 >> answer; echo mended")
    assert old.forge.read(pushed_in(old.post(1, "mended")), "answer") == "41\n42"
    assert (len(old.forge.pulls()), len(old.forge.posts(1))) == (1, 3)
    assert "mended" in old.output("logs", "@assignment")


@pytest.mark.long
def test_a_migration_that_is_killed_loses_nothing(old):
    loaded = old.ids["loaded"]
    first = "ps --all", f"logs {loaded}", "search apple", f"diff {loaded}", "msg inbox"
    killing = old.world.start(sys.executable, Path(__file__).with_name("killing.py"), SEED, *first)
    done = killing.finish()
    assert done.returncode == 0, done.stdout + done.stderr
    assert "COMMIT" in done.stdout
    check_that_all_can_be_read(old)
