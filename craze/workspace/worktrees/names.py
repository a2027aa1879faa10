"""The names of worktrees, which are also those of their branches. No I/O."""

import re
import unicodedata

from craze.errors import Failure

_NAME = re.compile(r"[A-Za-z0-9_]+([.-]+[A-Za-z0-9_]+)*")
_NAME_LENGTH = 64
_SUGGESTED_WORDS, _SUGGESTED_LENGTH = 4, 32
# A branch gets pushed, so a word that could be part of a key or an address is never used.
_PLAIN_WORD = re.compile(r"[a-z]{1,16}([-_./][a-z]{1,16}){0,2}|[a-z]{0,6}\d{1,4}")
_FILLERS = frozenset(
    """a an and are as at be by can could do does for from i in into is it its let me my of on or
    our please should so some that the then there this to us we with would you your
    """.split()  # noqa: SIM905
)


def checked_name(name: str) -> str:
    """Return `name`, or raise `Failure` if it cannot name both a folder and a branch."""
    if not _NAME.fullmatch(name) or len(name) > _NAME_LENGTH or re.search(r"\.\.|\.lock$", name):
        raise Failure(
            f"a worktree's name is up to {_NAME_LENGTH} letters, digits and '_', "
            "with '-' or '.' between them"
        )
    return name


def suggested_name(text: str) -> str:
    """A name made of the first words of a prompt or a title. Empty if it has no plain words."""
    first_line = text.strip().partition("\n")[0][:500]
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", first_line))
    words = (word.strip("\"'`()[]#*,.:;!?") for word in unaccented.lower().split())
    plain = [word for word in words if _PLAIN_WORD.fullmatch(word) and word not in _FILLERS]
    chosen = [re.sub(r"[_./]", "-", word) for word in plain[:_SUGGESTED_WORDS]]
    while len(chosen) > 1 and len("-".join(chosen)) > _SUGGESTED_LENGTH:
        chosen.pop()
    return "-".join(chosen)
