"""`craze search` over 1,000 sessions and 500 MB of journals."""

import os
import random
import subprocess
import sysconfig
from pathlib import Path
from unittest.mock import patch

from protocol.control.events import ThoughtEvent, ToolEvent
from protocol.control.tools import Output, Tool
from tests.bench.figures import Figure
from tests.bench.measuring import paired_medians, seconds, timing
from tests.fleet.journals import NOON, WrittenRun

SESSIONS, JOURNAL_BYTES = 1000, 500_000
PROMPT, NEEDLE = "where has it got to?", "the one in a haystack"
QUERIES = {
    "a rare phrase": ([NEEDLE], f"[{NEEDLE}]"),
    "a common word": (["return"], "locator"),
    "common words that never meet": (["return self import the class"], ""),
    "a common word, in one old session": (["return", "--session", "session-0003"], "locator"),
}


def measure(world, sessions=SESSIONS):
    with patch.dict(os.environ, world.environment(), clear=True):
        written = write_journals(sessions)
    build = ["craze", "search", NEEDLE]
    options = {"env": world.environment(), "capture_output": True, "check": True}
    built = seconds(lambda: subprocess.run(build, **options))
    yield Figure(f"search: indexing {sessions:,} sessions, {written / 1e6:,.0f} MB", built, "s")
    size = (world.craze_home / "search.db").stat().st_size
    yield Figure("search: the index", size / 1e6, "MB", baseline=written / 1e6, against="journals")
    searches = [timing(world, "craze", "search", *q, expect=found) for q, found in QUERIES.values()]
    # The needle is split across chunks, where grep cannot find it.
    grep = timing(world, "grep", "-rilF", PROMPT, world.craze_home / "journal", expect="jsonl")
    *answers, scan = paired_medians(*searches, grep, runs=5)
    for name, answer in zip(QUERIES, answers, strict=True):
        yield Figure(f"search: {name}", answer, "s", baseline=scan, against="grep -ri", under=0.5)


class Corpus:
    """Python's own library is the text: streamed replies, reasoning, and files that were read."""

    def __init__(self, chance):
        sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        self._whole = "".join(path.read_text(errors="replace") for path in sources)
        self._chance = chance

    def text(self, length):
        start = self._chance.randrange(len(self._whole) - length)
        return self._whole[start : start + length]

    def chunks(self, length, each=60):
        whole = self.text(length)
        return [whole[start : start + each] for start in range(0, length, each)]

    def call(self, name):
        tool = {"id": name, "kind": "read", "title": f"Read {name}.py"}
        output = Output(content=self.text(self._chance.randrange(500, 8000)))
        yield ToolEvent(Tool(**tool, status="in_progress"))
        yield ToolEvent(Tool(**tool, status="completed", output=output))


def write_journals(sessions):
    corpus, written = Corpus(random.Random(9)), 0
    text, chunks, call = corpus.text, corpus.chunks, corpus.call
    for number in range(sessions):
        run = WrittenRun(f"session-{number:04}", cwd=f"/srv/{number % 40}", at=NOON + 600 * number)
        if number == 1:
            run.turn(PROMPT, NEEDLE[:9], NEEDLE[9:])
        while (size := run.path.stat().st_size) < JOURNAL_BYTES:
            calls = [event for n in range(4) for event in call(f"call-{size}-{n}")]
            run.turn(text(200), *map(ThoughtEvent, chunks(900)), *calls, *chunks(1500))
        if number >= sessions - 500:  # As many as the index keeps.
            run.saved(f"Session {number}")
        run.close()
        written += size
    return written
