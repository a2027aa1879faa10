"""Styled spans, and operations on a line, which is a tuple of them. Widths are in cells."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from craze.system.terminal_text import cells, cut_cells, strip_controls


class ClickTarget(NamedTuple):
    """Names something on screen that can be clicked or focused."""

    kind: str
    id: str = ""


class Style(NamedTuple):
    """How text looks. `fg` and `bg` name roles in the theme, never colours."""

    fg: str = "fg"
    bg: str = ""
    bold: bool = False
    italic: bool = False
    underline: bool = False
    strike: bool = False
    link: str = ""

    def __call__(self, text: str, target: ClickTarget | None = None) -> "TextSpan":
        """Make a span. Controls are stripped here, so that no text can command the terminal."""
        if not text.isprintable():
            text = strip_controls(text).replace("\n", " ").replace("\t", "    ")
        return TextSpan(text, self, target)


class TextSpan(NamedTuple):
    text: str
    style: Style
    target: ClickTarget | None = None


Line: TypeAlias = tuple[TextSpan, ...]

PLAIN = Style()
DIM = Style("dim")
FAINT = Style("faint")
BORDER = Style("border")
BRIGHT = Style("bright")
STRONG = Style("bright", bold=True)
ACCENT = Style("accent")
HEADING = Style("accent", bold=True)
TEAL = Style("teal")
OK = Style("ok")
WARN = Style("warn")
ERR = Style("err")
PURPLE = Style("purple")


def plain(line: Iterable[TextSpan]) -> str:
    return "".join(span.text for span in line)


def width_of(line: Iterable[TextSpan]) -> int:
    return sum(cells(span.text) for span in line)


def clip(line: Line, width: int, mark: str = "…") -> Line:
    """Return `line` if it fits, or else its start followed by `mark`."""
    if width_of(line) <= width:
        return line
    kept, room = [], width - len(mark)
    for span in line:
        if cells(span.text) > room:
            if room >= 0:
                kept.append(span._replace(text=cut_cells(span.text, room, "") + mark))
            break
        kept.append(span)
        room -= cells(span.text)
    return tuple(kept)


def pad(line: Line, width: int, style: Style = PLAIN) -> Line:
    """Return `line` padded or clipped to exactly `width`."""
    line = clip(line, width)
    gap = width - width_of(line)
    return (*line, style(" " * gap)) if gap > 0 else line


def spread(left: Line, right: Line, width: int) -> Line:
    """Put `left` and `right` at the two edges. If they do not fit, `left` is clipped."""
    room = width - width_of(right) - 2
    if not right or room < 4:
        return clip(left, width)
    return (*pad(left, room), PLAIN("  "), *right)


def joined(parts: Iterable[Sequence[TextSpan]], separator: TextSpan) -> Line:
    """Join the parts that are not empty with `separator`."""
    return tuple(span for part in parts if part for span in (separator, *part))[1:]


def split_at(line: Line, column: int) -> tuple[Line, Line]:
    """Split `line` before `column`. A wide character across the split goes to the right."""
    for index, span in enumerate(line):
        if cells(span.text) > column:
            head = cut_cells(span.text, column, "")
            left, right = span._replace(text=head), span._replace(text=span.text[len(head) :])
            return (*line[:index], left), (right, *line[index + 1 :])
        column -= cells(span.text)
    return line, ()


def restyled(line: Line, change: Callable[[Style], Style]) -> Line:
    return tuple(span._replace(style=change(span.style)) for span in line)


def on_background(line: Line, role: str) -> Line:
    return restyled(line, lambda style: style._replace(bg=role))


def marked(line: Line, start: int, end: int, role: str = "selection") -> Line:
    """Give the columns from `start` up to `end` another background."""
    rest, after = split_at(line, end)
    before, middle = split_at(rest, start)
    return (*before, *on_background(middle, role), *after)


def with_target(line: Line, target: ClickTarget) -> Line:
    """Set `target` on every span that has none of its own."""
    return tuple(span if span.target else span._replace(target=target) for span in line)


def overlaid(line: Line, column: int, top: Line) -> Line:
    """Draw `top` over `line`, from `column` on."""
    end = column + width_of(top)
    covered, after = split_at(line, end)
    if after and width_of(covered) < end:
        after = (PLAIN(" "), *split_at(line, end + 1)[1])
    return (*pad(split_at(line, column)[0], column), *top, *after)


def span_at(line: Line, column: int) -> TextSpan | None:
    return next(iter(split_at(line, column)[1]), None)


def rule(width: int, left: Line = (), right: Line = (), style: Style = BORDER) -> Line:
    """Draw a horizontal line, with an optional label near each end."""
    end = (PLAIN(" "), *clip(right, width - 6), style(" ─")) if right else ()
    room = width - width_of(end) - 4
    start = (style("─ "), *clip(left, room), PLAIN(" ")) if left and room > 3 else ()
    return (*start, style("─" * (width - width_of(start) - width_of(end))), *end)
