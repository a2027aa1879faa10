"""`write`: a file's whole content."""

import codecs

from craze.agents.native.tools.call import Call
from craze.agents.native.tools.rewrite import check_text, rewrite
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
        diff = await rewrite(call, args.file_path, lambda old: _with_mark_of(old, args.content))
        return Outcome(f"Wrote {diff.path}.")


def _with_mark_of(old: bytes | None, content: str) -> bytes:
    if old and old.startswith(codecs.BOM_UTF8):
        return codecs.BOM_UTF8 + content.removeprefix("\ufeff").encode()
    return content.encode()
