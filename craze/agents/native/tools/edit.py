"""`edit`: one piece of a file, replaced by another."""

from functools import cache

from craze.agents.native.tools.atomic_edit import RESULT_BYTES, check_text, rewrite
from craze.agents.native.tools.call import Call
from craze.agents.native.tools.file_text import FileText
from craze.agents.native.tools.fitting import fitted
from craze.agents.native.tools.matching import find_spans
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
    fit, pieces, done = cache(fitted), list[str](), 0
    for start, end in spans:
        pieces += text[done:start], fit(text[start:end], old, new)
        done = end
    return file.encode("".join(pieces) + text[done:])
