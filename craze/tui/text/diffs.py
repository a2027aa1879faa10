"""Rendering a tool's edit as numbered, coloured lines."""

from collections.abc import Iterable

from craze.client.display.tools import DiffLine, hunks
from craze.system.units import counted
from craze.tui.text.spans import DIM, ERR, FAINT, OK, Line, Style, clip, pad
from protocol.control.tools import Diff
from protocol.text import KIB, size

_WIDEST = 140
_STYLES = {"+": Style("ok", "added"), "-": Style("err", "removed")}


def tally(diffs: Iterable[Diff]) -> Line:
    """Render the total of lines added and removed."""
    added, removed = (
        sum(each) for each in zip(*((d.added, d.removed) for d in diffs), strict=True)
    )
    return tally_of(added, removed)


def tally_of(added: int, removed: int) -> Line:
    return (OK(f"+{added}"), DIM(" "), ERR(f"−{removed}"))


def diff_lines(diff: Diff, width: int, limit: int | None = None) -> tuple[list[Line], str]:
    """Return the diff's lines, and words for what was left out, such as "2 more hunks".

    With `limit`, only that many lines of the first hunk are rendered.
    """
    if diff.truncated:
        kib = max(size(diff.old_text), size(diff.new_text)) / KIB
        return [(DIM(f"diff too large ({kib:.0f} KiB)"),)], ""
    if not (every := hunks(diff)):
        return [], ""
    shown = every if limit is None else [every[0][:limit]]
    digits = len(str(max(line.number for hunk in shown for line in hunk) or ""))
    lines: list[Line] = []
    for hunk in shown:
        lines += [(FAINT("⋮".rjust(digits)),), *(numbered(line, digits, width) for line in hunk)]
    if more := len(every) - len(shown):
        return lines[1:], counted(more, "more hunk")
    more = len(every[0]) - len(shown[0])
    return lines[1:], counted(more, "more line") if more else ""


def numbered(line: DiffLine, digits: int, width: int) -> Line:
    number, text = f"{line.number:>{digits}} " if digits else "", f"{line.sign} {line.text}"
    if (style := _STYLES.get(line.sign)) is None:
        return clip((FAINT(number), DIM(text)), width)
    spans = clip((Style("dim", style.bg)(number), style(text)), width)
    return spans if len(text) + digits >= _WIDEST else pad(spans, min(width, _WIDEST), style)
