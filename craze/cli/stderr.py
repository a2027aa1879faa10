"""craze's own lines on stderr."""

import sys
from contextlib import suppress

from craze.system.terminal_text import strip_controls


def say(text: str, prefix: str = "craze") -> None:
    """`prefix: text` as one line. The text may quote an agent, so it is made inert."""
    say_line(f"{prefix}: {text}")


def say_line(line: str) -> None:
    """One inert line, as it stands. A closed terminal is no error."""
    first, *rest = strip_controls(line).splitlines() or [""]
    with suppress(OSError):
        parts = (first, *filter(None, map(str.strip, rest)))
        print(*parts, sep=" · ", file=sys.stderr, flush=True)
