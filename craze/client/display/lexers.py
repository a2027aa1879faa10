"""Finding the Pygments lexer for a language or a file. Pygments loads at the first call."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pygments.lexer import Lexer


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
def lexer_for(language: str) -> "Lexer | None":
    from pygments.lexers import get_all_lexers, get_lexer_by_name

    # Asking for an unknown name would search every installed package for plugins.
    if not any(language in aliases for _, aliases, _, _ in get_all_lexers(plugins=False)):
        return None
    return get_lexer_by_name(language, stripnl=False)
