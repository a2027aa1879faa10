"""Reduces an outsider's Markdown to the text that its page shows. No I/O.

The member who labelled the issue approved only what they could see, so the agent gets only that.

markdown-it renders the source, and only the text of the result is kept. So comments, link
definitions, addresses, titles, descriptions of images, a fence's info and surplus cells all go.

A forge's Markdown has extensions that markdown-it lacks, and a browser repairs bad HTML in its own
way. Where the two could read the source differently, the block is left out. If the difference
could reach past the block, so is everything after it.
"""

import html
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.common.html_re import close_tag, open_tag
from markdown_it.common.utils import normalizeReference
from markdown_it.rules_block import table
from markdown_it.token import Token

from craze.runner.comments import LEFT_OUT
from craze.runner.trust import without_invisible
from protocol.text import KIB

_SOURCE_CHARS = 256 * KIB
_LEFT_OUT_TOKEN = Token("html_block", "", 0, content=f"<p>{LEFT_OUT}</p>")

_FRONT_MATTER = re.compile(r"\A\s*-{3,}[^\S\n]*\n.*?^[^\S\n]*-{3,}[^\S\n]*$", re.DOTALL | re.M)
_DEFINED_LABEL = re.compile(r"\[([^\[\]]{1,999})\]:")
# A footnote, a definition list or displayed mathematics: a forge nests these by its own rules.
_FOREIGN_BLOCK = re.compile(r"^[ \t>]*(\[\^[^\]\n]*\]:|:[ \t]|\$\$|\\\[)", re.MULTILINE)
_MAY_OPEN_BLOCK = re.compile(r"<[A-Za-z/!?]|```|~~~|\$\$")
_DELIMITER_ROW = re.compile(r"\n(?=[^\n]*-)[ \t|:-]+$", re.MULTILINE)
_FORMULA_END = re.compile(r"\$(?![A-Za-z0-9])|\\\)")
_MARKDOWN_THAT_HIDES = re.compile(r"[\[$|{`]|~~~")
_DIAGRAM_FENCES = re.compile(r"math|mermaid|geojson|topojson|stl", re.IGNORECASE)

_TAG = f"{open_tag}|{close_tag}".replace(r"\s", r"[ \t\n]")
_PIECE = re.compile(rf"[^<]+|<(?![A-Za-z/!?])|{_TAG}|<!--(?!-?>)(?:(?!--!>).)*?-->", re.DOTALL)
_TAG_NAME = re.compile(r"</?([A-Za-z][A-Za-z0-9-]*)")
_HIDING_ATTRIBUTE = re.compile(r"\s(hidden|style|color|size|popover)\b", re.IGNORECASE)
_UNPARSED = re.compile(
    "script|style|title|textarea|xmp|iframe|noembed|noframes|noscript|plaintext|frame|frameset"
)
_HIDING = re.compile(
    "details|video|audio|object|svg|math|rp|rt|template|select|datalist|dialog|canvas|nostyle"
)
_VOID = re.compile("br|hr|img|input|source|wbr|col")
_SHRINKING = ("sub", "sup", "small")
_BLOCK = re.compile("p|div|blockquote|ul|ol|dl|dt|dd|table|details|summary|hr|h[1-6]")
_OPENERS = {"br": "\n", "li": "\n- ", "tr": "\n|", "img": "[image]"}
_CLOSERS = {"td": " |", "th": " |"}
_SHORTENED_LINK = re.compile(r"(://\S{1,200}?/(?:issues|pulls?|commit|compare)/[0-9a-f.]+)\S*")
_PUSHED_OUT_OF_VIEW = re.compile(r"(?<![^\S\n])[^\S\n]{80,}\S.*")


def visible_text(source: str) -> str:
    """The visible text of `source`, with `LEFT_OUT` wherever something may have been hidden."""
    if len(source) > _SOURCE_CHARS:
        return LEFT_OUT
    source = re.sub(r"\r\n?", "\n", source)
    if front := _FRONT_MATTER.match(source):
        rest = "" if _MAY_OPEN_BLOCK.search(front[0]) else source[front.end() :]
        source = f"{LEFT_OUT}\n\n{rest}"
    markdown = _Markdown("commonmark", {"breaks": True, "inline_definitions": True})
    # A forge finds a table only in what would otherwise be a paragraph.
    markdown.block.ruler.before("paragraph", "late_table", table, {"alt": ["paragraph"]})
    # A forge may find a definition where markdown-it sees none, and then hide its label.
    labels = map(normalizeReference, _DEFINED_LABEL.findall(source))
    found = {"references": {label: {"href": "", "title": ""} for label in labels}}
    tokens = [*_plain_blocks(markdown.parse(source, found))]
    page = _PageText()
    page.read(markdown.renderer.render(tokens, markdown.options, {}))
    return page.text


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        """Accept every link. A forge hides a bad address, where markdown-it would show it."""
        return True


def _plain_blocks(tokens: list[Token]) -> Iterator[Token]:
    """Yield the tokens that every forge reads as markdown-it does, and a gap for the others."""
    for before, token in zip([_LEFT_OUT_TOKEN, *tokens], tokens, strict=False):
        is_unclear = token.type == "inline" and _may_render_differently(token, before)
        if _is_foreign(token) or (is_unclear and _MAY_OPEN_BLOCK.search(token.content)):
            yield _LEFT_OUT_TOKEN
            return
        if is_unclear or (token.type == "fence" and _DIAGRAM_FENCES.search(token.info)):
            yield _LEFT_OUT_TOKEN
        elif token.type != "definition":
            yield token


def _is_foreign(token: Token) -> bool:
    """Whether a forge may begin a block of another kind here, whose end is not known."""
    match token.type:
        case "definition":
            return bool(token.meta["label"].startswith("^"))
        case "inline":
            return bool(_FOREIGN_BLOCK.search(token.content))
        case "html_block":
            texts = (piece[0] for piece in _pieces(token.content) if not piece[0].startswith("<"))
            return any(map(_MARKDOWN_THAT_HIDES.search, texts))
    return False


def _pieces(page: str) -> Iterator[re.Match[str]]:
    """The texts, tags and comments of some HTML, for as long as it is well formed."""
    at = 0
    while piece := _PIECE.match(page, at):
        yield piece
        at = piece.end()


def _may_render_differently(inline: Token, opener: Token) -> bool:
    """Whether it may be a heading with attributes, a table, a definition or a formula."""
    source = inline.content
    if opener.type == "heading_open" and source.rstrip("# \t").endswith("}"):
        return True
    if _DELIMITER_ROW.search(source) or (source.startswith("[") and "]:" in source):
        return True
    prose = (each.content for each in inline.children or () if each.type == "text")
    may_begin = "\\(" in source or any("$" in text for text in prose)
    return may_begin and any(map(_has_formula_commands, source.split("\n")))


def _has_formula_commands(line: str) -> bool:
    """Whether a line may hold a formula whose commands could hide text."""
    start = re.search(r"\$|\\\(", line)
    ends = [end.start() for end in _FORMULA_END.finditer(line)]
    return bool(start and ends and re.search(r"[\\%`<\[\]]", line[start.end() : ends[-1]]))


class _PageText:
    """Collects the visible text of HTML, with Markdown's marks for code, lists and tables."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._hiding: list[str] = []
        """The elements that are open, from the outermost one that hides its content."""
        self._shrunk = 0
        self._in_code = self._in_block = False

    @property
    def text(self) -> str:
        return re.sub(r"\n{3,}", "\n\n", without_invisible("".join(self._parts))).strip()

    def read(self, page: str) -> None:
        """Read `page` up to any malformed HTML, or an element such as `script` that is not HTML."""
        at = 0
        for piece in _pieces(page):
            if tag := _TAG_NAME.match(piece[0]):
                if _UNPARSED.fullmatch(name := tag[1].lower()):
                    break
                if piece[0].startswith("</"):
                    self._close(name)
                else:
                    self._open(name, piece[0])
            elif not (self._hiding or piece[0].startswith("<!--")):
                self._write(html.unescape(piece[0]))
            at = piece.end()
        if at < len(page):
            self._parts.append(f"\n\n{LEFT_OUT}")

    def _open(self, name: str, tag: str) -> None:
        if self._hiding or self._hides(name, tag):
            if not self._hiding:
                self._parts.append(LEFT_OUT)
            if not _VOID.fullmatch(name):
                self._hiding.append(name)
        elif name in _SHRINKING:
            self._shrunk += 1
        elif name in ("pre", "code"):
            self._mark_code(name, is_opening=True)
        elif _BLOCK.fullmatch(name) and self._parts[-1:] != [_OPENERS["li"]]:
            self._parts.append("\n\n")
        else:
            self._parts.append(_OPENERS.get(name, ""))

    def _close(self, name: str) -> None:
        if self._hiding:
            if self._hiding[-1] == name:
                self._hiding.pop()
        elif name in _SHRINKING:
            self._shrunk = max(self._shrunk - 1, 0)
        elif name in ("pre", "code"):
            self._mark_code(name, is_opening=False)
        else:
            self._parts.append("\n\n" if _BLOCK.fullmatch(name) else _CLOSERS.get(name, ""))

    def _hides(self, name: str, tag: str) -> bool:
        if name in _SHRINKING and self._shrunk:
            return True
        if re.fullmatch(r'<details open>|<t[hd] style="text-align:\w+">', tag):
            return False
        return bool(_HIDING.fullmatch(name) or _HIDING_ATTRIBUTE.search(tag))

    def _mark_code(self, name: str, *, is_opening: bool) -> None:
        if name == "pre":
            self._in_block = is_opening
            self._parts.append("\n```\n" if is_opening else "```\n\n")
        else:
            self._in_code = is_opening
            self._parts.append("" if self._in_block else "`")

    def _write(self, text: str) -> None:
        if self._in_block:
            text = _PUSHED_OUT_OF_VIEW.sub(f" {LEFT_OUT}", without_invisible(text).expandtabs())
        elif text.isspace() and "\n" in text:
            return
        else:
            text = text.removeprefix("\n")
        if not self._in_code:
            text = _SHORTENED_LINK.sub(r"\1", "\n".join(map(_without_wiki_links, text.split("\n"))))
        self._parts.append(text)


def _without_wiki_links(line: str) -> str:
    """Gitea shows only a part of `[[text|address]]`."""
    start, end = line.find("[["), line.rfind("]]")
    return f"{line[:start]}{LEFT_OUT}{line[end + 2 :]}" if 0 <= start < end else line
