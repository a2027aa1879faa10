"""The `skill` tool: loads a skill or command by its name, or searches for one."""

from collections.abc import Sequence

import trio

from craze.agents.native.context.commands import named_for_model
from craze.agents.native.tools.call import RunningCall
from craze.agents.native.tools.outcome import ToolError, ToolOutcome
from craze.agents.native.tools.tool import NativeTool
from craze.agents.slash.entries import SlashEntry
from craze.agents.slash.expansion import entry_text
from craze.agents.slash.file_scan import FileScan
from craze.system.files import read_bytes
from protocol.frozen import frozen

MATCHES = 20


@frozen
class SkillArgs:
    name: str
    arguments: str = ""


class SkillTool(NativeTool[SkillArgs]):
    name, arguments, kind = "skill", SkillArgs, "read"

    def __init__(self, entries: Sequence[SlashEntry], session_id: str) -> None:
        self.skills, self._session_id = named_for_model(entries), session_id

    def title(self, args: SkillArgs) -> str:
        return f"Skill {args.name}"

    async def run(self, args: SkillArgs, call: RunningCall) -> ToolOutcome:
        if (entry := self.skills.get(args.name.strip().removeprefix("/"))) is None:
            return ToolOutcome(self._search(args.name))
        # A command in the sandbox can change the project's files, so those are read from inside.
        read = call.env.read_bytes if entry.plugin == "project" and entry.inside else read_bytes
        scan = FileScan(entry.inside, read=read)
        document = await trio.to_thread.run_sync(scan.document, entry.path, abandon_on_cancel=True)
        if document is None:
            raise ToolError(scan.problems[0])
        text = entry_text(entry, document.body, args.arguments, self._session_id)
        return ToolOutcome(text, is_cut=True)

    def _search(self, query: str) -> str:
        words = query.lower().split()
        rows = [f"- {name}: {entry.description}" for name, entry in self.skills.items()]
        scores = {row: sum(word in row.lower() for word in words) for row in rows}
        found = sorted((row for row in rows if scores[row]), key=lambda row: -scores[row])
        if not found:
            return "No skill has that name, or any of those words."
        more = f"\n[And {len(found) - MATCHES} more. Add words.]" if len(found) > MATCHES else ""
        return "No skill has that name. These match:\n" + "\n".join(found[:MATCHES]) + more
