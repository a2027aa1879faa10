"""Showing what an agent prints while it is slow to start, since that is usually the reason."""

from itertools import count

import trio

from craze.agents.process import Program
from craze.agents.report_batch import ReportBatch
from craze.system.terminal_text import row_text

SLOW_SECONDS = 8
_MOST_LINES = 20


async def explain_slow_start(label: str, program: Program, outbox: ReportBatch) -> None:
    """Runs until it is cancelled."""
    await trio.sleep(SLOW_SECONDS)
    numbers = count(1)

    def show(line: str) -> None:
        if next(numbers) <= _MOST_LINES:
            outbox.notice("agent_stderr", f"{label}: {row_text(line)}")

    outbox.notice("slow_start", f"{label} has not answered after {SLOW_SECONDS} s; still waiting")
    for line in program.last_lines:
        show(line)
    quiet, program.on_stderr = program.on_stderr, show
    try:
        await outbox.flush()
        await trio.sleep_forever()
    finally:
        program.on_stderr = quiet
