"""Whose a change is: the rules as a table, and then on real files."""

import time
from dataclasses import replace

import pytest
import trio

from craze.workspace.checkpoints.authorship import (
    REPORT_SECONDS,
    TICK_SECONDS,
    LastWrite,
    TurnActivity,
    TurnChanges,
    author_of,
)
from craze.workspace.checkpoints.changes import FileChange
from craze.workspace.checkpoints.log import checkpoints_dir
from craze.workspace.checkpoints.tool_calls import CallSpan
from protocol.control.asks import AskEnd, Permission
from protocol.control.events import AskEndEvent, PermissionEvent, SubagentEvent, ToolEvent
from protocol.control.tools import Subagent, Task, Tool
from tests.support.repository import repository
from tests.workspace.checkpoints.turns import Turns


def edit(start, end, path="src/f.py"):
    return CallSpan(number=0, start=start, end=end, paths=(path,))


def shell(start, end, command="make"):
    return CallSpan(number=0, start=start, end=end, command=command)


def done(*calls, **own):
    return TurnActivity(calls, TurnChanges({"src/f.py": own["left"]} if own else {}))


@pytest.mark.parametrize(
    ("mine", "other", "author"),
    [
        ([edit(9, 11)], None, "own"),
        ([edit(9, 11, "src")], None, "own"),
        ([shell(9, 11)], None, "own"),
        ([shell(9, None)], None, "own"),
        ([], None, "other"),
        ([edit(9, 11, "other.py")], None, "other"),
        ([shell(1, 9), shell(12, 13, "cat x")], None, "other"),
        # It wrote the file, and then somebody else did.
        ([edit(1, 2)], None, "unsure"),
        ([shell(1, 2, "sed -i s/a/b/ src/f.py")], None, "unsure"),
        # The report may have come late.
        ([shell(10.2, 11)], None, "unsure"),
        ([shell(10.2, 11, "echo x >f.py")], None, "own"),
        ([replace(shell(1, None), is_doubtful=True)], None, "unsure"),
        # Another session was at work too.
        ([shell(1, 20)], TurnActivity([edit(9, 11)]), "other"),
        ([shell(1, 20)], TurnActivity([shell(9, 11, "touch 'src/f.py'")]), "other"),
        ([shell(1, 20)], TurnActivity([shell(9, 11)]), "unsure"),
        ([shell(1, 20)], TurnActivity([shell(2, 3)]), "own"),
        (
            [shell(1, 20, "craze new 'fix f.py'")],
            TurnActivity([shell(9, 11, "touch f.py")]),
            "other",
        ),
        (
            [shell(9, 11, "touch f.py")],
            TurnActivity([shell(1, None, "craze new 'fix f.py'")]),
            "own",
        ),
        ([edit(9, 11)], TurnActivity([shell(1, None)]), "own"),
        ([edit(9, 11)], TurnActivity([edit(2, 3)]), "unsure"),
        ([edit(2, 3)], TurnActivity([edit(9, 11)]), "unsure"),
        # Its checkpoint says what it did.
        ([shell(1, 20)], done(shell(9, 11), left="new"), "other"),
        ([shell(1, 20)], done(shell(9, 11)), "own"),
        ([shell(9, 11)], done(shell(2, 3), left="between"), "unsure"),
        (
            [shell(9, 11)],
            TurnActivity([edit(2, 3)], TurnChanges(unsure=frozenset(["src/f.py"]))),
            "unsure",
        ),
        ([shell(9, 11)], done(shell(-5, -3), left="old"), "own"),
    ],
)
def test_a_file_written_at_ten(mine, other, author):
    write = LastWrite(FileChange("src/f.py", "old", "new"), 10)
    assert author_of(write, TurnActivity(mine), [other] if other else [], since=0) == author


@pytest.mark.parametrize(
    ("mine", "author"),
    [
        ([shell(9, 11)], "own"),
        ([shell(1, 2), edit(9, 11, "src/g.py")], "own"),
        ([shell(1, 2, "rm -r src/")], "own"),
        ([shell(1, 2)], "unsure"),
        ([edit(9, 11, "src/g.py")], "other"),
        ([shell(12, 13)], "other"),
    ],
)
def test_a_file_gone_from_a_folder_that_changed_at_ten(mine, author):
    write = LastWrite(FileChange("src/f.py", "old", ""), 10, is_upper_bound=True)
    assert author_of(write, TurnActivity(mine), [], since=0) == author


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "project", {"a": "one\n", "b": "two\n", ".gitignore": "*.env\n"})


def by_hand(turns, script):
    """At a time that the file system can tell from the calls around it."""
    time.sleep(TICK_SECONDS)
    turns.sh(script)
    time.sleep(2 * TICK_SECONDS)


def left(rewound):
    return {each.why: each.paths for each in rewound.left}


async def test_a_command_that_names_a_file_does_not_own_the_edit_before_it(root):
    turns = Turns(root)
    await turns.begin()
    by_hand(turns, "echo mine >> a")
    await trio.sleep(REPORT_SECONDS)
    with turns.call("execute", script := "echo agent | tee -a ./a b"):
        turns.sh(script)
    assert (await turns.end()).files == ("b",)
    assert left(await turns.rewind(1)) == {"unsure": ("a",)}


async def test_what_the_user_writes_during_a_turn_stays_and_is_not_the_sessions(root):
    turns = Turns(root)
    await turns.begin()
    with turns.call("execute", "./generate"):
        turns.sh("echo made > made; echo agent > both")
    with turns.call("edit", "Edit", "a"):
        turns.sh("echo agent > a")
    by_hand(turns, "echo mine > notes; echo mine > b; echo mine >> a")
    with turns.call("edit", "Edit", str(root / "b")):
        by_hand(turns, "echo agent >> b")
    assert b"notes" not in await turns.patch()
    ended = await turns.end()
    assert ended.files == ("both", "made")
    assert ended.notice == "changed during the turn, perhaps by somebody else: a, b"

    rewound = await turns.rewind(1)
    assert (rewound.removed, rewound.untouched) == (("both", "made"), ("a", "b"))
    assert left(rewound) == {"unsure": ("a", "b"), "others": ("notes",)}
    assert (await turns.rewind(1, force=True)).files == ("a", "b")
    assert (root / "notes").read_text() == "mine\n"

    loaded = Turns(root)  # Its agent is known to report calls, and this turn has none.
    assert (await loaded.turn("echo mine > later")).files == ()


async def test_a_call_does_nothing_while_its_card_is_open_or_its_sub_agent_thinks(root):
    turns = Turns(root)
    on_event = turns.checkpointer.on_event
    await turns.begin()
    on_event(ToolEvent(task := Tool("task", status="in_progress", kind="other", task=Task())))
    on_event(ToolEvent(Tool("1", status="completed", kind="read"), agent="child"))
    on_event(ToolEvent(replace(task, status="completed")))
    with turns.call("execute", "./generate"):
        on_event(PermissionEvent(Permission("perm-1", "./generate", ())))
        by_hand(turns, "echo mine > notes")
        on_event(AskEndEvent(AskEnd("perm-1")))
        turns.sh("echo made > made")
    on_event(SubagentEvent(Subagent("job", status="running", background=True), "spawned"))
    by_hand(turns, "echo whose > output")
    ended = await turns.end()
    assert (ended.files, "output" in ended.notice) == (("made",), True)


async def test_two_sessions_in_one_checkout_each_take_back_their_own(root):
    first, second = Turns(root), Turns(root, "session-2")
    await first.begin("Change a, in your own time.")
    await second.begin()
    with second.call("edit", "Edit", "b"):
        second.sh("echo second > b")
    with second.call("execute", "touch new"):
        second.sh("touch new")
        first.sh("echo first > a")
    assert (await second.end()).files == ("b", "new")
    assert (await first.end()).files == ("a",)
    rewound = await first.rewind(1, force=True)
    assert (rewound.files, left(rewound)) == (("a",), {"others": ("b", "new")})

    await first.begin()
    assert (await second.rewind(1)).files == ("b", "new")
    assert (await first.end()).files == ()
    assert not [*checkpoints_dir().glob("stores/*/activity/*/*")]


async def test_edits_of_ignored_files_and_outside_the_repository_are_listed(root):
    turns, outside = Turns(root), str(root.parent / "outside")
    await turns.begin()
    for path in ("prod.env", outside, "a"):
        with turns.call("edit", "Write", path):
            turns.sh(f"echo one > {path}")
    assert (await turns.end()).files == (outside, "prod.env")
    assert left(await turns.rewind(1)) == {"unrecorded": (outside, "prod.env")}
