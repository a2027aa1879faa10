"""The `CRAZE_FAKE_*` variables, by which a test steers, paces and observes any script."""
# Importing pathlib would slow the start.
# ruff: noqa: PTH110, PTH116, PTH119, PTH123

import os
import stat
import sys
import threading
import time
from functools import cache

SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60}


def get(name: str) -> str:
    return os.environ.get(f"CRAZE_FAKE_{name}", "")


def problem() -> str | None:
    """What is wrong with the variables, if anything."""
    try:
        step_seconds(1, 0)
    except ValueError:
        return "CRAZE_FAKE_STEP must be a list of times, like 3s,1ms"
    for name in ("GATE", "SET_GATE"):
        if get(name) and not is_fifo(get(name)):
            return f"CRAZE_FAKE_{name} must name a FIFO"
    for name in ("DUMP_ARGV", "DUMP_CALLS", "DUMP_PROMPTS"):
        try:
            open(get(name) or os.devnull, "ab").close()
        except OSError as error:
            return f"CRAZE_FAKE_{name}: {error.strerror}"
    return None


def is_fifo(path: str) -> bool:
    return os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode)


def session_id(default: str, cwd: str) -> str:
    pattern = (get("SESSION_ID") or default).replace("{random}", os.urandom(6).hex())
    return pattern.replace("{dir}", os.path.basename(cwd.rstrip("/")))


def step_seconds(turn_number: int, default: float) -> float:
    times = [seconds(word.strip()) for word in get("STEP").split(",") if word] or [default]
    return times[min(turn_number, len(times)) - 1]


def seconds(duration: str) -> float:
    for unit, factor in SECONDS_PER_UNIT.items():
        if duration.endswith(unit) and is_number(number := duration.removesuffix(unit)):
            return float(number) * factor
    raise ValueError(duration)


def is_number(word: str) -> bool:
    return word.isascii() and len(word) < 10 and word.replace(".", "", 1).isdigit()


def seconds_after_stdin() -> float:
    return 90 if get("STUBBORN") else 30 if get("LINGER") else 0


def log_to_stderr() -> None:
    if line := get("STDERR"):
        print(line, file=sys.stderr, flush=True)


def dump(name: str, *lines: str) -> None:
    """Append to the file that `CRAZE_FAKE_DUMP_<name>` names, if it names one."""
    if path := get(f"DUMP_{name}"):
        with open(path, "a", encoding="utf-8", errors="surrogateescape") as file:
            file.write("".join(f"{line}\n" for line in lines))


@cache
def _reader(fifo: str) -> int:
    # It stays open, so an early byte waits for us. As we are a writer too, it never reaches its
    # end.
    return os.open(fifo, os.O_RDWR | os.O_NONBLOCK)


def wait_for_byte(fifo: str, cancelled: threading.Event | None = None) -> None:
    """Block until the test writes a byte to `fifo`, or until `cancelled` is set."""
    while not (cancelled and cancelled.is_set()):
        try:
            os.read(_reader(fifo), 1)
            return
        except BlockingIOError:
            time.sleep(0.01)


def step(
    default_seconds: float, turn_number: int = 1, cancelled: threading.Event | None = None
) -> None:
    """Wait for a byte on `CRAZE_FAKE_GATE`, or for `CRAZE_FAKE_STEP`, or for the default."""
    if fifo := get("GATE"):
        wait_for_byte(fifo, cancelled)
    else:
        (cancelled or threading.Event()).wait(step_seconds(turn_number, default_seconds))
