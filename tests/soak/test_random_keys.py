"""Seeded random keys, pastes, clicks and sizes in the TUI: it lives, and each frame is sound."""

import os
import random

import pytest

from craze.tui.events import Key, Mouse, Paste
from craze.tui.key_script import Resize, Sleep, parse_script
from craze.tui.key_table import TABLE
from craze.tui.text.spans import width_of
from tests.support.repository import repository
from tests.tui.conftest import open_tui  # noqa: F401

FIRST, RUNS, MOVES = int(os.environ.get("SOAK_FIRST", 0)), 9, 900
BINDINGS = [row for scope, rows in TABLE.items() if scope != "anywhere" for row in rows]
KEYS = sorted({key for row in BINDINGS for key in row.keys.split()})
WORDS = ["@", "/", "!", "é", "漢字", "👩‍💻", "a ", "@a", "@~", "@../", "/m", "--w", "--base "]
SCRIPTS = [
    *("markdown", "diff", "bigdiff", "permission", "permission-two", "ask", "plan", "todos"),
    *("task", "hang-ack", "escapes", "surrogate", "elicit-mixed", "long-turn", "turnfail"),
    *("grok-subagent-two-hold", "grok-subagent-nested", "grok-ask", "permission-withdrawn"),
]
LINES = [
    *(f"run {script}" for script in SCRIPTS),
    *("/help", "/model", "/model x y", "/effort", "/plan", "/agent", "/clear", "/tasks", "/theme"),
    *("/diff", "/review 1", "/diff ²", "/rewind", "/rewind 1", "/find e", "/btw hi", "/new"),
    *(
        "/export",
        "/export /",
        "/rename 漢字👩‍💻⚙️é",
        "!echo hi",
        "sh echo x >> a.txt",
        "@~nobody hi",
    ),
]
PASTES = ["", "\n", "a\tb\r\nc", "\x1b[2J\x9b", "x" * 40_000, "\u0301", "~nobody/a.png", "file://["]
GESTURES = ["press", "press", "press", "drag", "release", "hover", "wheel up", "wheel down"]


def move(dice, width, height):
    line = [*parse_script("<ctrl-e><ctrl-u>"), Paste(dice.choice(LINES)), Key("enter"), Sleep(0.03)]
    size = Resize(dice.choice([39, 40, 40, 41, 57, 80, 200]), dice.choice([11, 12, 13, 15, 24, 50]))
    weighted = [
        ([Key(dice.choice(KEYS))], 55),
        ([Mouse(dice.choice(GESTURES), dice.randrange(width), dice.randrange(height))], 18),
        (line, 10),
        (parse_script(dice.choice(WORDS)), 8),
        ([Paste(dice.choice(PASTES))], 4),
        ([size], 3),
        (parse_script("<esc><ctrl-e><ctrl-u><left>"), 2),
    ]
    return dice.choices(*zip(*weighted, strict=True))[0]


@pytest.mark.parametrize("seed", range(FIRST, FIRST + RUNS))
async def test_random_keys(world, open_tui, seed):  # noqa: F811
    repository(world.workspace, {"a.txt": "zero\n"})
    world.env["EDITOR"] = "true"
    dice, script = random.Random(seed), "grok-echo" if seed % 3 == 1 else "echo"
    async with open_tui(script, no_force=True, detach=seed % 3 == 2) as tui:
        for _ in range(MOVES):
            await tui.steps(*move(dice, *tui.headless.size))
            (width, height), frame = tui.headless.size, tui.headless.screens.frame
            x, y = frame.cursor or (0, 0)
            assert len(frame.lines) == height, frame.text
            assert max(map(width_of, frame.lines)) <= width, frame.text
            assert x in range(width), frame.text
            assert y in range(height), frame.text
            assert not any(c < " " or "\x7f" <= c <= "\x9f" for c in frame.text.replace("\n", ""))
