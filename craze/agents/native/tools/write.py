"""`write`: a file's whole content."""

from craze.agents.native.tools.atomic_edit import check_text, rewrite
from craze.agents.native.tools.call import Call
from craze.agents.native.tools.file_text import FileText
from craze.agents.native.tools.tool import Outcome, Tool
from protocol.frozen import frozen


@frozen
class WriteArgs:
    file_path: str
    content: str


class Write(Tool[WriteArgs]):
    name, arguments, kind = "write", WriteArgs, "edit"
    parallel = False

    def title(self, args: WriteArgs) -> str:
        return f"Write {args.file_path}"

    async def run(self, args: WriteArgs, call: Call) -> Outcome:
        check_text(args.content)
        diff = await rewrite(call, args.file_path, lambda old: written(old, args))
        return Outcome(f"Wrote {diff.path}.")


def written(old: bytes | None, args: WriteArgs) -> bytes:
    """A file that exists keeps its encoding, byte order mark and line endings."""
    if old is None:
        return args.content.encode()
    file = FileText(old, args.file_path)
    file.check(args.content)
    return file.encode(file.replacement(args.content))
