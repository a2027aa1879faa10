"""Syntax highlighting. Pygments is loaded by the first block that names a language."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING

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
from craze.tui.text.wrap import text_lines

if TYPE_CHECKING:
    from pygments.lexer import Lexer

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
    if (lexer := _lexer(language.lower()) if language else None) is None:
        return [(PLAIN(text),) for text in texts]
    lines: list[list[TextSpan]] = [[]]
    for kind, text in lexer.get_tokens("\n".join(texts)):
        for index, piece in enumerate(text.split("\n")):
            if index:
                lines.append([])
            if piece:
                lines[-1].append(_style(tuple(kind))(piece))
    return [tuple(line) for line in lines[: len(texts)]]


def language_of(path: str) -> str:
    """Return the language that a file's name suggests, or `""`."""
    name, languages = path.rpartition("/")[2], _languages_by_file_name()
    return languages.get(name) or languages.get(f"*.{name.rpartition('.')[2]}", "")


@cache
def _languages_by_file_name() -> dict[str, str]:
    """Index Pygments' patterns. Its own lookup compiles each of them, which takes too long."""
    from pygments.lexers import get_all_lexers

    languages: dict[str, str] = {}
    for _, aliases, patterns, _ in get_all_lexers(plugins=False):
        for pattern in patterns if aliases else ():
            # Of several languages with one extension, that which is named after it wins.
            if pattern not in languages or pattern.removeprefix("*.") in aliases:
                languages[pattern] = aliases[0]
    return languages


@lru_cache(maxsize=64)
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_all_lexers, get_lexer_by_name

    # Asking for an unknown name would search every installed package for plugins.
    if not any(language in aliases for _, aliases, _, _ in get_all_lexers(plugins=False)):
        return None
    return get_lexer_by_name(language, stripnl=False)


@cache
def _style(kind: tuple[str, ...]) -> Style:
    return _STYLES.get(".".join(kind)) or (_style(kind[:-1]) if kind else PLAIN)
