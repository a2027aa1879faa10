"""Reading the list's input: `@directory`, `--worktree[=NAME]` and `--base REF`, then the prompt."""

import re
from dataclasses import replace

from craze.errors import Failure
from craze.tui.state.mentions import mentioned
from craze.tui.state.popups import MenuItem, Popup, Word, matching
from protocol.control.launch import LaunchSpec
from protocol.frozen import frozen

_LEADING = re.compile(
    r"""\s*(?:
        (?P<directory>@"(?:[^"\\]|\\.)*"|@\S*)
        | --worktree(?:=(?P<worktree>\S*))?(?!\S)
        | --base(?:(?:=|\s+)(?P<base>\S*)|\Z)
    )""",
    re.VERBOSE,
)
_FLAGS = (
    MenuItem("--worktree ", "--worktree", "Work on a new branch; --worktree=NAME names it"),
    MenuItem("--base ", "--base", "Begin that branch at the ref that follows"),
)


@frozen
class ParsedInput:
    prompt: str = ""
    directory: str | None = None
    worktree: str | None = None
    base: str | None = None

    def onto(self, spec: LaunchSpec) -> LaunchSpec:
        worktree = spec.worktree if self.worktree is None else self.worktree
        return replace(spec, worktree=worktree, base=self.base or "")

    def check(self, spec: LaunchSpec) -> None:
        """`spec` is what `onto` gave. Raises `Failure`."""
        if self.base is not None and (spec.worktree is None or not self.base):
            raise Failure("--base needs --worktree, and a branch, tag or commit")


def read_dispatch(text: str) -> ParsedInput:
    """Each may come once, in any order. A second `@` is the prompt's, and mentions a file."""
    found: dict[str, str] = {}
    while word := _LEADING.match(text):
        name = "directory" if word["directory"] else word[0].split("=")[0].split()[0].lstrip("-")
        if name in found:
            break
        found[name] = mentioned(word[name]) if word["directory"] else word[name] or ""
        text = text[word.end() :]
    return ParsedInput(text.strip(), **found)


def flag_popup(word: Word) -> Popup | None:
    rows = [row for row in matching(_FLAGS, word.text) if row.label.startswith(word.text)]
    return Popup(word, rows) if word.text.startswith("--") and rows else None
