"""What the agent is given of an outsider's text, held to what Gitea itself renders."""

import os
import random
import re
from html.parser import HTMLParser

import pytest

from craze.runner.visible_text import visible_text
from tests.forge_real.project import Project
from tests.runner.test_visible_text import HIDDEN, PLAIN

PIECES = [
    *["\n"] * 6,
    *["\n\n", " ", "W", "W"] * 4,
    *["    ", "  ", "\t", "\r", "\u00a0", "\x0b", "\x0c", "\u200b", "\\", '"', "'", "(", ")", "`"],
    *["``", "\n```", "\n~~~", "\n> ", "\n- ", "\n1. ", "\n# ", "\n: ", "\n---\n", "\n===\n", "|"],
    *["\n|-|\n", "\n-|-|-\n", "$", "$$", "[", "]", "![", "](", '](/x "', '")', "[[", "]]", "*"],
    *[
        "[W]: /x",
        '\n[r]: /x "W"',
        "[^1]",
        "\n[^1]: ",
        "{#W}",
        "<!-- W -->",
        "<!--",
        "-->",
        "<",
        ">",
    ],
    *['<a title="W">', '<a title="', "<details>", "</details>", "<div>", "</div>", "<pre>", "<?"],
    *["</pre>", "<table><td>", "<video>", "</video>", "<!X ", "`<!-- W -->`", "&", "<object>"],
]


class Visible(HTMLParser):
    """Gitea's HTML has been through its sanitizer, so it is well formed."""

    def __init__(self, page):
        super().__init__()
        self.text, self._hiding = "", []
        self.feed(page)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.text += " " if tag == "div" else ""
        if tag in ("details", "video") and "open" not in dict(attributes):
            self._hiding.append(tag)

    def handle_endtag(self, tag):
        if self._hiding[-1:] == [tag]:
            self._hiding.pop()

    def handle_data(self, data):
        self.text += "" if self._hiding else data


@pytest.fixture(scope="module")
def rendered(gitea):
    project = Project(gitea)

    def render(source):
        asked = {"text": source, "mode": "comment"}
        headers = {"authorization": f"token {project.token}"}
        reply = gitea.http.post(f"/repos/{project.repo}/markdown", json=asked, headers=headers)
        return Visible(reply.raise_for_status().text).text

    return render


def words(text):
    return set(re.findall(r"w\d+w|SEEN|HIDDEN", text))


def test_the_tables_agree_with_gitea(rendered):
    for source in HIDDEN:
        assert words(visible_text(source)) <= words(rendered(source)), source
    for source, _ in PLAIN:
        assert re.findall(r"\w+", visible_text(source)) == re.findall(r"\w+", rendered(source))


def test_no_mix_of_markup_gives_the_agent_a_word_that_gitea_hides(rendered):
    chance, unseen = random.Random(int(os.environ.get("SEED", 1))), []
    for _ in range(int(os.environ.get("MIXES", 1000))):
        mix = "".join(chance.choices(PIECES, k=chance.randint(3, 14)))
        source = re.sub("W", lambda word: f"w{word.start()}w", mix)
        if (given := words(visible_text(source))) and (extra := given - words(rendered(source))):
            unseen.append((source, extra))
    assert not unseen, "\n".join(map(repr, sorted(unseen, key=lambda each: len(each[0]))[:30]))
