"""The `glob` and `grep` tools. They search in a child process: ripgrep, or `plain_search`."""

import os
import shutil
import subprocess
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

import trio

from craze.agents.native.tools.call import RunningCall
from craze.agents.native.tools.environment import ToolEnvironment
from craze.agents.native.tools.outcome import ToolError, ToolOutcome
from craze.agents.native.tools.tool import NativeTool
from craze.system.child import open_group
from craze.system.interpreter import module_command
from craze.workspace.repository import find_repository
from protocol.frozen import frozen
from protocol.lines import LineSplitter
from protocol.text import KIB, MIB, truncate_bytes

RESULTS = 100
SECONDS = 20
_OWN_SEARCH = module_command("craze.agents.native.tools.plain_search")


@frozen
class SearchHit:
    path: Path
    line: int = 0
    text: str = ""


@frozen
class FileSearch:
    root: Path
    names: str
    """A glob for the file's name or, if it has a slash, its path below `root`.

    Empty matches all.
    """
    regex: str | None = None
    """What to look for in each file. With None, the files are listed."""


async def find(search: FileSearch, env: ToolEnvironment) -> tuple[list[SearchHit], str]:
    """Return the first hits, in the order of their paths, and a remark if there may be more."""
    if not search.root.exists():
        raise ToolError(f"{search.root} does not exist.")
    if not (search.root.is_dir() or search.root.is_file()):
        raise ToolError(f"{search.root} is not a regular file.")
    hits: list[SearchHit] = []
    with trio.move_on_after(SECONDS):
        await _collect(search, env, hits)
        more = f"[Only the first {RESULTS} are shown. Narrow the pattern or the path.]"
        return hits[:RESULTS], more if len(hits) > RESULTS else ""
    return hits[:RESULTS], f"[The search was stopped after {SECONDS} s. Narrow it.]"


async def _collect(search: FileSearch, env: ToolEnvironment, hits: list[SearchHit]) -> None:
    wanted, lines, pipe = _wanted(search), LineSplitter(MIB), subprocess.PIPE
    async with open_group(
        env.confine(_argv(search), reading=search.root),
        env=env.variables(),
        stdout=pipe,
        stderr=pipe,
        watcher=env.groups,
    ) as process:
        assert process.stdout
        assert process.stderr
        async for data in process.stdout:
            found = (_hit(line) for line in lines.feed(data) if isinstance(line, bytes))
            for hit in found:
                if hit and wanted(hit.path) and not env.holds_keys(hit.path):
                    hits.append(hit)
                if len(hits) > RESULTS:
                    return
        if not hits and (complaint := await process.stderr.receive_some(4 * KIB)):
            raise ToolError(bytes(complaint).decode(errors="replace").strip())


def _argv(search: FileSearch) -> list[str]:
    if not (ripgrep := shutil.which("rg")):
        return [*_OWN_SEARCH, str(search.root), *([] if search.regex is None else [search.regex])]
    argv = [ripgrep, "--no-config", "--no-messages", "--sort=path", "--hidden", "--glob=!.git"]
    if find_repository(search.root) is None:
        argv += ["--no-require-git", "--no-ignore-parent"]
    if search.regex is None:
        return [*argv, "--files", "--", str(search.root)]
    # `_wanted` does the filtering, and this only saves work. `--glob` would add ignored files.
    if search.names and not set(search.names) & set("/:!"):
        argv += [f"--type-add=wanted:{search.names}", "--type=wanted"]
    argv += ["--null", "--with-filename", "--line-number", "--crlf"]
    argv += ["--max-columns=32768", "--max-columns-preview"]
    return [*argv, f"--regexp={search.regex}", "--", str(search.root)]


def _wanted(search: FileSearch) -> Callable[[Path], bool]:
    if not search.names or not search.root.is_dir():
        return lambda _: True
    from wcmatch import glob

    flags = (
        glob.GLOBSTAR | glob.BRACE | glob.MATCHBASE | glob.DOTGLOB | glob.NEGATE | glob.NEGATEALL
    )
    pattern = search.names.removeprefix(f"{search.root}/").removeprefix("./")
    try:
        matcher = glob.compile(pattern, flags=flags)
    except Exception as error:  # The library's limit on braces has no public class.
        raise ToolError(f"The glob cannot be used: {error}") from None
    return lambda path: matcher.match(str(path).removeprefix(str(search.root)).lstrip("/"))


def _hit(line: bytes) -> SearchHit | None:
    """Parse a line of the search's output: `path`, or `path NUL number : text`."""
    path, is_match, rest = line.partition(b"\0")
    number, _, text = rest.partition(b":")
    if not path.startswith(b"/") or (is_match and not number.isdigit()):
        return None
    return SearchHit(Path(os.fsdecode(path)), int(number or 0), text.decode(errors="replace"))


@frozen
class GlobArgs:
    pattern: str
    path: str = ""


class GlobTool(NativeTool[GlobArgs]):
    name, arguments, kind = "glob", GlobArgs, "search"

    def title(self, args: GlobArgs) -> str:
        return f"Find {args.pattern}"

    async def run(self, args: GlobArgs, call: RunningCall) -> ToolOutcome:
        hits, remark = await find(FileSearch(call.env.resolve(args.path), args.pattern), call.env)
        paths = "\n".join(call.env.shown(hit.path) for hit in hits)
        return ToolOutcome(f"{paths or 'No files match.'}\n\n{remark}".strip())


_LINE_BYTES = 2000


@frozen
class GrepArgs:
    pattern: str
    path: str = ""
    include: str = ""


class GrepTool(NativeTool[GrepArgs]):
    name, arguments, kind = "grep", GrepArgs, "search"

    def title(self, args: GrepArgs) -> str:
        return f"Search for {args.pattern}"

    async def run(self, args: GrepArgs, call: RunningCall) -> ToolOutcome:
        env = call.env
        hits, remark = await find(
            FileSearch(env.resolve(args.path), args.include, args.pattern), env
        )
        rows = []
        for path, in_file in groupby(hits, key=lambda hit: hit.path):
            rows.append(f"{env.shown(path)}:")
            rows += [
                f"  {hit.line}: {truncate_bytes(env.redactor.text(hit.text), _LINE_BYTES)}"
                for hit in in_file
            ]
        return ToolOutcome("\n".join([*(rows or ["No matches."]), "", remark]).strip())
