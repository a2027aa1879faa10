"""The user's and the project's instruction files, with their imports, within a budget."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import trio

from craze.agents.native.parent_dirs import project_dirs
from craze.agents.native.prompts import prompt_text
from craze.agents.slash.file_scan import FileScan, ReadBytes
from craze.agents.slash.frontmatter import parse_document
from craze.store.config import ClaudeCompat
from craze.system.environment import home_directory
from craze.system.files import decode_text, file_identity, os_error_text, read_bytes
from protocol.frozen import frozen
from protocol.text import KIB, MIB, size, truncate_bytes

FILE_BYTES = 32 * KIB
TOTAL_BYTES = 96 * KIB
IMPORT_DEPTH = 5
_NAMES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/CLAUDE.local.md")
_IMPORT = re.compile(r"@([^\s\0]+)")
_CODE_OR_IMPORT = re.compile(r"`+[^`]*`+|(?<![^\s(*])@([^\s\0]+)")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")


@frozen
class Instruction:
    path: Path
    text: str


@frozen
class _Source:
    path: Path
    root: Path
    """The folder that the file and its imports must lie in. Only the user's links may leave it."""
    is_users: bool
    is_rule: bool = False

    def admits(self, path: Path, real: Path) -> bool:
        if real.is_relative_to(os.path.realpath(self.root)):
            return True
        return self.is_users and (
            Path(os.path.normpath(path)).is_relative_to(self.root)
            or real.is_relative_to(Path(os.path.realpath(self.path)).parent)
        )


class InstructionReader:
    def __init__(
        self,
        home: Path,
        compat: ClaudeCompat,
        redact: Callable[[str], str],
        read: ReadBytes = read_bytes,
    ) -> None:
        self.problems: list[str] = []
        self._home, self._compat, self._redact, self._read = home, compat, redact, read
        self._seen: set[tuple[int, int] | None] = set()

    def read(self, dirs: list[Path]) -> list[Instruction]:
        """Read the instructions, lowest priority first. Past the budget, those are cut first."""
        return self._within_budget(chain(self._users(), self._projects(dirs[0], dirs)))

    def read_below(self, root: Path, folders: list[Path]) -> list[Instruction]:
        """Like `read`, for some folders of the project at `root` alone."""
        return self._within_budget(self._projects(root, folders))

    def _within_budget(self, sources: Iterator[_Source]) -> list[Instruction]:
        loaded = [(s.path, self._load(s)) for s in sources] if self._compat.instructions else []
        kept, room = [], TOTAL_BYTES
        for path, text in reversed(loaded):
            if size(text) > (limit := min(FILE_BYTES, room)):
                self.problems.append(f"{path} is cut: instructions take 32 KiB each, 96 KiB in all")
                text = truncate_bytes(text, limit) if limit > KIB else ""
            room -= size(text)
            kept += [Instruction(path, text)] if text else []
        return kept[::-1]

    def _users(self) -> Iterator[_Source]:
        users = self._home / ".claude"
        yield _Source(users / "CLAUDE.md", users, True)
        yield from (_Source(rule, users, True, True) for rule in self._rules(users, None))

    def _projects(self, root: Path, folders: list[Path]) -> Iterator[_Source]:
        for folder in folders:
            self._note_other_case(folder)
            is_users = folder == self._home.resolve()
            override = folder / "AGENTS.override.md"
            first = override if os.path.lexists(override) else folder / "AGENTS.md"
            for path in (first, *(folder / name for name in _NAMES)):
                yield _Source(path, root, is_users)
            for rule in self._rules(folder / ".claude", None if is_users else root):
                yield _Source(rule, root, is_users, True)

    def _note_other_case(self, folder: Path) -> None:
        """Note a file like `agents.md`. It is not read: it may be about agents, not for them."""
        for name in ("AGENTS.md", "CLAUDE.md"):
            if not os.path.lexists(folder / name):
                pattern = "".join(f"[{letter.upper()}{letter.lower()}]" for letter in name)
                self.problems += [f"{p} is not read: {name} would be" for p in folder.glob(pattern)]

    def _rules(self, folder: Path, inside: Path | None) -> list[Path]:
        scan = FileScan(inside, self.problems)
        return scan.markdown_files(folder / "rules") if self._compat.rules else []

    def _load(self, source: _Source) -> str:
        text = (self._text(source.path, source) if os.path.lexists(source.path) else None) or ""
        if source.is_rule:
            rule = parse_document(text)
            text = "" if "paths" in rule.fields else rule.body
        return "\n".join(self._with_imports(text, source.path, source, IMPORT_DEPTH)).strip()

    def _with_imports(self, text: str, path: Path, source: _Source, depth: int) -> Iterator[str]:
        """Yield the lines of `text`, with each `@path` outside code imported.

        The file replaces a line that is only `@path`, and follows a line that mentions it.
        """
        fence = ""
        for line in text.removesuffix("\n").split("\n"):
            if (mark := _FENCE.match(line)) and mark[1].startswith(fence):
                fence = "" if fence else mark[1]
            if fence or not depth:
                yield line
                continue
            alone = _IMPORT.fullmatch(line.rstrip())
            if not alone:
                yield line
            for named in [alone[1]] if alone else self._mentioned(line, path):
                target = self._target(named, path, source)
                if target and (imported := self._text(target, source)) is not None:
                    yield from self._with_imports(imported, target, source, depth - 1)
                elif alone:
                    yield line

    def _mentioned(self, line: str, importer: Path) -> Iterator[str]:
        """The files that a line names. `@alice` and `@types/node` name none, and need no note."""
        for match in _CODE_OR_IMPORT.finditer(line):
            named = (match[1] or "").rstrip(".,;:!?)*\"'")
            if named and os.path.isfile(self._path_of(named, importer)):  # noqa: PTH113
                yield named

    def _path_of(self, named: str, importer: Path) -> Path:
        """Where an import lies: beside the importing file or, if that is a link, its target."""
        if named.startswith("~/"):
            return self._home / named[2:]
        beside_target = Path(os.path.realpath(importer)).parent / named
        is_only_there = os.path.lexists(beside_target) and not os.path.lexists(
            importer.parent / named
        )
        return beside_target if is_only_there else importer.parent / named

    def _target(self, named: str, importer: Path, source: _Source) -> Path | None:
        if source.is_users or not named.startswith("~/"):
            return self._path_of(named, importer)
        self.problems.append(f"{importer} imports {named}, but only the user's files may use ~/")
        return None

    def _text(self, path: Path, source: _Source) -> str | None:
        """A file's redacted text, or None if it is out of bounds, unreadable or read already."""
        real = Path(os.path.realpath(path))
        if not source.admits(path, real):
            self.problems.append(f"{path} is not read: it lies outside {source.root}")
            return None
        try:
            text = decode_text(self._read(real, 4 * MIB), "strict")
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


def as_blocks(instructions: Iterable[Instruction]) -> str:
    return "\n\n".join(f'<file path="{i.path}">\n{i.text}\n</file>' for i in instructions)


class NestedInstructions:
    """The instructions of folders below the workspace, each given when a tool first works there."""

    def __init__(
        self,
        workspace: Path,
        compat: ClaudeCompat,
        redact: Callable[[str], str],
        read: ReadBytes,
    ) -> None:
        self._workspace, self._root = workspace.resolve(), project_dirs(workspace)[0]
        self._new_reader = partial(InstructionReader, home_directory(), compat, redact, read)
        self._given = set[Path]()

    async def for_paths(self, paths: Iterable[str], warn: Callable[[str], None]) -> str:
        """The text to add to the result of a call that used `paths`. Usually it is empty."""
        parents = {folder for path in paths for folder in Path(path).parents} - self._given
        folders = sorted(folder for folder in parents if self._workspace in folder.parents)
        if not folders:
            return ""
        self._given.update(folders)
        reader = self._new_reader()
        found = await trio.to_thread.run_sync(
            reader.read_below, self._root, folders, abandon_on_cancel=True
        )
        for problem in reader.problems[:1]:
            warn(problem)
        return f"\n\n{prompt_text('nested_instructions', files=as_blocks(found))}" if found else ""

    def forget(self) -> None:
        """Give them all again, since a compaction has removed them."""
        self._given.clear()
