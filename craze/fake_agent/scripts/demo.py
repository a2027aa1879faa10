"""The tour that provider `demo` gives. It reads no file, changes none and runs nothing."""

from craze.fake_agent import defaults, updates
from craze.fake_agent.agent import Script
from craze.fake_agent.scripts.asks import finish_tool, request_permission, wait_for_decision
from craze.fake_agent.session import FakeTurn
from craze.fake_agent.updates import MESSAGE, THOUGHT
from craze.fake_agent.verbs import pieces, verb_of

BEAT_SECONDS = 0.15
TODOS = ("Read the code", "Fix the greeting", "Run the tests")
BEFORE = 'def greet(name):\n    return "Hello, " + name\n'
AFTER = "def greet(name):\n    return f\"Hello, {name or 'world'}!\"\n"
OPENING = (
    "This is a **scripted demo**: no model reads your prompt, and no file is read or changed.\n\n"
)
CLOSING = """\
## That was the tour

You saw a thought, a todo list, tool calls and a diff. The made-up fix was:

```python
return f"Hello, {name or 'world'}!"
```

| To | Run |
| --- | --- |
| see which real agents are ready | `craze providers` |
| start one | `craze --provider NAME` |
| be asked before each command | `craze --no-force` |
"""


def tour(turn: FakeTurn) -> None:
    folder = turn.session.opened_by.params["cwd"].rstrip("/")
    narrate(turn, THOUGHT, "I will act out a small bug fix, to show what a turn looks like.")
    narrate(turn, MESSAGE, OPENING)
    for finished, act in enumerate((read_code, fix_code, run_tests)):
        turn.update(progress(finished))
        act(turn, f"{folder}/greet.py")
    turn.update(progress(len(TODOS)))
    narrate(turn, MESSAGE, CLOSING)


def narrate(turn: FakeTurn, kind: str, text: str) -> None:
    for piece in pieces(text, 48):
        turn.update({"sessionUpdate": kind, "content": updates.text_block(piece)})
        turn.step(BEAT_SECONDS / 5)


def progress(finished: int) -> dict[str, object]:
    statuses = ["completed"] * finished + ["in_progress"] + ["pending"] * len(TODOS)
    return updates.plan(dict(zip(TODOS, statuses, strict=False)))


def read_code(turn: FakeTurn, path: str) -> None:
    turn.update(updates.read(turn.unique_id("read"), path) | {"title": "Read greet.py"})
    turn.step(BEAT_SECONDS)
    turn.update(updates.done(turn.unique_id("read"), BEFORE))


def fix_code(turn: FakeTurn, path: str) -> None:
    turn.update(updates.edit(turn.unique_id("edit"), path) | {"title": "Edit greet.py"})
    turn.step(BEAT_SECONDS)
    turn.update(updates.edited(turn.unique_id("edit"), path, BEFORE, AFTER))


def run_tests(turn: FakeTurn, _path: str) -> None:
    call = updates.command(turn.unique_id("test"), "pytest -q", status="pending")
    turn.update(call)
    chosen = "allow-once"
    if not turn.session.forced:
        chosen = wait_for_decision(turn, request_permission(turn, call))
    turn.step(BEAT_SECONDS)
    finish_tool(turn, call, chosen, "3 passed (scripted)\n")


SCRIPTS = {
    "demo": Script(
        "Give a short tour; ask before its command unless started with --force",
        lambda turn: (verb_of(turn) or tour)(turn),
        greeting=defaults.NO_LOGIN,
        commands=None,
        session_id="demo-{random}",
    ),
}
