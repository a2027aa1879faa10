"""Rendering Markdown, tables included, as styled lines. Importing this loads the parser."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

from craze.client.display.markdown_chunks import Chunk
from craze.tui.text.code import code_block
from craze.tui.text.spans import (
    ACCENT,
    BORDER,
    DIM,
    FAINT,
    PLAIN,
    Line,
    Style,
    TextSpan,
    joined,
    plain,
    width_of,
)
from craze.tui.text.wrap import hanging, with_prefix, wrap

_NARROWEST_COLUMN = 6
PROSE_CELLS = 100
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_BULLETS = "•◦▪"
_BOXES = {"[ ] ": "○ ", "[x] ": "✓ ", "[X] ": "✓ "}


def chunk_lines(chunk: Chunk, width: int) -> tuple[Line, ...]:
    if chunk.language is None:
        lines = _blocks(Node(_PARSER.parse(chunk.source)).children, width, PLAIN, 0)
    else:
        lines = code_block(chunk.source, chunk.language, width)
    return ((), *lines) if chunk.spaced else tuple(lines)


def _blocks(nodes: Sequence[Node], width: int, style: Style, depth: int) -> list[Line]:
    lines: list[Line] = []
    for node in nodes:
        if lines and not depth:
            lines.append(())
        lines += _block(node, max(width, 8), style, depth)
    return lines


def _block(node: Node, width: int, style: Style, depth: int) -> list[Line]:
    match node.type:
        case "heading":
            return _paragraph(node, width, Style("ok", bold=True, underline=node.tag == "h1"))
        case "bullet_list" | "ordered_list":
            return _list(node, width, style, depth)
        case "blockquote":
            quoted = _blocks(node.children, width - 2, DIM._replace(italic=True), depth)
            return with_prefix(FAINT("│ "), quoted)
        case "fence" | "code_block":
            return code_block(node.content, node.info.strip().partition(" ")[0], width)
        case "hr":
            return [(BORDER("─" * min(width, PROSE_CELLS)),)]
        case "table":
            return _table(node, width)
    return _paragraph(node, width, style)


def _paragraph(node: Node, width: int, style: Style) -> list[Line]:
    lines: list[list[TextSpan]] = [[]]
    for span in _inline(node, style):
        if span is None:
            lines.append([])
        else:
            lines[-1].append(span)
    return [row for line in lines for row in wrap(tuple(line), min(width, PROSE_CELLS))]


def _list(node: Node, width: int, style: Style, depth: int) -> list[Line]:
    lines: list[Line] = []
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        mark = f"{number}. " if node.type == "ordered_list" else f"{_BULLETS[depth % 3]} "
        mark = _pop_checkbox(item) or mark
        body = _blocks(item.children, width - len(mark), style, depth + 1)
        lines += hanging((ACCENT(mark),), body or [()])
    return lines


def _pop_checkbox(item: Node) -> str:
    """Remove a task list's `[x]` from the item's text, and return its glyph, or `""`."""
    first = next((node for node in item.walk() if not node.children), item)
    if first.type != "text" or not first.token or first.content[:4] not in _BOXES:
        return ""
    box, first.token.content = first.content[:4], first.content[4:]
    return _BOXES[box]


def _table(node: Node, width: int) -> list[Line]:
    rows = [row.children for section in node.children for row in section.children]
    aligns = [str(cell.attrs.get("style", "")).partition(":")[2] for cell in rows[0]]
    return _fit_table([[_cell(cell) for cell in row] for row in rows], aligns, width)


def _cell(node: Node) -> Line:
    style = Style("bright", bold=True) if node.type == "th" else PLAIN
    return tuple(span for span in _inline(node, style) if span)


def _inline(parent: Node, style: Style) -> Iterator[TextSpan | None]:
    """Yield the spans of a paragraph, with None for each line break."""
    for node in parent.children:
        match node.type:
            case "text":
                yield style(node.content)
            case "softbreak" | "hardbreak":
                yield None
            case "code_inline":
                yield style._replace(fg="accent")(node.content)
            case "strong" if node.markup == "__":  # This is usually a Python name, not emphasis.
                yield from (style("__"), *_inline(node, style), style("__"))
            case "strong":
                bright = "bright" if style.fg == "fg" else style.fg
                yield from _inline(node, style._replace(fg=bright, bold=True))
            case "em":
                yield from _inline(node, style._replace(italic=True))
            case "s":
                yield from _inline(node, style._replace(strike=True))
            case "link" | "image":
                yield from _link(node, style)
            case _:
                yield from _inline(node, style)


def _link(node: Node, style: Style) -> Iterator[TextSpan | None]:
    """Yield a link's label and then its address, since the agent's label could mislead."""
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    clickable = address if address.startswith(("http://", "https://")) else ""
    label = list(_inline(node, style._replace(fg="teal", underline=True, link=clickable)))
    yield from label
    if address and address != plain(span for span in label if span):
        yield DIM(f" ({address})")


def _fit_table(rows: Sequence[Sequence[Line]], aligns: Sequence[str], width: int) -> list[Line]:
    """Render a table within `width`, wrapping its widest columns. The first row is the header."""
    natural = [max(1, *map(width_of, column)) for column in zip(*rows, strict=True)]
    room = width - 3 * len(natural) - 1
    if sum(min(size, _NARROWEST_COLUMN) for size in natural) > room:
        return _records(rows, width)
    limit = next(n for n in range(room, 0, -1) if sum(min(size, n) for size in natural) <= room)
    widths = [min(size, limit) for size in natural]
    head, *body = (_table_row(row, widths, aligns) for row in rows)
    between = [_edge("├┼┤", widths)] if any(len(row) > 1 for row in body) else []
    lines = [line for row in body for line in (*between, *row)][len(between) :]
    return [_edge("╭┬╮", widths), *head, _edge("├┼┤", widths), *lines, _edge("╰┴╯", widths)]


def _edge(corners: str, widths: Sequence[int]) -> Line:
    return (FAINT(corners[0] + corners[1].join("─" * (size + 2) for size in widths) + corners[2]),)


def _table_row(row: Sequence[Line], widths: Sequence[int], aligns: Sequence[str]) -> list[Line]:
    wrapped = zip_longest(*map(wrap, row, widths), fillvalue=())
    return [
        (FAINT("│ "), *joined(map(_aligned, cells, widths, aligns), FAINT(" │ ")), FAINT(" │"))
        for cells in wrapped
    ]


def _aligned(cell: Line, width: int, align: str) -> Line:
    gap = width - width_of(cell)
    before = {"right": gap, "center": gap // 2}.get(align, 0)
    return (PLAIN(" " * before), *cell, PLAIN(" " * (gap - before)))


def _records(rows: Sequence[Sequence[Line]], width: int) -> list[Line]:
    """Render a table that is too wide for columns, with each row as lines of `heading: value`."""
    lines: list[Line] = []
    for row in rows[1:]:
        lines.append(())
        for heading, cell in zip(rows[0], row, strict=True):
            lines += wrap((*heading, FAINT(": "), *cell), width)
    return lines[1:] or wrap(joined(rows[0], FAINT(" │ ")), width)
