"""The user's and the project's instruction files, with their imports, within a budget."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from craze.agents.slash.frontmatter import parse_document
from craze.store.config import ClaudeCompat
from craze.system.files import decode_text, file_identity, os_error_text, read_bytes
from protocol.frozen import frozen
from protocol.text import KIB, MIB, size, truncate_bytes

FILE_BYTES = 32 * KIB
TOTAL_BYTES = 96 * KIB
IMPORT_DEPTH = 5
_NAMES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/CLAUDE.local.md")
_IMPORT = re.compile(r"@([^\s\0]+)")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")


@frozen
class Instruction:
    path: Path
    text: str


@frozen
class _Source:
    path: Path
    root: Path
    """The folder that the file and its imports must lie in, once links are followed."""
    is_users: bool
    is_rule: bool = False


class InstructionReader:
    def __init__(self, home: Path, compat: ClaudeCompat, redact: Callable[[str], str]) -> None:
        self.problems: list[str] = []
        self._home, self._compat, self._redact = home, compat, redact
        self._seen: set[tuple[int, int] | None] = set()

    def read(self, dirs: list[Path]) -> list[Instruction]:
        """Read the instructions, lowest priority first. Past the budget, those are cut first."""
        sources = self._sources(dirs) if self._compat.instructions else ()
        loaded = [(source.path, self._load(source)) for source in sources]
        kept, room = [], TOTAL_BYTES
        for path, text in reversed(loaded):
            if size(text) > (limit := min(FILE_BYTES, room)):
                self.problems.append(f"{path} is cut: instructions take 32 KiB each, 96 KiB in all")
                text = truncate_bytes(text, limit) if limit > KIB else ""
            room -= size(text)
            kept += [Instruction(path, text)] if text else []
        return kept[::-1]

    def _sources(self, dirs: list[Path]) -> Iterator[_Source]:
        users = self._home / ".claude"
        yield _Source(users / "CLAUDE.md", users, True)
        yield from (_Source(rule, users, True, True) for rule in self._rules(users))
        for folder in dirs:
            self._note_other_case(folder)
            override = folder / "AGENTS.override.md"
            first = override if os.path.lexists(override) else folder / "AGENTS.md"
            for path in (first, *(folder / name for name in _NAMES)):
                yield _Source(path, dirs[0], False)
            yield from (_Source(r, dirs[0], False, True) for r in self._rules(folder / ".claude"))

    def _note_other_case(self, folder: Path) -> None:
        """Note a file like `agents.md`. It is not read: it may be about agents, not for them."""
        for name in ("AGENTS.md", "CLAUDE.md"):
            if not os.path.lexists(folder / name):
                pattern = "".join(f"[{letter.upper()}{letter.lower()}]" for letter in name)
                self.problems += [f"{p} is not read: {name} would be" for p in folder.glob(pattern)]

    def _rules(self, folder: Path) -> list[Path]:
        return sorted((folder / "rules").glob("*.md")) if self._compat.rules else []

    def _load(self, source: _Source) -> str:
        text = (self._text(source.path, source) if os.path.lexists(source.path) else None) or ""
        if source.is_rule:
            rule = parse_document(text)
            text = "" if "paths" in rule.fields else rule.body
        return "\n".join(self._with_imports(text, source.path, source, IMPORT_DEPTH)).strip()

    def _with_imports(self, text: str, path: Path, source: _Source, depth: int) -> Iterator[str]:
        """Yield the lines of `text`, with each `@path` outside a code fence imported."""
        fence = ""
        for line in text.removesuffix("\n").split("\n"):
            if (mark := _FENCE.match(line)) and mark[1].startswith(fence):
                fence = "" if fence else mark[1]
            named = None if fence or not depth else _IMPORT.fullmatch(line.rstrip())
            target = self._target(named[1], path, source) if named else None
            if target and (imported := self._text(target, source)) is not None:
                yield from self._with_imports(imported, target, source, depth - 1)
            else:
                yield line

    def _target(self, named: str, importer: Path, source: _Source) -> Path | None:
        if not named.startswith("~/"):
            return importer.parent / named
        if source.is_users:
            return self._home / named[2:]
        self.problems.append(f"{importer} imports {named}, but only the user's files may use ~/")
        return None

    def _text(self, path: Path, source: _Source) -> str | None:
        """A file's redacted text, or None if it is out of bounds, unreadable or read already."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(os.path.realpath(source.root)):
            self.problems.append(f"{path} is not read: it lies outside {source.root}")
            return None
        try:
            text = decode_text(read_bytes(real, 4 * MIB), "strict")
        except (OSError, UnicodeDecodeError) as error:
            cause = os_error_text(error) if isinstance(error, OSError) else "it is not UTF-8 text"
            self.problems.append(f"{path} is not read: {cause}")
            return None
        if "\0" in text:
            self.problems.append(f"{path} is not read: it is not UTF-8 text")
            return None
        if (identity := file_identity(real)) in self._seen:
            return None
        self._seen.add(identity)
        return self._redact(text)
