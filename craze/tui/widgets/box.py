"""A titled border around some lines."""

from craze.tui.frames import Frame
from craze.tui.text.spans import DIM, FAINT, HEADING, Line, Style, pad, rule


def box(title: str | Line, body: Frame, width: int, footer: str = "", edge: Style = FAINT) -> Frame:
    """`body` is drawn in `width - 4` cells."""
    heading = (HEADING(title),) if isinstance(title, str) else title
    frame = Frame([(edge("╭"), *rule(width - 2, heading, style=edge), edge("╮"))])
    cursor = (body.cursor[0] + 2, body.cursor[1]) if body.cursor else None
    frame.add(
        Frame([(edge("│ "), *pad(line, width - 4), edge(" │")) for line in body.lines], cursor)
    )
    while " · " in footer and len(footer) > width - 8:  # The last hints are the way out.
        footer = footer.partition(" · ")[2]
    bottom = rule(width - 2, right=(DIM(footer),) if footer else (), style=edge)
    frame.lines.append((edge("╰"), *bottom, edge("╯")))
    return frame
