"""Running git with hooks and file monitors off, so a repository cannot make it run programs."""

import os
import re
import subprocess
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field, replace
from pathlib import Path

import trio

from craze.errors import Failure
from craze.store.paths import display_path
from craze.system.environment import FORGE_TOKEN_VARIABLE
from craze.system.files import os_error_text
from craze.system.terminal_text import row_text
from protocol.frozen import frozen

_NO_PROGRAMS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=")
# Whoever started craze may have been a git hook, whose variables name another repository.
_KEPT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_EXEC_PATH", "GIT_SSH", "GIT_LFS")
_ALWAYS = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
NO_FETCH = {"GIT_ALLOW_PROTOCOL": "none"}
IGNORED_ONLY = ("--ignored", "--directory", "--", "*[!/]")
"""Makes `ls-files --others` list what is ignored, with an ignored folder as one entry.

The pattern makes git enter every other folder. Without it, git 2.31 misses the ignored files of an
untracked folder, and later versions also list a folder that merely holds nothing else.
"""
FILTER_COMMAND = r"^filter\.(.*)\.(clean|smudge|process)$"
"""The keys of the settings that hold a filter's commands. The first group is the filter's name."""


class GitFailed(Failure):
    """A git command failed. The text is git's own error."""


@frozen
class GitSetting:
    scope: str
    """Such as `global`, `local` or `worktree`."""
    key: str
    value: str


@frozen
class Git:
    """Runs git in `directory`, with `variables` added to a cleaned environment."""

    directory: Path
    variables: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    async def untrusted(cls, directory: Path) -> "Git":
        """A `Git` for reading a repository that an agent may have made, including its settings.

        The repository's own filters are switched off, the user's run outside it, and missing
        objects are not fetched.
        """
        filters = await cls(directory).settings(r"^filter\.")
        off = {each.key: "" for each in filters if each.scope not in ("system", "global")}
        return cls(directory, NO_FETCH).with_settings(_run_elsewhere(filters) | off)

    async def with_filters_elsewhere(self) -> "Git":
        """The same git, whose filters do not start among files that an agent has written."""
        return self.with_settings(_run_elsewhere(await self.settings(FILTER_COMMAND)))

    def with_settings(self, settings: Mapping[str, str]) -> "Git":
        """The same git, with these config values on top of all others."""
        variables = dict(self.variables)
        first = int(variables.get("GIT_CONFIG_COUNT", 0))
        for at, (key, value) in enumerate(settings.items(), first):
            variables |= {f"GIT_CONFIG_KEY_{at}": key, f"GIT_CONFIG_VALUE_{at}": value}
        return replace(self, variables=variables | {"GIT_CONFIG_COUNT": str(first + len(settings))})

    def with_variables(self, **variables: str) -> "Git":
        return replace(self, variables={**self.variables, **variables})

    async def run(self, *arguments: str, stdin: bytes | int = b"") -> bytes:
        """Run git and return its stdout. `stdin` is bytes or a descriptor. Raises `GitFailed`."""
        status, printed, stderr = await self.attempt(*arguments, stdin=stdin)
        if status:
            raise _failure(status, stderr)
        return printed

    async def line(self, *arguments: str) -> str:
        """Run a command that prints one line, and return that line."""
        return os.fsdecode(await self.run(*arguments)).removesuffix("\n")

    async def line_or_empty(self, *arguments: str) -> str:
        """Like `line`, but return `""` if the command fails."""
        status, printed, _ = await self.attempt(*arguments)
        return "" if status else os.fsdecode(printed).removesuffix("\n")

    async def paths(self, *arguments: str) -> list[bytes]:
        """Run a command that was given `-z`, and split its output at the NULs."""
        return split_paths(await self.run(*arguments))

    async def commit_of(self, revision: str) -> str:
        """The id of the commit that `revision` names, or `""` if there is none."""
        status, printed, stderr = await self.attempt(
            "rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        )
        if status > 1 and stderr:
            raise _failure(status, stderr)
        return "" if status else printed.decode().strip()

    async def base_commit(self, base: str) -> str:
        """The commit that new work starts from: `base`, or else HEAD. Raises `Failure`."""
        if commit := await self.commit_of(base or "HEAD"):
            return commit
        where = display_path(self.directory)
        if base:
            raise Failure(f"the base {row_text(base, 80)} is no commit of {where}")
        raise Failure(f"a worktree needs a commit to start from: {where} has none")

    async def head_ref(self) -> str:
        """The full name of the branch that is checked out, or `""` if there is none."""
        return await self.line_or_empty("symbolic-ref", "--quiet", "HEAD")

    async def merge_base(self, *commits: str) -> str:
        """The newest commit that the first shares with any of the others, or `""`."""
        return await self.line_or_empty("merge-base", *commits)

    async def is_ancestor(self, commit: str, of: str) -> bool:
        """A commit is its own ancestor. One that is missing is nobody's."""
        status, _, _ = await self.attempt("merge-base", "--is-ancestor", commit, of)
        return not status

    async def settings(self, pattern: str) -> list[GitSetting]:
        """The settings whose keys match `pattern`. Of two with one key, the later one counts."""
        _, printed, _ = await self.attempt("config", "-z", "--show-scope", "--get-regexp", pattern)
        fields = os.fsdecode(printed).split("\0")
        return [
            GitSetting(scope, key, value)
            for scope, entry in zip(fields[::2], fields[1::2], strict=False)
            for key, _, value in [entry.partition("\n")]
        ]

    async def attempt(
        self, *arguments: str, stdin: bytes | int = b"", inherit: tuple[int, ...] = ()
    ) -> tuple[int, bytes, bytes]:
        """Run git and return its exit status, stdout and stderr, whether or not it succeeded.

        git inherits the descriptors in `inherit`. Raises `GitFailed` only if it cannot be started.
        """
        with _starting():
            done = await trio.run_process(
                self._command(arguments),
                stdin=stdin,
                capture_stdout=True,
                capture_stderr=True,
                check=False,
                cwd="/",
                pass_fds=inherit,
                env=self._environment(),
                start_new_session=True,  # The terminal's Ctrl+C must reach craze, not git.
            )
        return done.returncode, done.stdout, done.stderr

    async def stream(
        self,
        arguments: Sequence[str],
        write: Callable[[bytes], Awaitable[object]],
        limit: int | None = None,
    ) -> None:
        """Pass git's output to `write` in pieces, and kill git after `limit` bytes.

        Raises `GitFailed`.
        """
        with tempfile.TemporaryFile() as stderr_file:
            with _starting():
                process = await trio.lowlevel.open_process(
                    self._command(arguments),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=stderr_file,
                    cwd="/",
                    env=self._environment(),
                    start_new_session=True,
                )
            assert process.stdout
            try:
                async for piece in process.stdout:
                    await write(bytes(piece))
                    if limit is not None and (limit := limit - len(piece)) <= 0:
                        return
                if status := await process.wait():
                    stderr_file.seek(0)
                    raise _failure(status, stderr_file.read())
            finally:
                process.kill()
                with trio.CancelScope(shield=True):
                    await process.stdout.aclose()
                    await process.wait()

    def _command(self, arguments: Sequence[str]) -> list[str]:
        return ["git", "-C", str(self.directory), *_NO_PROGRAMS, *arguments]

    def _environment(self) -> dict[str, str]:
        return {**_inherited(), **_ALWAYS, **self.variables}


def _run_elsewhere(filters: Iterable[GitSetting]) -> dict[str, str]:
    """A command such as `python -m nbstripout` loads code from the folder that it starts in.

    Git LFS loads none, and has to start in the repository.
    """
    return {
        each.key: each.value and f"cd / || exit; {each.value}"
        for each in filters
        if (found := re.match(FILTER_COMMAND, each.key)) and found[1] != "lfs"
    }


@contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise GitFailed("git is not installed") from None
    except OSError as error:
        raise GitFailed(f"cannot run git: {os_error_text(error)}") from None
    except ValueError:
        raise GitFailed("git cannot take a NUL character") from None


def split_paths(printed: bytes) -> list[bytes]:
    return printed.split(b"\0")[:-1]


def join_paths(paths: Iterable[bytes]) -> bytes:
    return b"".join(path + b"\0" for path in paths)


def _inherited() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name != FORGE_TOKEN_VARIABLE
        and (not name.startswith("GIT_") or name.startswith(_KEPT_VARIABLES))
    }


def _failure(status: int, stderr: bytes) -> GitFailed:
    """An error with the one line of git's stderr that best says what went wrong."""
    lines = stderr.decode("utf-8", "replace").strip().splitlines() or [""]
    first = next((line for line in lines if line.startswith(("fatal: ", "error: "))), lines[-1])
    said = row_text(first.removeprefix("fatal: ").removeprefix("error: "), 300)
    return GitFailed(f"git: {said or f'exit status {status}'}")
