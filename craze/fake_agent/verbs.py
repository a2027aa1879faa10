"""The default turn: it echoes the prompt, unless the last line is a verb such as `flood 1000`."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from craze.fake_agent import variables
from craze.fake_agent.session import FakeTurn, Play
from craze.fake_agent.updates import MESSAGE, THOUGHT
from craze.fake_agent.wire import INTERNAL_ERROR, ErrorReply

MARKDOWN_CHUNK_BYTES = 20
MARKDOWN_SECTION = """\
## Step {n}: tighten the retry loop

The worker in `queue/runner_{n}.py` retries **every** failure, even those that can
never succeed. It should give up on a *permanent* error and back off on the rest.

- Classify the error before sleeping
- Cap the delay at `30` seconds, as the [design note](docs/retry.md) asks
- Log the attempt number once, not per frame

```python
def retry_{n}(job: Job, limit: int = 5) -> Result:
    for attempt in range(limit):
        try:
            return job.run()
        except TransientError as error:
            log.warning("attempt %d failed: %s", attempt, error)
            time.sleep(min(30, 2**attempt))
    raise GaveUp(job.id)
```

| Case | Before | After |
| --- | --- | --- |
| permanent | 5 tries | 1 try |
| transient | no delay | backoff |

"""


def converse(turn: FakeTurn) -> None:
    (verb_of(turn) or echo)(turn)


def verb_of(turn: FakeTurn) -> Play | None:
    """The play that the last line of the prompt's first text block asks for, if any."""
    line = "".join(turn.texts[:1]).strip().rpartition("\n")[2].strip()
    first, marker, resumed = line.partition(" @resumed ")
    if marker:  # A prompt that tells an agent to go on ends by quoting the request.
        line = resumed if line.startswith("> ") else first
    verb, _, rest = line.partition(" ")
    words = rest.split()
    numbers = [float(word) for word in words] if all(map(variables.is_number, words)) else []
    match verb, numbers:
        case "flood", [count]:
            return partial(flood, int(count), (MESSAGE,))
        case "alternate", [count]:
            return partial(flood, int(count), (MESSAGE, THOUGHT))
        case "markdown", [lines]:
            return partial(markdown, int(lines))
        case "tick", [count, milliseconds]:
            return partial(tick, int(count), milliseconds / 1000)
        case "sleep", [seconds]:
            return partial(sleep, seconds)
        case "limit", [seconds]:
            return partial(limit, seconds)
        case "hold", _ if variables.is_fifo(rest):
            return partial(hold, rest)
        case "sh", _ if rest:
            return partial(shell, rest)
        case "run", _ if play := turn.session.find_play(rest):
            return partial(run, play)
    return None


def echo(turn: FakeTurn) -> None:
    turn.say(f"echo: {turn.prompt}")


def run(play: Play, turn: FakeTurn) -> None:
    turn.texts = []  # Otherwise a script that obeys verbs would run itself for ever.
    play(turn)


def flood(count: int, kinds: tuple[str, ...], turn: FakeTurn) -> None:
    turn.stream((kinds[n % len(kinds)], f"{n}\n") for n in range(count))


def markdown(lines: int, turn: FakeTurn) -> None:
    def chunks() -> Iterator[str]:
        for n in range(max(1, round(lines / MARKDOWN_SECTION.count("\n")))):
            yield from pieces(MARKDOWN_SECTION.format(n=n + 1), MARKDOWN_CHUNK_BYTES)
        yield "DONE-MARK\n"

    turn.stream((MESSAGE, chunk) for chunk in chunks())


def pieces(text: str, size: int) -> Iterator[str]:
    return (text[start : start + size] for start in range(0, len(text), size))


def tick(count: int, gap: float, turn: FakeTurn) -> None:
    start = time.monotonic()
    for n in range(count):
        turn.pause(max(0.0, start + n * gap - time.monotonic()))
        turn.stream([(MESSAGE, f"tick {n} {time.time_ns()}\n")])


def sleep(seconds: float, turn: FakeTurn) -> None:
    turn.pause(seconds)
    turn.say("slept")


def limit(seconds: float, turn: FakeTurn) -> None:
    """Report a usage limit as Claude Code does. With 0 seconds it has no reset time."""
    if seconds:
        rejected = {"status": "rejected", "resetsAt": round(time.time() + seconds)}
        meta = {"_claude/rateLimit": rejected}
        turn.session.update({"sessionUpdate": "usage_update", "used": 0, "_meta": meta})
    raise ErrorReply(INTERNAL_ERROR, "You've hit your limit", {"errorKind": "rate_limit"})


def shell(command: str, turn: FakeTurn) -> None:
    from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired

    process = Popen(command, shell=True, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
    while not turn.cancelled.is_set():
        with suppress(TimeoutExpired):
            output = b"".join(process.communicate(timeout=0.05))
            turn.say(f"{output.decode('utf-8', 'replace')}exit {process.returncode}")
            return
    kill_tree(process.pid)
    process.wait()


def kill_tree(pid: int) -> None:
    """A command has no group of its own, so that it also ends when the agent's group is killed."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        (process := psutil.Process(pid)).suspend()  # So that it starts no more children.
        for child in process.children():
            kill_tree(child.pid)
        process.kill()


def hold(fifo: str, turn: FakeTurn) -> None:
    variables.wait_for_byte(fifo, turn.cancelled)
    turn.stop_if_cancelled()
    echo(turn)
