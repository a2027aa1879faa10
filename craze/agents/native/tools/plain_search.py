"""The search for a machine without ripgrep, printing what ripgrep would: `ROOT [REGEX]`.

It is a program of its own because a regular expression can run for ever, and only a process can
be stopped in the middle of one.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from pathspec import GitIgnoreSpec

from craze.agents.native.parent_dirs import project_dirs

_Rules: TypeAlias = list[tuple[Path, GitIgnoreSpec]]
_LINE_CHARS = 32768


def main(root: Path, regex: str | None) -> int:
    try:
        pattern = None if regex is None else re.compile(regex)
    except (re.error, OverflowError) as error:
        print(f"regex parse error: {error}", file=sys.stderr)
        return 2
    above = [rule for folder in project_dirs(root)[:-1] for rule in _rules_of(folder)]
    for path in _files(root, above) if root.is_dir() else [root]:
        name = os.fsencode(path)
        for row in [b""] if pattern is None else _matches(path, pattern):
            sys.stdout.buffer.write(name + row + b"\n")
        sys.stdout.buffer.flush()
    return 0


def _files(folder: Path, above: _Rules) -> Iterator[Path]:
    rules = above + _rules_of(folder)
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda each: each.name):
            path, is_folder = folder / entry.name, entry.is_dir(follow_symlinks=False)
            if entry.name == ".git" or _ignored(path, is_folder, rules):
                continue
            if is_folder:
                yield from _files(path, rules)
            elif entry.is_file(follow_symlinks=False):
                yield path


def _rules_of(folder: Path) -> _Rules:
    rules = []
    for name in (".git/info/exclude", ".gitignore", ".ignore"):
        with suppress(OSError, ValueError):
            lines = (folder / name).read_text("utf-8-sig", "replace").splitlines()
            rules.append((folder, GitIgnoreSpec.from_lines(lines)))
    return rules


def _ignored(path: Path, is_folder: bool, rules: _Rules) -> bool:
    """Whether a path is ignored. The innermost ignore file with a rule for it decides."""
    for folder, spec in reversed(rules):
        below = str(path).removeprefix(str(folder)).lstrip("/") + ("/" if is_folder else "")
        if (ignored := spec.check_file(below).include) is not None:
            return ignored
    return False


def _matches(path: Path, pattern: re.Pattern[str]) -> Iterator[bytes]:
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
        for number, whole in enumerate(file, 1):
            if "\0" in whole:
                return
            if pattern.search(line := whole.rstrip("\r\n")):
                yield f"\0{number}:{line[:_LINE_CHARS]}".encode()


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None))
