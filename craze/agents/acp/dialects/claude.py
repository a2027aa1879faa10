"""Claude Code's dialect: the settings that make it ask, whatever its allow rules say."""

import os
from collections.abc import Mapping
from pathlib import Path

from craze.agents.acp.dialects.standard import Dialect
from protocol.acp.calls import dig_text
from protocol.acp.updates import ToolUpdate
from protocol.control.tools import Tool

_EDITS = ("Edit", "Write", "NotebookEdit")
_OTHER_CHANGES = (
    *("Bash", "PowerShell", "Monitor", "mcp__*"),
    *("EnterWorktree", "Agent(isolation:worktree)", "CronCreate"),
)


class ClaudeDialect(Dialect):
    def session_meta(self) -> Mapping[str, object]:
        """Add `ask` rules, which outrank every `allow` rule and leave `deny` rules in force."""
        modes = self.run.modes
        if not modes.overrules:
            return {}
        edits_freely = modes.level == "standard" and not modes.only_reads
        rules = [*_OTHER_CHANGES, *(() if edits_freely else _EDITS)]
        return {"claudeCode": {"options": {"settings": {"permissions": {"ask": rules}}}}}

    def is_harmless(self, tool: Tool, call: ToolUpdate) -> bool:
        """Also allow an edit of Claude Code's own plan file, which lies outside the workspace."""
        if tool.kind == "edit" and self.run.modes.current == "plan":
            return self._is_plan_file(dig_text(call.raw_input, "file_path"))
        return super().is_harmless(tool, call)

    def _is_plan_file(self, name: str) -> bool:
        launch = self.run.launch
        environ = {**(launch.environ or os.environ), **self.run.provider.env}
        path = Path(os.path.realpath(name.replace("\0", "")))
        folder = path.parent.parent
        chosen = environ.get("CLAUDE_CONFIG_DIR")
        is_its_folder = (
            str(folder) == os.path.realpath(chosen) if chosen else folder.name == ".claude"
        )
        is_the_projects = folder.parent == Path(os.path.realpath(launch.workspace))
        return is_its_folder and not is_the_projects and path.match("plans/*.md")
