"""Telling a prompt's words from flags, where the parser alone would get it wrong."""

import re
from collections.abc import Container, Sequence
from itertools import pairwise

_FLAG = re.compile(r"--?[A-Za-z][A-Za-z0-9_-]*(=.*)?|--", re.DOTALL)
_HELP = ("-h", "--help")


def may_be_mistaken(word: str) -> bool:
    return word in _HELP or (word.startswith("-") and not _FLAG.fullmatch(word))


def complete_worktree_flag(words: Sequence[str]) -> list[str]:
    """`--worktree` takes the next word as its name only if that is one word, and no flag."""
    completed, flags_end = list(words), [*words, "--"].index("--")
    for place, (word, following) in enumerate(pairwise([*words[:flags_end], "--"])):
        if word == "--worktree" and (following.startswith("-") or following.split() != [following]):
            completed[place] = "--worktree="
    return completed


def protect_text(words: Sequence[str], flags_with_values: Container[str]) -> list[str]:
    """The same command line, with its text behind `--` and its values joined to their flags.

    What starts with a dash and cannot be a flag is text, such as `- a bullet`. So is a request
    for help that stands between two words.
    """
    flags: list[str] = []
    text: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            text += rest
        elif word in _HELP or not _FLAG.fullmatch(word):
            text.append(word)
        elif word in flags_with_values and (value := next(rest, None)) is not None:
            is_text = may_be_mistaken(value) and value not in _HELP
            flags += [f"{word}={value}"] if is_text else [word, value]
        else:
            flags.append(word)
    literal = len(words) - words.index("--") - 1 if "--" in words else 0
    for place in {0, len(text) - 1}:
        if 0 <= place < len(text) - literal and text[place] in _HELP:
            return ["--help"]
    return [*flags, "--", *text] if text else flags
