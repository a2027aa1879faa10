"""Which characters leave a mark on a page. The others can carry text that no reader sees."""

import re
import unicodedata

_BLANK_LETTERS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


def is_drawn(character: str) -> bool:
    if unicodedata.category(character).startswith("C"):
        return character in "\n\t"
    return not _BLANK_LETTERS.match(character)


def drawn(text: str) -> str:
    """`text` without the characters that leave no mark. A title needs no more than this."""
    return "".join(filter(is_drawn, text))
