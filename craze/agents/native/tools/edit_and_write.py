"""The `edit` and `write` tools, which keep a file's encoding and line endings."""

import os
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from functools import cache
from pathlib import Path

import trio

from craze.agents.native.tools.call import RunningCall
from craze.agents.native.tools.disk import Disk
from craze.agents.native.tools.file_encoding import encoding_of, text_for_diff
from craze.agents.native.tools.loose_matching import find_spans, fit_replacement
from craze.agents.native.tools.outcome import ToolError, ToolOutcome
from craze.agents.native.tools.read import LINE_CUT
from craze.agents.native.tools.tool import NativeTool
from craze.agents.tool_caps import capped_diff
from craze.system.files import read_open_file
from craze.system.redaction import MARKER
from protocol.control.tools import Diff
from protocol.frozen import frozen
from protocol.text import MIB, size

INPUT_BYTES = 5 * MIB
RESULT_BYTES = 10 * MIB


def check_text(*texts: str) -> None:
    """Refuse text that is too large, or that would write a redaction marker over a key."""
    if any(size(text) > INPUT_BYTES for text in texts):
        raise ToolError("The text is larger than 5 MiB.")
    if any(MARKER in text for text in texts):
        raise ToolError(
            f"The text contains {MARKER}, which stands for a key that you were not shown. "
            "Edit around it."
        )


async def rewrite(call: RunningCall, given: str, change: Callable[[bytes | None], bytes]) -> Diff:
    """Replace a file's content with `change(content)`, which gets None if the file is missing."""
    path = call.env.resolve(given)
    call.show(locations=(str(path),))
    call.check("edit", path)
    disk = call.env.disk_to_change(path, call.caller.plan_file)

    def prepare() -> tuple[bytes | None, bytes, Diff]:
        old = _content(disk, path)
        if len(new := change(old)) > RESULT_BYTES:
            raise ToolError("The result would be larger than 10 MiB.")
        before, after = (call.env.redactor.text(text_for_diff(each)) for each in (old or b"", new))
        return old, new, capped_diff(str(path), before, after, old_line=1, new_line=1)

    async with call.env.lock(path):
        old, new, diff = await trio.to_thread.run_sync(prepare, abandon_on_cancel=True)
        call.note(diffs=(diff,))
        await call.permit("edit", path)
        await trio.to_thread.run_sync(_store, disk, path, old, new)
    return diff


def _content(disk: Disk, path: Path) -> bytes | None:
    try:
        return read_open_file(disk.open(path), path, INPUT_BYTES)
    except FileNotFoundError:
        return None


def _store(disk: Disk, path: Path, old: bytes | None, new: bytes) -> None:
    if _content(disk, path) != old or Path(os.path.realpath(path)) != path:
        raise ToolError(f"{path} changed meanwhile, so nothing was written. Read it again.")
    disk.store(path, new, is_new=old is None)


_LINE_END = re.compile(r"(\r\n|\r|\n)")
_UNDECODED = re.compile("[\udc80-\udcff]")


class FileText:
    """A file's bytes as text that a tool can change, and then encode as the file was."""

    def __init__(self, content: bytes, name: str) -> None:
        """Decode `content`. Raises `ToolError` for a binary file."""
        self._name = name
        self._mark, self._encoding = encoding_of(content)
        self._errors = "surrogateescape" if self._encoding == "utf-8" else "strict"
        binary = ToolError(f"{name} is a binary file, so only a command can change it.")
        try:
            self.text = content[len(self._mark) :].decode(self._encoding, self._errors)
        except UnicodeDecodeError:
            raise binary from None
        if "\0" in self.text:
            raise binary
        endings = Counter({"\n": 0, **Counter(_LINE_END.findall(self.text))})
        self._newline = endings.most_common(1)[0][0]

    def encode(self, text: str) -> bytes:
        unmarked = text.removeprefix("\ufeff") if self._mark else text
        return self._mark + unmarked.encode(self._encoding, self._errors)

    def check(self, piece: str) -> None:
        """Refuse text that would damage the parts that `read` could not show exactly."""
        if not piece.isascii() and _UNDECODED.search(self.text):
            raise ToolError(
                f"{self._name} is not UTF-8, and read shows \ufffd for the bytes that it cannot "
                "decode. Edit around those with ASCII text only, or use a command such as iconv."
            )
        if LINE_CUT in piece and LINE_CUT not in self.text:
            raise ToolError(
                f"The text has {LINE_CUT!r}, where read left out the rest of a line. "
                "Edit around it."
            )

    def with_own_endings(self, piece: str) -> str:
        return piece if self._newline == "\n" else _LINE_END.sub(self._newline, piece)

    def replacement(self, text: str) -> str:
        """Give line endings to a whole new text. Each line that was there before keeps its own."""
        if "\r" in text or "\r" not in self.text:
            return self.with_own_endings(text)
        parts, endings = _LINE_END.split(self.text), defaultdict[str, deque[str]](deque)
        for line, ending in zip(parts[::2], parts[1::2], strict=False):
            endings[line].append(ending)
        *lines, last = text.split("\n")
        ended = (n + (endings[n].popleft() if endings[n] else self._newline) for n in lines)
        return "".join(ended) + last


@frozen
class EditArgs:
    file_path: str
    old_string: str
    new_string: str
    replace_all: bool = False


class EditTool(NativeTool[EditArgs]):
    name, arguments, kind = "edit", EditArgs, "edit"
    parallel = False

    def title(self, args: EditArgs) -> str:
        return f"Edit {args.file_path}"

    async def run(self, args: EditArgs, call: RunningCall) -> ToolOutcome:
        check_text(args.old_string, args.new_string)
        if args.old_string == args.new_string:
            raise ToolError("oldString and newString are the same.")
        is_exact = True

        def change(content: bytes | None) -> bytes:
            nonlocal is_exact
            is_exact = args.old_string.replace("\r\n", "\n") in text_for_diff(content or b"")
            return edited(content, args)

        diff = await rewrite(call, args.file_path, change)
        caution = "" if is_exact else " oldString matched only loosely, so check the result."
        return ToolOutcome(f"Edited {diff.path} (+{diff.added} -{diff.removed}).{caution}")


def edited(content: bytes | None, args: EditArgs) -> bytes:
    """Apply an edit. All other bytes stay: the byte order mark, line endings and bad UTF-8 too."""
    if not args.old_string:
        if content:
            raise ToolError("An empty oldString only creates a file, and this one exists.")
        return args.new_string.encode()
    if content is None:
        raise ToolError(f"{args.file_path} does not exist.")
    file = FileText(content, args.file_path)
    file.check(args.new_string)
    text, old, new = file.text, *map(file.with_own_endings, (args.old_string, args.new_string))
    spans = find_spans(text, old)
    if not spans:
        file.check(old)
        raise ToolError("oldString is not in the file. Read the file and copy the text exactly.")
    if len(spans) > 1 and not args.replace_all:
        raise ToolError(
            f"oldString matches {len(spans)} places. Add the lines around one, or set replaceAll."
        )
    if len(spans) * len(new) > RESULT_BYTES:
        raise ToolError("The result would be larger than 10 MiB.")
    fit, pieces, done = cache(fit_replacement), list[str](), 0
    for start, end in spans:
        pieces += text[done:start], fit(text[start:end], old, new)
        done = end
    return file.encode("".join(pieces) + text[done:])


@frozen
class WriteArgs:
    file_path: str
    content: str


class WriteTool(NativeTool[WriteArgs]):
    name, arguments, kind = "write", WriteArgs, "edit"
    parallel = False

    def title(self, args: WriteArgs) -> str:
        return f"Write {args.file_path}"

    async def run(self, args: WriteArgs, call: RunningCall) -> ToolOutcome:
        check_text(args.content)
        diff = await rewrite(call, args.file_path, lambda old: written(old, args))
        return ToolOutcome(f"Wrote {diff.path}.")


def written(old: bytes | None, args: WriteArgs) -> bytes:
    """Encode the new content. An existing file keeps its encoding, mark and line endings."""
    if old is None:
        return args.content.encode()
    file = FileText(old, args.file_path)
    file.check(args.content)
    return file.encode(file.replacement(args.content))
