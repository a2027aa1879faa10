"""The built-in tools of Claude Code and Pi: what a call does, judged by its name and input."""

from collections.abc import Iterator

from protocol.acp.calls import dig_list, dig_text
from protocol.acp.updates import ToolCall

_KINDS = {
    "bash": "execute",
    "read": "read",
    "ls": "read",
    "edit": "edit",
    "write": "edit",
    "notebookedit": "edit",
    "grep": "search",
    "glob": "search",
    "find": "search",
    "webfetch": "fetch",
    "websearch": "fetch",
}
_SUBJECTS = ("file_path", "pattern", "path", "url", "query", "description")


def tool_call(tool_id: str, name: str, given: object) -> ToolCall:
    kind = _KINDS.get(name.lower(), "other")
    path = dig_text(given, "file_path") or dig_text(given, "path")
    subject = next(filter(None, (dig_text(given, key) for key in _SUBJECTS)), "")
    return ToolCall(
        tool_id,
        dig_text(given, "command") or f"{name} {subject}".strip(),
        name,
        kind,
        "in_progress",
        content=tuple(_diffs(path, given)) if kind == "edit" else None,
        locations=({"path": path},),
        raw_input=given,
    )


def text_of_result(content: object) -> str:
    """The text of a tool's result, which is either a string or a list of blocks."""
    blocks = (dig_text(block, "text") for block in dig_list(content))
    return dig_text(content) or "\n".join(filter(None, blocks))


def _diffs(path: str, given: object) -> Iterator[object]:
    for edit in dig_list(given, "edits") or [given]:
        old = dig_text(edit, "old_string") or dig_text(edit, "oldText")
        new = dig_text(edit, "new_string") or dig_text(edit, "newText") or dig_text(edit, "content")
        if old or new:
            yield {"type": "diff", "path": path, "oldText": old, "newText": new}
