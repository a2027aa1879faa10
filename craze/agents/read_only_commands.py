"""Which shell commands only read the workspace.

Most agents search with their shell, so a session that may change nothing still has to run these.
The list is short and the grammar is narrow on purpose: anything else counts as a change.
"""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from protocol.patterns import lazy_pattern

# A bare `*` could expand to a file that is named like an option, so it must follow `/` or `=`.
_WORD = r"""(?:[\w@%+,.:^-]|[/=]\*{0,2}|(?<=\w)~|'[^']*'|"(?:[^"$`\\]|\\[^"$`\n])*")++"""
_QUIET = r"2>(?:/dev/null|&1)"
_COMMAND = rf"{_WORD}(?: +(?:{_QUIET}(?![^ |&;])|{_WORD}))*+"
_PIPELINE = lazy_pattern(rf"{_COMMAND}(?: *(?:&&|\|\||[|;]) *{_COMMAND})*+")
_LONGEST = 4096

_FORBIDDEN_OPTIONS: Mapping[str, str] = {
    **dict.fromkeys(("cat", "cut", "echo", "grep", "head", "ls", "nl", "pwd", "tail", "wc"), ""),
    "find": r"-(delete|exec|ok|fls|fprint)",
    "rg": r"--(pre|hostname-bin)",
    "git": r"--(ou|ext|textc|op|fil|help)|-\w*O",  # git accepts any prefix of an option.
}
"""The programs that only read, each with the options that would make it write or run another."""
_GIT_VERBS = ("blame", "diff", "grep", "log", "ls-files", "ls-tree", "rev-parse", "show", "status")


def only_reads_workspace(command: str, workspace: Path) -> bool:
    """Whether `command`, run in `workspace`, changes nothing and names no file outside it."""
    command = command.strip()
    if len(command) > _LONGEST or not _PIPELINE.fullmatch(command):
        return False
    programs = [shlex.split(found[0]) for found in re.finditer(_COMMAND, command)]
    if all(words[0] == "echo" for words in programs):  # `echo` passes only beside a real read.
        return False
    return all(_reads(words) and _stays_within(words, workspace) for words in programs)


def _reads(words: list[str]) -> bool:
    match words:
        case ["sed", "-n", lines, *files]:
            has_options = any(name.startswith("-") for name in files)
            return bool(re.fullmatch(r"\d+(,\d+)?p", lines)) and not has_options
        case ["git", verb, *_] if verb not in _GIT_VERBS:
            return False
        case [program, *arguments] if program in _FORBIDDEN_OPTIONS:
            forbidden = _FORBIDDEN_OPTIONS[program]
            return not (forbidden and any(re.match(forbidden, word) for word in arguments))
    return False


def _stays_within(words: list[str], workspace: Path) -> bool:
    """Whether no word names an existing path outside. `/api/` is taken for a search pattern."""
    root = Path(os.path.realpath(workspace))
    for word in words[1:]:
        named = word.rpartition("=")[2] if word.startswith("-") else word
        if "\0" in named:
            return False
        path = Path(os.path.realpath(root / named.partition("*")[0]))
        if not path.is_relative_to(root) and ("*" in named or os.path.lexists(path)):
            return False
    return True
