"""The TUI on a real pty: its start, a long reply, typing under load, its memory and its rest."""

import statistics
import sys
import time
from contextlib import contextmanager
from functools import partial

import psutil

from tests.bench import peers
from tests.bench.figures import Figure
from tests.bench.measuring import paired_medians, seconds, timing, watching_pss
from tests.tui.pty_run import PtyRun

FLOOR = "import trio, cattrs, cyclopts, urwid"
SIZE = (120, 40)
INPUT_BOX, READY = b"for commands", "◆ agent"
TOAD_INPUT_BOX, TOAD_PATIENCE = b"How can I help", 600
KEYS, KEY_GAP = 100, 0.03
IDLE_SECONDS = 10


def measure(world):
    agent = peers.shared_agent(world)
    if peers.WANTED:
        yield from beside_toad(world, agent)
    else:
        first, floor = paired_medians(
            partial(first_frame, world), timing(world, sys.executable, "-c", FLOOR)
        )
        yield Figure("tui: first frame", first, "s", baseline=floor, against=FLOOR)
    [long_reply] = paired_medians(partial(reply, world, "markdown 2000"), runs=5)
    yield Figure("tui: markdown 2000 on screen", long_reply, "s", under=1)
    yield from under_load(world)
    yield frame_cost(world)


def beside_toad(world, agent):
    settings = world.home / ".config" / "toad" / "toad.json"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"statistics": {"allow_collect": false}}')
    ours, theirs = paired_medians(
        partial(first_frame, world), partial(toad_first_frame, world, agent)
    )
    yield Figure("tui: first frame", ours, "s", baseline=theirs, against="Toad", ratio_under=0.5)
    ours, theirs = paired_medians(
        partial(reply, world, "markdown 200"), partial(toad_reply, world, agent), runs=3
    )
    name = "tui: markdown 200 on screen"
    yield Figure(name, ours, "s", baseline=theirs, against="Toad", ratio_under=0.02)


def under_load(world):
    """500 chunks a second arrive, below a long reply, while keys are typed."""
    with ready_craze(world) as run:
        process = psutil.Process(run.process.pid)
        with watching_pss([process], every=0.5) as memory:
            ask(run, "markdown 2000", b"DONE-MARK")
            ask(run, "tick 100000 2", b"esc to interrupt")
            echoes = [echo(run, number) for number in range(KEYS)]
        run.write("\x1b")
        run.wait_for_bytes(b"cancelled")
        drain(run, 2)
        before = cpu_seconds(process)
        drain(run, IDLE_SECONDS)
        idle = 100 * (cpu_seconds(process) - before) / IDLE_SECONDS
    yield Figure("tui: key echo while streaming, p50", statistics.median(echoes), "s", under=0.01)
    yield Figure("tui: key echo while streaming, worst", max(echoes), "s", under=0.05)
    yield Figure("tui: peak memory", max(memory), "MiB", under=60)
    yield Figure("tui: CPU when idle", idle, "% of a core", under=0.2)


def frame_cost(world):
    """Each key costs one frame. Both screens are full of the same kind of rows."""
    with ready_craze(world) as long, ready_craze(world) as short:
        for run, entries in ((long, 5000), (short, 50)):
            ask(run, f"alternate {entries}", f" {entries - 2}".encode())
            drain(run, 2)
        samplers = (partial(next, (echo(run, n) for n in range(KEYS))) for run in (long, short))
        of_long, of_short = paired_medians(*samplers, runs=KEYS // 2)
    name = "tui: a frame, over 5,000 entries"
    return Figure(name, of_long, "s", baseline=of_short, against="50 entries", ratio_under=1.5)


def first_frame(world):
    start = time.perf_counter()
    with craze(world) as run:
        run.wait_for_bytes(INPUT_BOX)
        return time.perf_counter() - start


def reply(world, prompt):
    with ready_craze(world) as run:
        return ask(run, prompt, b"DONE-MARK")


def toad_first_frame(world, agent):
    start = time.perf_counter()
    with toad(world, agent) as run:
        run.wait_for_bytes(TOAD_INPUT_BOX)
        return time.perf_counter() - start


def toad_reply(world, agent):
    with toad(world, agent) as run:
        run.wait_for_bytes(TOAD_INPUT_BOX)
        drain(run, 3)  # It shows no sign of its agent being ready.
        run.patience = TOAD_PATIENCE
        return ask(run, "markdown 200", b"DONE-MARK")


@contextmanager
def craze(world):
    with PtyRun(world, "craze", "--provider", "bench", size=SIZE) as run:
        yield run
        run.wait_for_bytes(READY.encode())
        run.write("\x15\x04")  # Ctrl+D quits only once Ctrl+U has emptied the draft.
        assert run.finish() == 0


@contextmanager
def ready_craze(world):
    with craze(world) as run:
        run.wait_for_bytes(READY.encode())
        yield run


@contextmanager
def toad(world, agent):
    """It has no network, because it looks for updates."""
    offline = ("unshare", "--map-root-user", "--net")
    with PtyRun(world, *offline, *peers.TOAD_COMMAND, "acp", agent, ".", size=SIZE) as run:
        yield run
    world.wait_for_no_processes("bench_agent")


def ask(run, prompt, ending):
    """The seconds from Enter until `ending` is drawn."""
    run.write(prompt)
    drain(run, 0.5)  # Toad drops the end of a prompt whose Enter comes in the same read.
    return until_drawn(run, "\r", ending)


def echo(run, number):
    """Each key is a letter that the screen has not shown before."""
    drain(run, KEY_GAP)
    letter = chr(0x100 + number)
    return until_drawn(run, letter, letter.encode())


def until_drawn(run, keys, data):
    start = len(run.output)
    return seconds(lambda: (run.write(keys), run.wait_for_bytes(data, start)))


def drain(run, duration):
    end = time.monotonic() + duration
    while (left := end - time.monotonic()) > 0:
        run.read(left)


def cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system
