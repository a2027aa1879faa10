"""The `read` tool: a page of a text file, an image, or a directory's entries."""

import io
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

import trio

from craze.agents.native.images import as_image, media_type
from craze.agents.native.tools.call import RunningCall
from craze.agents.native.tools.disk import Disk
from craze.agents.native.tools.file_encoding import encoding_of
from craze.agents.native.tools.outcome import ToolError, ToolOutcome
from craze.agents.native.tools.output import OUTPUT_BYTES, OUTPUT_LINES
from craze.agents.native.tools.tool import NativeTool
from craze.errors import Failure
from craze.system.files import read_open_file
from craze.system.images import SOURCE_BYTES
from protocol.frozen import frozen
from protocol.text import KIB, size

LINE_CHARS = 2000
LINE_CUT = "… [line cut]"
_LONGEST_KEY = 16 * KIB


@frozen
class ReadArgs:
    file_path: str
    offset: int = 1
    limit: int = OUTPUT_LINES


class ReadTool(NativeTool[ReadArgs]):
    name, arguments, kind = "read", ReadArgs, "read"

    def title(self, args: ReadArgs) -> str:
        return f"Read {args.file_path}"

    async def run(self, args: ReadArgs, call: RunningCall) -> ToolOutcome:
        if args.offset < 0 or args.limit < 1:
            raise ToolError("offset and limit must be 1 or more.")
        path = call.env.resolve(args.file_path)
        call.note(locations=(str(path),))
        return await trio.to_thread.run_sync(_read, path, args, call, abandon_on_cancel=True)


def _read(path: Path, args: ReadArgs, call: RunningCall) -> ToolOutcome:
    disk = call.env.disk(path)
    try:
        descriptor = disk.open(path)
    except (FileNotFoundError, NotADirectoryError):
        raise ToolError(_not_found(disk, path)) from None
    try:
        return _read_open(descriptor, path, args, call)
    finally:
        os.close(descriptor)


def _read_open(descriptor: int, path: Path, args: ReadArgs, call: RunningCall) -> ToolOutcome:
    if stat.S_ISDIR(mode := os.fstat(descriptor).st_mode):
        entries = sorted(os.scandir(descriptor), key=lambda entry: entry.name)
        shown = (each for each in entries if not call.env.holds_keys(path / each.name))
        return _page(
            (f"{each.name}/" if each.is_dir() else each.name for each in shown),
            args,
            numbered=False,
        )
    if not stat.S_ISREG(mode):
        raise ToolError(f"{path} is not a regular file.")
    with os.fdopen(descriptor, "rb", closefd=False) as file:
        start = os.pread(descriptor, 4 * KIB, 0)
        if media_type(start):
            return _image(descriptor, path, vision=call.caller.settings.model.vision)
        mark, encoding = encoding_of(start)
        _refuse_unless_text(path, start.decode(encoding, "replace"))
        file.seek(len(mark))
        with io.TextIOWrapper(file, encoding, "replace") as text:
            return _page((_cut(call.env.redactor.text(line)) for line in _lines(text)), args)


def _not_found(disk: Disk, path: Path) -> str:
    names: list[str] = []
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, folder := disk.open(path.parent))
        names = [entry.name for entry in os.scandir(folder)]
    close = ", ".join(get_close_matches(path.name, names))
    return f"{path} does not exist." + (f" Similar names there: {close}" if close else "")


def _image(descriptor: int, path: Path, *, vision: bool) -> ToolOutcome:
    if not vision:
        raise ToolError(f"{path} is an image, and this model cannot see images.")
    try:
        image = as_image(read_open_file(os.dup(descriptor), path, SOURCE_BYTES))
    except Failure as failure:
        raise ToolError(f"{path} cannot be shown: {failure}.") from None
    return ToolOutcome(f"The image {path}", images=(image,))


def _refuse_unless_text(path: Path, start: str) -> None:
    if start.startswith("%PDF-"):
        raise ToolError(f"{path} is a PDF. Convert it to text with a command first.")
    if "\0" in start:
        raise ToolError(f"{path} is a binary file.")


def _lines(file: io.TextIOWrapper) -> Iterator[str]:
    """Yield the start of each line, with enough to spare to redact a key that crosses the cut."""
    while line := file.readline(LINE_CHARS + _LONGEST_KEY):
        rest = line
        while rest and not rest.endswith("\n"):
            trio.from_thread.check_cancelled()
            rest = file.readline(64 * KIB)
        yield line.removesuffix("\n")


def _cut(line: str) -> str:
    return line if len(line) <= LINE_CHARS else line[:LINE_CHARS] + LINE_CUT


def _page(lines: Iterable[str], args: ReadArgs, *, numbered: bool = True) -> ToolOutcome:
    first, room, shown = max(args.offset, 1), OUTPUT_BYTES, list[str]()
    for number, line in enumerate(islice(lines, min(first - 1, 2**62), None), first):
        row = f"{number}: {line}" if numbered else line
        room -= size(row) + 1
        if room < 0 or len(shown) == min(args.limit, OUTPUT_LINES):
            shown.append(f"\n[There is more. Go on with offset={number}.]")
            break
        shown.append(row)
    if not shown and first > 1:
        raise ToolError(f"offset {first} is past the end.")
    return ToolOutcome("\n".join(shown) or "[Empty.]", is_cut=True)
