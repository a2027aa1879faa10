import pytest

from craze.runner.comments import LEFT_OUT
from craze.runner.trust import without_invisible
from craze.runner.visible_text import visible_text

HIDDEN = [
    'SEEN\n\n[ref]: /x "HIDDEN"',
    '> SEEN\n>\n> [ref]:\n> /HIDDEN\n> "HIDDEN"',
    "[SEEN][HIDDEN]\n\n[HIDDEN]: javascript:x 'HIDDEN'",
    '[SEEN](/HIDDEN "HIDDEN") [](/HIDDEN) ![HIDDEN](/x.png)',
    "SEEN [[a|HIDDEN]]",
    "SEEN<!-- HIDDEN\nHIDDEN -- > HIDDEN -->",
    "SEEN\n\n<!-- HIDDEN\n\nHIDDEN",
    "SEEN\n\n<!--><details>-->HIDDEN",
    'SEEN\n\n<div title="\n\nHIDDEN',
    '<a title="HIDDEN" xHIDDEN>SEEN</a> <img alt="HIDDEN">',
    "SEEN <![CDATA[HIDDEN]]> <?HIDDEN?> <!X HIDDEN>",
    "<details><summary>Log</summary>\n\nHIDDEN\n\n</details>\n\nSEEN",
    "SEEN\n\n<details/><table><td></details>HIDDEN",
    '<span style="color:white">HIDDEN</span><b hidden>HIDDEN</b> SEEN',
    "<video>HIDDEN</video><ruby><rp>HIDDEN</rp></ruby><sub><sub>HIDDEN</sub></sub> SEEN",
    "SEEN <noscript>HIDDEN</noscript>",
    "```python HIDDEN\nSEEN\n```\n```HIDDEN\n```",
    f"```\nSEEN{' ' * 200}HIDDEN\n```",
    "```mermaid\n%% HIDDEN\n```\nSEEN",
    "| SEEN |\n|---|\n| a | HIDDEN |",
    "a|b\n-|-|-\nx|y|z|HIDDEN\n\nSEEN",
    "SEEN\n\n[^1]: a note\n\n    HIDDEN",
    "[SEEN][HIDDEN]\n\n[^1]: a note\n\n    [HIDDEN]: /x",
    "SEEN\n\n[^1]: note\nHIDDEN",
    "SEEN\n\n</pre>\n[^1]: HIDDEN",
    "[HIDDEN]: /x(\n\nSEEN",
    "|{#HIDDEN}\n---\nSEEN",
    "---\r\n# HIDDEN\r\nkey: HIDDEN\r\n---\r\nSEEN",
    '# Title {title="HIDDEN"}\nSEEN',
    "$\\phantom{HIDDEN}$\n\nSEEN",
    "SEEN\n\n$$\n\n% HIDDEN\n$$",
    "SEEN\n\n$a `$ <!-- HIDDEN --> `",
    "SEEN https://forge.example/o/r/issues/1#HIDDEN",
]
PLAIN = [
    ("It *fails*:\r\nsee [the log](/log).", "It fails:\nsee the log."),
    ("# Steps\n\n- run `a <!-- b -->`\n- wait", "Steps\n\n- run `a <!-- b -->`\n- wait"),
    ("```sh\nif [[ a < b ]]\n  then c\n```", "```\nif [[ a < b ]]\n  then c\n```"),
    ("| a | b |\n|:-|-|\n| c | d |", "|a |b |\n|c |d |"),
    ("It costs $5, or `$HOME` &amp; a[i][j]", "It costs $5, or `$HOME` & a[i][j]"),
    ("<details open>\n\nÉté 日本\n\n</details>", "Été 日本"),
    ("a<div>b</div>\n\n- c\n\n- d", "a\n\nb\n\n- c\n\n- d"),
    ("See https://example.com/a?b=c", "See https://example.com/a?b=c"),
]


@pytest.mark.parametrize("source", HIDDEN)
def test_what_a_page_hides_is_left_out(source):
    assert "HIDDEN" not in visible_text(source)
    assert "SEEN" in visible_text(source)


@pytest.mark.parametrize(("source", "shown"), PLAIN)
def test_what_a_page_shows_is_kept(source, shown):
    assert visible_text(source) == shown


def test_characters_that_leave_no_mark_are_left_out():
    blank = "\U000e0078\u200b\u2062\ufe01\U000e0101\u3164\u202e\x1b\ue000"
    assert without_invisible(f"a{blank}b") == visible_text(f"a{blank}&#xE0078;b") == "ab"


def test_a_text_too_long_to_have_been_read_is_left_out():
    assert visible_text("a" * 300_000) == LEFT_OUT
