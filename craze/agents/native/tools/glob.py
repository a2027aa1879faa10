"""`glob`: files by name."""

from craze.agents.native.tools.call import Call
from craze.agents.native.tools.search import Search, find
from craze.agents.native.tools.tool import Outcome, Tool
from protocol.frozen import frozen


@frozen
class GlobArgs:
    pattern: str
    path: str = ""


class Glob(Tool[GlobArgs]):
    name, arguments, kind = "glob", GlobArgs, "search"

    def title(self, args: GlobArgs) -> str:
        return f"Find {args.pattern}"

    async def run(self, args: GlobArgs, call: Call) -> Outcome:
        hits, remark = await find(Search(call.place.resolve(args.path), args.pattern), call.place)
        paths = "\n".join(call.place.shown(hit.path) for hit in hits)
        return Outcome(f"{paths or 'No files match.'}\n\n{remark}".strip())
