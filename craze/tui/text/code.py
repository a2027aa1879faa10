"""Syntax highlighting. Pygments is loaded by the first block that names a language."""

from functools import cache

from craze.client.display.lexers import lexer_for
from craze.system.terminal_text import text_lines
from craze.tui.text.spans import (
    ACCENT,
    ERR,
    FAINT,
    OK,
    PLAIN,
    PURPLE,
    TEAL,
    Line,
    Style,
    TextSpan,
    clip,
)

_LONGEST_LINE = 400  # Some lexers take quadratic time, and no screen shows more.
_STYLES = {
    "Comment": Style("dim", italic=True),
    "Keyword": PURPLE,
    "Keyword.Constant": ACCENT,
    "Keyword.Type": TEAL,
    "Operator.Word": PURPLE,
    "Literal.String": OK,
    "Literal.Number": ACCENT,
    "Name.Attribute": ACCENT,
    "Name.Builtin": TEAL,
    "Name.Class": TEAL,
    "Name.Decorator": ACCENT,
    "Name.Function": TEAL,
    "Name.Tag": TEAL,
    "Generic.Deleted": ERR,
    "Generic.Inserted": OK,
    "Generic.Heading": Style("bright", bold=True),
    "Generic.Subheading": TEAL,
    "Generic.Prompt": ACCENT,
}


def code_block(source: str, language: str, width: int) -> list[Line]:
    """Render code beside a vertical bar. Long lines are clipped, since wrapping would mislead."""
    return [(FAINT("│ "), *clip(line, width - 2)) for line in highlighted(source, language)]


def highlighted(source: str, language: str) -> list[Line]:
    texts = [line[:_LONGEST_LINE] for line in text_lines(source)]
    if (lexer := lexer_for(language.lower()) if language else None) is None:
        return [(PLAIN(text),) for text in texts]
    lines: list[list[TextSpan]] = [[]]
    for kind, text in lexer.get_tokens("\n".join(texts)):
        for index, piece in enumerate(text.split("\n")):
            if index:
                lines.append([])
            if piece:
                lines[-1].append(_style(tuple(kind))(piece))
    return [tuple(line) for line in lines[: len(texts)]]


@cache
def _style(kind: tuple[str, ...]) -> Style:
    return _STYLES.get(".".join(kind)) or (_style(kind[:-1]) if kind else PLAIN)
