"""Opening the review of a large branch in the TUI, on a real pty."""

import statistics
from functools import partial

import psutil

from tests.bench import peers
from tests.bench.bench_tui import READY, drain, until_drawn
from tests.bench.figures import Figure
from tests.bench.measuring import paired_medians, timing
from tests.support.repository import repository, write
from tests.tui.pty_run import PtyRun

CHANGED, FILES, FUNCTIONS = 300, 1000, 40
SIZE = (160, 50)


def measure(world):
    peers.shared_agent(world)
    repository(world.workspace, dict(map(module, range(FILES))))
    assert world.run("craze", "new", "--worktree=big", "--wait", "echo done").returncode == 0
    worktree = next(world.craze_home.glob("worktrees/*/big"))
    write(worktree, dict(module(number, is_changed=True) for number in range(CHANGED)))
    cpu = []
    opening, plain_diff = paired_medians(
        partial(first_review, world, worktree, cpu), timing(world, "git", "diff", cwd=worktree)
    )
    name = f"review: {CHANGED} files, from the key to the frame"
    yield Figure(name, opening, "s", baseline=plain_diff, against="git diff", under=0.5)
    yield Figure("review: the CPU for that, with git's", statistics.median(cpu), "s", under=0.5)


def first_review(world, worktree, cpu):
    """Each sample has a new TUI, so it pays for the review's imports and for its lexer."""
    with PtyRun(world, "craze", "attach", size=SIZE, cwd=worktree) as run:
        run.wait_for_bytes(READY.encode())
        run.write("/review")
        drain(run, 1.5)
        before = cpu_with_children(run)
        taken = until_drawn(run, "\r", f"0/{CHANGED} viewed".encode())
        cpu.append(cpu_with_children(run) - before)
        run.wait_for("rounding=")
        return taken


def cpu_with_children(run):
    times = psutil.Process(run.process.pid).cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def module(number, *, is_changed=False):
    """A Python file of 200 lines. If it is changed, it has four hunks."""
    extra = ", rounding=2" if is_changed else ""
    functions = (
        f"def price_{n}(order, rate):\n"
        f"    total = sum(item.price for item in order.items) * {number}\n"
        f"    return convert(total, rate{extra if n % 10 == 1 else ''})\n\n\n"
        for n in range(FUNCTIONS)
    )
    return f"src/part_{number // 20:02}/module_{number:03}.py", "".join(functions)
