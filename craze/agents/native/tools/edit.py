"""`edit`: one piece of a file, replaced by another."""

from craze.agents.native.tools.call import Call
from craze.agents.native.tools.matching import find_spans
from craze.agents.native.tools.rewrite import RESULT_BYTES, check_text, rewrite
from craze.agents.native.tools.tool import Outcome, Tool, ToolError
from protocol.frozen import frozen


@frozen
class EditArgs:
    file_path: str
    old_string: str
    new_string: str
    replace_all: bool = False


class Edit(Tool[EditArgs]):
    name, arguments, kind = "edit", EditArgs, "edit"
    parallel = False

    def title(self, args: EditArgs) -> str:
        return f"Edit {args.file_path}"

    async def run(self, args: EditArgs, call: Call) -> Outcome:
        check_text(args.old_string, args.new_string)
        if args.old_string == args.new_string:
            raise ToolError("oldString and newString are the same.")
        diff = await rewrite(call, args.file_path, lambda content: edited(content, args))
        is_exact = diff.truncated or args.old_string.replace("\r\n", "\n") in diff.old_text
        caution = "" if is_exact else " oldString matched only loosely, so check the result."
        return Outcome(f"Edited {diff.path} (+{diff.added} -{diff.removed}).{caution}")


def edited(content: bytes | None, args: EditArgs) -> bytes:
    """Every byte outside the replaced pieces stays: the mark, line endings and bad UTF-8 too."""
    if not args.old_string:
        if content:
            raise ToolError("An empty oldString only creates a file, and this one exists.")
        return args.new_string.encode()
    if content is None:
        raise ToolError(f"{args.file_path} does not exist.")
    if b"\0" in content:
        raise ToolError(f"{args.file_path} is not UTF-8 text.")
    whole = content.decode("utf-8", "surrogateescape")
    text = whole.removeprefix("\ufeff")
    old, new = (_with_endings_of(text, each) for each in (args.old_string, args.new_string))
    spans = find_spans(text, old)
    if not spans:
        raise ToolError("oldString is not in the file. Read the file and copy the text exactly.")
    if len(spans) > 1 and not args.replace_all:
        raise ToolError(
            f"oldString matches {len(spans)} places. Add the lines around one, or set replaceAll."
        )
    if len(spans) * len(new) > RESULT_BYTES:
        raise ToolError("The result would be larger than 10 MiB.")
    starts, ends = zip(*spans, strict=True)
    kept = (text[end:start] for end, start in zip((0, *ends), (*starts, len(text)), strict=True))
    return (whole[: len(whole) - len(text)] + new.join(kept)).encode("utf-8", "surrogateescape")


def _with_endings_of(text: str, piece: str) -> str:
    mostly_crlf = 2 * text.count("\r\n") > text.count("\n")
    return piece.replace("\r\n", "\n").replace("\n", "\r\n") if mostly_crlf else piece
