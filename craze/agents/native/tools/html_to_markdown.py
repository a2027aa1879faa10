"""Turns the HTML on its input into Markdown: `URL CHARSET`.

It is a program of its own because a strange page can take very long to parse, and only a process
can be stopped in the middle of that.
"""

import sys
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

_NOT_CONTENT = "script, style, noscript, template, svg, iframe, nav, img[src^='data:']"


def markdown_of(html: bytes, url: str, charset: str) -> str:
    page = BeautifulSoup(html, "html.parser", from_encoding=charset or None)
    for tag in page.select(_NOT_CONTENT):
        tag.extract()
    for name in ("href", "src"):
        for tag in page.select(f"[{name}]"):
            with suppress(ValueError):
                tag[name] = urljoin(url, str(tag[name]))
    converter = MarkdownConverter(heading_style="atx", escape_underscores=False)
    try:
        return str(converter.convert_soup(page)).strip()
    except RecursionError:  # Tags that are never closed nest without end.
        return page.get_text("\n", strip=True)


if __name__ == "__main__":
    markdown = markdown_of(sys.stdin.buffer.read(), sys.argv[1], sys.argv[2])
    sys.stdout.buffer.write(markdown.encode(errors="replace"))
