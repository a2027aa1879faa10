"""Why TOML that looks right is not: what a web page, a chat or a word processor puts into it."""

import re

_LINE = re.compile(r"\(at line (\d+), column (\d+)\)$")
_LOOKALIKES = {
    "\0": "a NUL, so this is not UTF-8 text",
    "```": "a Markdown code fence",
    "[\xa0\u2000-\u200d\u202f\u2060\u3000\ufeff]": "a no-break or invisible space",
    "[“”‘’„]": "a curly quote",
}


def hidden_cause(text: str, error: Exception) -> str:
    """What stands where `tomllib` gave up, to end its message with, or `""`. It quotes nothing."""
    if place := _LINE.search(str(error)):
        rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :]
        for pattern, name in _LOOKALIKES.items():
            if re.match(pattern, rest):
                return f", which is {name}"
    return ""
