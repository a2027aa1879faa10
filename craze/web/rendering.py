"""Turning templates, Markdown and code into HTML in which an agent's text stays text."""

import posixpath
import re
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import jinja2
import pygments
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments.formatters.html import HtmlFormatter

from craze.client.display.lexers import language_of, lexer_for
from craze.client.display.markdown_chunks import Chunk, chunks
from craze.client.display.tools import DiffLine, hunks
from craze.fleet.search.hits import TranscriptHit
from craze.store.paths import display_path
from craze.system import units
from craze.system.ids import short_id
from craze.system.terminal_text import spell_escapes, strip_controls, text_lines
from craze.web.screen import session_url
from protocol.control.tools import Diff

_LONGEST_LINE = 400  # Some lexers take quadratic time.
_OPENABLE = re.compile(r"https?://|mailto:", re.IGNORECASE)
_PLAIN_WORD = re.compile(r"(?!craze\b)[a-z']+[.,:;]?(\s|$)")
_FORMATTER = HtmlFormatter(nowrap=True, classprefix="t-")


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)


def macros(template: str) -> Any:
    """A template's macros, as functions that return HTML."""
    return _TEMPLATES.get_template(template).module


def sentence(text: str) -> str:
    """`text` with a capital first, unless it begins with a name such as an id or a path."""
    return text[0].upper() + text[1:] if _PLAIN_WORD.match(text) else text


def highlighted_lines(lines: Sequence[str], language: str) -> list[Markup]:
    """Each of `lines` as HTML, coloured if the language is known."""
    lines = [spell_escapes(line) for line in lines]
    lexer = lexer_for(language.lower()) if language else None
    if lexer and max(map(len, lines), default=0) <= _LONGEST_LINE:
        source = strip_controls("".join(f"{line}\n" for line in lines))
        coloured = pygments.highlight(source, lexer, _FORMATTER).split("\n")[:-1]
        if len(coloured) == len(lines):  # A few lexers drop what they do not expect.
            return [Markup(line) for line in coloured]
    return [escape(strip_controls(line)) for line in lines]


def markdown(text: str) -> Markup:
    return Markup().join(markdown_pieces(text))


def markdown_pieces(text: str) -> list[Markup]:
    """The HTML of `text` in pieces, of which only the last changes as the text grows."""
    return [_piece(chunk) for chunk in chunks(strip_controls(text))]


@lru_cache(maxsize=2048)
def _piece(chunk: Chunk) -> Markup:
    if chunk.language is None:
        return Markup(strip_controls(_MARKDOWN.render(chunk.source)))  # An entity can spell one.
    return _code_block(chunk.source, chunk.language)


def _code_block(source: str, language: str) -> Markup:
    code = Markup("\n").join(highlighted_lines(text_lines(source), language))
    return Markup('<pre class="code" tabindex="0"><code>{}</code></pre>').format(code)


@lru_cache(maxsize=64)
def _coloured_hunks(diff: Diff) -> list[list[tuple[DiffLine, Markup]]]:
    language = language_of(diff.path)
    return [
        list(zip(hunk, highlighted_lines([line.text for line in hunk], language), strict=True))
        for hunk in hunks(diff)
    ]


def _marked(hit: TranscriptHit) -> Markup:
    html, done = Markup(), 0
    for match in hit.matches:
        before, found = hit.snippet[done : match.start], hit.snippet[match.start : match.end]
        html, done = html + Markup("{}<mark>{}</mark>").format(before, found), match.end
    return Markup(strip_controls(html + hit.snippet[done:]))


def _link_open(_: object, tokens: Sequence[Token], at: int, *__: object) -> str:
    """Only an address on the web is a link. Any other, such as a script's or a file's, is text."""
    href = str(tokens[at].attrGet("href"))
    if not _OPENABLE.match(href):
        return "<a>"
    return f'<a href="{escape(href)}" target="_blank" rel="noopener noreferrer">'


def _cell_open(_: object, tokens: Sequence[Token], at: int, *__: object) -> str:
    """The content security policy allows no `style`, so a cell's alignment becomes a class."""
    side = str(tokens[at].attrGet("style") or "").removeprefix("text-align:")
    return f'<{tokens[at].tag} class="{side}">'


def _fence(_: object, tokens: Sequence[Token], at: int, *__: object) -> str:
    # As a plain string, since adding `Markup` to the parser's output would escape all of that.
    return str(_code_block(tokens[at].content, tokens[at].info.strip().partition(" ")[0]))


def _markdown_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
    parser.enable(["table", "strikethrough"]).disable("image")
    rules: dict[str, Callable[..., str]] = {
        "link_open": _link_open,
        "th_open": _cell_open,
        "td_open": _cell_open,
        "fence": _fence,
        "code_block": _fence,
        "table_open": lambda *_: '<table tabindex="0">',
    }
    for name, rule in rules.items():
        parser.add_render_rule(name, rule)
    return parser


def _without_controls(value: object) -> object:
    """Escaping leaves the characters that reverse text, and they could disguise a command."""
    return strip_controls(value) if type(value) is str else value


_MARKDOWN = _markdown_parser()
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("craze.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_without_controls,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals["session_url"] = session_url
_TEMPLATES.filters.update(
    markdown=markdown,
    marked=_marked,
    hunks=_coloured_hunks,
    path=display_path,
    folder=posixpath.basename,
    short=short_id,
    counted=units.counted,
    tokens=units.tokens,
    dollars=units.dollars,
    ago=lambda then: "now" if time.time() - then < 60 else units.age(time.time() - then),
    sentence=sentence,
)
