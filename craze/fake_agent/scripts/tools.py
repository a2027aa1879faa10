"""Scripts that call tools."""

from functools import partial

from craze.fake_agent import updates
from craze.fake_agent.agent import Script
from craze.fake_agent.session import FakeTurn

PATH = "/workspace/main.py"
BEFORE, AFTER = "one\ntwo\nthree\n", "one\n2\nthree\nfour\n"


def one_tool(turn: FakeTurn) -> None:
    tool_id = turn.unique_id("tool")
    turn.update(updates.command(tool_id, "echo hello", status="pending"))
    turn.update(updates.tool_update(tool_id, status="in_progress"))
    turn.update(updates.done(tool_id, "hello\n", rawOutput={"exitCode": 0, "stdout": "hello\n"}))
    turn.say("tool done")


def two_tools(turn: FakeTurn) -> None:
    search, command = turn.unique_id("search"), turn.unique_id("tool")
    turn.update(updates.tool(search, "Find TODO", "search"), updates.command(command, "ls"))
    turn.update(updates.done(command, "main.py\n"), updates.done(search, "main.py:3: TODO\n"))
    turn.say("tasks done")


def failing_command(turn: FakeTurn) -> None:
    output = {"exitCode": 127, "stdout": "", "stderr": "sh: nosuch: command not found\n"}
    turn.update(updates.command(turn.unique_id("tool"), "nosuch"))
    turn.update(updates.tool_update(turn.unique_id("tool"), status="completed", rawOutput=output))
    turn.say("bash done")


def read_and_edit(before: str, after: str, turn: FakeTurn) -> None:
    read, edit = turn.unique_id("read"), turn.unique_id("edit")
    turn.update(updates.read(read, PATH), updates.done(read, before[:1000]))
    turn.update(updates.edit(edit, PATH), updates.edited(edit, PATH, before, after))
    turn.say("diff done")


def big_edit(turn: FakeTurn) -> None:
    before, after = ("".join(f"{age} {n:027}\n" for n in range(6400)) for age in ("old", "new"))
    read_and_edit(before, after, turn)


def long_turn(turn: FakeTurn, *, merging: bool = True) -> None:
    for step in ("step1", "step2"):
        turn.update(updates.command(turn.unique_id(step), f"sleep 0.6; echo {step}"))
        turn.step(0.6)
        turn.update(updates.done(turn.unique_id(step), f"{step}\n"))
    turn.say(" ".join(["DONE step1 step2", *(turn.take_interjections() if merging else [])]))


SCRIPTS = {
    "tool": Script("Run `echo hello`, then say `tool done`", one_tool),
    "tasks": Script("Run two tools at once, then say `tasks done`", two_tools),
    "bash": Script("Run a command that exits 127, then say `bash done`", failing_command),
    "diff": Script("Read and edit, then say `diff done`", partial(read_and_edit, BEFORE, AFTER)),
    "bigdiff": Script("The same, with 200 KiB on each side of the diff", big_edit),
    "long-turn": Script("Run two commands of a step (600 ms), say `DONE step1 step2`", long_turn),
}
