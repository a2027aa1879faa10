"""`grep`: lines by their content."""

from itertools import groupby

from craze.agents.native.tools.call import Call
from craze.agents.native.tools.search import Search, find
from craze.agents.native.tools.tool import Outcome, Tool
from protocol.frozen import frozen
from protocol.text import truncate_bytes

_LINE_BYTES = 2000


@frozen
class GrepArgs:
    pattern: str
    path: str = ""
    include: str = ""


class Grep(Tool[GrepArgs]):
    name, arguments, kind = "grep", GrepArgs, "search"

    def title(self, args: GrepArgs) -> str:
        return f"Search for {args.pattern}"

    async def run(self, args: GrepArgs, call: Call) -> Outcome:
        place = call.place
        hits, remark = await find(
            Search(place.resolve(args.path), args.include, args.pattern), place
        )
        rows = []
        for path, in_file in groupby(hits, key=lambda hit: hit.path):
            rows.append(f"{place.shown(path)}:")
            rows += [
                f"  {hit.line}: {truncate_bytes(place.redactor.text(hit.text), _LINE_BYTES)}"
                for hit in in_file
            ]
        return Outcome("\n".join([*(rows or ["No matches."]), "", remark]).strip())
