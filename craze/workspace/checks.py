"""The command of `--check`: finding the programs and scripts that it uses, and running it."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from itertools import dropwhile, groupby, pairwise
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Protocol

from craze.system.child import GroupWatcher
from craze.system.files import read_bytes
from craze.workspace.shell import run_shell
from protocol.control.workspace import Checked
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern
from protocol.text import MIB

if TYPE_CHECKING:
    from craze.workspace.sandbox.confinement import Sandbox

_MISSING = lazy_pattern(
    r"([^\s:']+)'?: (?:(?:command )?not found|(?:\[Errno 2\] )?No such file(?: or directory)?)$"
)
_OPERATOR = lazy_pattern(r"[;&|()]+")
_ASSIGNMENT = lazy_pattern(r"\w+=.*")
_BARE_NAME = lazy_pattern(r"\w[\w.+-]*")
_SHELL_WORDS = frozenset(
    """alias case cd command echo eval exec exit export false for function getopts hash if kill
    local printf pwd read readonly return set shift source test time times trap true type ulimit
    umask unset until wait while""".split()  # noqa: SIM905
)
_WRAPPERS = ("!", "{", "then", "do", "else", "env", "exec", "time", "nice", "uv", "poetry", "run")
_INTERPRETER = lazy_pattern(r"(ba|da|z|k)?sh|python[\d.]*|pytest|node|ruby|perl|php|bats|source|\.")
_RECIPES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
    "tox": ("tox.ini",),
    "nox": ("noxfile.py",),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",)),
}


class Checks(Protocol):
    """What a session needs in order to run a check."""

    def obstacle(self, command: str) -> str:
        """Why no turn could ever make `command` pass, or `""` if one could."""

    def fingerprints(self, command: str) -> Mapping[str, str]:
        """For each script that `command` runs, a value that changes when the file does."""

    async def run(self, command: str) -> Checked:
        """Run `command`, or raise `Failure`. Cancelling ends every process that it started."""


@frozen
class ShellChecks:
    """Runs checks with `/bin/sh` in the workspace."""

    workspace: Path
    sandbox: "Sandbox | None" = None
    """A check runs code that the agent wrote, so it gets the agent's sandbox."""
    groups: GroupWatcher | None = None
    variables: Mapping[str, str] | None = None

    def obstacle(self, command: str) -> str:
        program = first_program(command)
        # The check runs in the workspace, so a relative folder of `PATH` starts there.
        path = os.pathsep.join(str(self.workspace / each) for each in os.get_exec_path())
        is_missing = program and not shutil.which(program, path=path)
        return f"the check's command was not found: {program}" if is_missing else ""

    def fingerprints(self, command: str) -> Mapping[str, str]:
        return {name: _fingerprint(self.workspace / name) for name in scripts_of(command)}

    async def run(self, command: str) -> Checked:
        """Run `command`. A sandbox's branch is synced before, and after in case it committed."""
        if self.sandbox:
            await self.sandbox.sync_branch()
        confine = self.sandbox.confine if self.sandbox else list
        async with self._noting_files():
            ran = await run_shell(
                command,
                self.workspace,
                variables=self.variables,
                confine=confine,
                watcher=self.groups,
            )
        if self.sandbox:
            await self.sandbox.sync_branch()
        return Checked(ran.exit_code, ran.output)

    def _noting_files(self) -> AbstractAsyncContextManager[None]:
        """craze commits all that is in a worktree of its own, so there it notes a check's files."""
        # A host imports these only if it runs a check.
        from craze.workspace.landing.check_files import noting_check_files
        from craze.workspace.landing.worktree_shell import WorktreeShell
        from craze.workspace.worktrees.record import checkout_of, worktree_around

        if not ((worktree := worktree_around(self.workspace)) and (own := checkout_of(worktree))):
            return nullcontext()
        shell = WorktreeShell(worktree=worktree, git_dir=own.git_dir, sandbox=self.sandbox)
        return noting_check_files(shell)


def first_program(command: str) -> str:
    """The program that the shell will look up on `PATH` first, if the command fails without it.

    It is `""` where we cannot be sure. A path is never returned, since the turn may yet write or
    build that file.
    """
    first = next(_simple_commands(command), [""])[0]
    is_sure = command.split(None, 1)[:1] == [first] and not re.search(r"[;|]|\(\s*\)", command)
    return first if is_sure and _BARE_NAME.fullmatch(first) and first not in _SHELL_WORDS else ""


def was_not_found(command: str, ran: Checked) -> bool:
    """Whether a check failed because its own program or script is missing.

    A program that the script calls does not count.
    """
    missing = _MISSING.search(ran.output.rpartition("\n")[2])
    if missing is None or ran.exit_code not in (2, 127):  # dash and Python use 2 for a script.
        return False
    own = (name for words in _calls(command) for name in (words[0], *_script_arguments(words)[:1]))
    return PurePath(missing[1]).name in (PurePath(name).name for name in own)


def scripts_of(command: str) -> list[str]:
    """The files that define a check: the scripts that it runs, and files such as a Makefile."""
    found, folder = [], ""
    for words in _calls(command):
        program = PurePath(words[0]).name
        if program == "cd" and words[1:]:
            folder = str(PurePath(folder, words[1]))
        names = [
            *_script_arguments(words),
            *_recipes(words),
            *([words[0]] if "/" in words[0] else []),
        ]
        found += [os.path.normpath(PurePath(folder, name)) for name in names]
    return list(dict.fromkeys(found))


def _script_arguments(words: list[str]) -> list[str]:
    program = PurePath(words[0]).name
    if not _INTERPRETER.fullmatch(program) or "-c" in words[1:2]:
        return []
    arguments = [word.partition("::")[0] for word in words[1:] if not word.startswith("-")]
    if "pytest" in (program, *arguments[:1]):
        return [each for each in arguments if each.endswith(".py")]
    return [] if "-m" in words[1:2] else arguments[:1]


def _recipes(words: list[str]) -> list[str]:
    following = dict(pairwise(words))
    names = _RECIPES.get(PurePath(words[0]).name, ())
    if names and "-f" in following:
        names = (following["-f"],)
    return [str(PurePath(following.get("-C", ""), name)) for name in names]


def _calls(command: str) -> Iterator[list[str]]:
    """The words of each simple command, without leading wrappers and variable assignments."""
    for words in _simple_commands(command):
        if call := list(dropwhile(lambda w: w in _WRAPPERS or _ASSIGNMENT.fullmatch(w), words)):
            yield call


def _simple_commands(command: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError:  # The shell will say what is wrong with it.
        return
    for is_operator, words in groupby(tokens, lambda token: bool(_OPERATOR.fullmatch(token))):
        if not is_operator:
            yield list(words)


def _fingerprint(path: Path) -> str:
    """A file's hash, or `""` if it is no file. A large one is judged by its size and time."""
    try:
        if (status := path.stat()).st_size > MIB:
            return f"{status.st_size}:{status.st_mtime_ns}"
        return hashlib.sha256(read_bytes(path, MIB)).hexdigest()
    except (OSError, ValueError):
        return ""
