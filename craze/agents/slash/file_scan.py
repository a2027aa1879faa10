"""Finding and reading the Markdown files of commands, skills, personas and rules.

Links are followed, as dotfile managers make them. A project's links must stay inside the project,
or a cloned repository could have any file of the user's sent to a model.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import field
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from craze.agents.slash.frontmatter import MarkdownFile, parse_document
from craze.system.files import decode_text, os_error_text, read_bytes
from protocol.frozen import frozen
from protocol.text import MIB

ReadBytes: TypeAlias = Callable[[Path, int], bytes]
"""Reads a file of at most so many bytes, or raises `OSError`."""
MOST_PATHS = 10_000
"""The most files and folders that are looked at below one folder."""
_DEEPEST = 16
_SKILL = "skill.md"
"""Names are compared in lower case, since a file from a Mac works there in any case."""
_SKIPPED = (".git", "node_modules")


def children(folder: Path) -> list[Path]:
    """The entries of `folder`, sorted by name. Empty if it cannot be read."""
    try:
        return sorted(folder.iterdir())
    except (OSError, ValueError):
        return []


@frozen
class FileScan:
    inside: Path | None = None
    """The folder that no link may lead out of. None is for the user's own files."""
    problems: list[str] = field(default_factory=list)
    """One line for each thing that was left out."""
    read: ReadBytes = read_bytes

    @classmethod
    def of_project(
        cls, root: Path, folder: Path, home: Path, problems: list[str], read: ReadBytes = read_bytes
    ) -> "FileScan":
        """The scan for one of a project's folders. What lies in the home itself is the user's."""
        return cls(None if folder.resolve() == home.resolve() else root, problems, read)

    def markdown_files(self, top: Path) -> list[Path]:
        """The `*.md` files in `top` and its subfolders."""
        return [path for path in self._paths(top, _DEEPEST, "") if path.suffix.lower() == ".md"]

    def skill_files(self, top: Path, *, deep: bool) -> list[Path]:
        """Each `top/*/SKILL.md`, or with `deep` those further down too."""
        paths = self._paths(top, _DEEPEST if deep else 2, _SKILL)
        return [path for path in paths if path.name.lower() == _SKILL and path.parent != top]

    def document(self, path: Path) -> MarkdownFile | None:
        """Read and parse a file. None if it is out of bounds or unreadable."""
        if not self._admits(path):
            return None
        try:
            data = self.read(path, MIB)
        except OSError as error:
            self.problems.append(f"{path} is not read: {os_error_text(error)}")
            return None
        try:
            if "\0" not in (text := decode_text(data, "strict")):
                return parse_document(text)
        except UnicodeDecodeError:
            pass
        self.problems.append(f"{path} is not UTF-8 text, so some characters are lost")
        return parse_document(decode_text(data))

    def _admits(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        if self.inside and not real.is_relative_to(os.path.realpath(self.inside)):
            self.problems.append(f"{path} is not read: it lies outside {self.inside}")
            return False
        return True

    def _paths(self, top: Path, depth: int, marker: str) -> list[Path]:
        """The paths below `top`. A folder that holds the file `marker` gives only that file."""

        def walk(folder: Path, above: tuple[str, ...]) -> Iterator[Path]:
            if (real := os.path.realpath(folder)) in above or not self._admits(folder):
                return
            paths = children(folder)
            marked = [path for path in paths if folder != top and path.name.lower() == marker]
            for path in marked[:1] or paths:
                if os.path.islink(path) and not os.path.exists(path):  # noqa: PTH110, PTH114
                    self.problems.append(f"{path} is not read: it is a link to nothing")
                    continue
                yield path
                is_folder = os.path.isdir(path)  # noqa: PTH112 - `Path.is_dir` can raise
                if is_folder and len(above) + 1 < depth and path.name not in _SKIPPED:
                    yield from walk(path, (*above, real))

        found = list(islice(walk(top, ()), MOST_PATHS + 1)) if os.path.lexists(top) else []
        if len(found) > MOST_PATHS:
            self.problems.append(f"{top} is read only up to its first {MOST_PATHS:,} files")
        return found


def nested_name(top: Path, path: Path, name: str) -> str:
    """The name of a file in a subfolder of `top`, as `folder:name`. Spaces become hyphens."""
    return "-".join(":".join((*path.parent.relative_to(top).parts, name)).split())
