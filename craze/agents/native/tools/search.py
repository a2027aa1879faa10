"""Running a search in a child process: ripgrep where it is installed, else craze's own."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import trio

from craze.agents.native.context.parent_dirs import repository_root
from craze.agents.native.tools.environment import ToolEnvironment
from craze.agents.native.tools.tool import ToolError
from craze.system.child import open_group
from craze.system.interpreter import module_command
from protocol.frozen import frozen
from protocol.lines import LineSplitter
from protocol.text import KIB, MIB

RESULTS = 100
SECONDS = 20
_OWN_SEARCH = module_command("craze.agents.native.tools.plain_search")


@frozen
class Hit:
    path: Path
    line: int = 0
    text: str = ""


@frozen
class Search:
    root: Path
    names: str
    """A glob, against the name or, if it has a slash, the path below `root`. Empty takes all."""
    regex: str | None = None
    """None lists the files that are not hidden."""


async def find(search: Search, place: ToolEnvironment) -> tuple[list[Hit], str]:
    """The first hits in the order of their paths, and a remark if there may be more."""
    if not search.root.exists():
        raise ToolError(f"{search.root} does not exist.")
    if not (search.root.is_dir() or search.root.is_file()):
        raise ToolError(f"{search.root} is not a regular file.")
    hits: list[Hit] = []
    with trio.move_on_after(SECONDS):
        await _collect(search, place, hits)
        more = f"[Only the first {RESULTS} are shown. Narrow the pattern or the path.]"
        return hits[:RESULTS], more if len(hits) > RESULTS else ""
    return hits[:RESULTS], f"[The search was stopped after {SECONDS} s. Narrow it.]"


async def _collect(search: Search, place: ToolEnvironment, hits: list[Hit]) -> None:
    wanted, lines, pipe = _wanted(search), LineSplitter(MIB), subprocess.PIPE
    async with open_group(
        place.confine(_argv(search), reading=search.root),
        env=place.environment(),
        stdout=pipe,
        stderr=pipe,
        watcher=place.groups,
    ) as process:
        assert process.stdout
        assert process.stderr
        async for data in process.stdout:
            found = (_hit(line) for line in lines.feed(data) if isinstance(line, bytes))
            for hit in found:
                if hit and wanted(hit.path) and not place.holds_keys(hit.path):
                    hits.append(hit)
                if len(hits) > RESULTS:
                    return
        if not hits and (complaint := await process.stderr.receive_some(4 * KIB)):
            raise ToolError(bytes(complaint).decode(errors="replace").strip())


def _argv(search: Search) -> list[str]:
    if not (ripgrep := shutil.which("rg")):
        return [*_OWN_SEARCH, str(search.root), *([] if search.regex is None else [search.regex])]
    argv = [ripgrep, "--no-config", "--no-messages", "--sort=path", "--glob=!.git"]
    if repository_root(search.root) is None:
        argv += ["--no-require-git", "--no-ignore-parent"]
    if search.regex is None:
        return [*argv, "--files", "--", str(search.root)]
    # Not `--glob`, which would also bring back ignored files. This only saves work.
    if search.names and not set(search.names) & set("/:!"):
        argv += [f"--type-add=wanted:{search.names}", "--type=wanted"]
    argv += ["--hidden", "--null", "--with-filename", "--line-number", "--crlf"]
    argv += ["--max-columns=32768", "--max-columns-preview"]
    return [*argv, f"--regexp={search.regex}", "--", str(search.root)]


def _wanted(search: Search) -> Callable[[Path], bool]:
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


def _hit(line: bytes) -> Hit | None:
    """Reads `path`, or `path NUL number : text`."""
    path, is_match, rest = line.partition(b"\0")
    number, _, text = rest.partition(b":")
    if not path.startswith(b"/") or (is_match and not number.isdigit()):
        return None
    return Hit(Path(os.fsdecode(path)), int(number or 0), text.decode(errors="replace"))
