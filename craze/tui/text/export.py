"""Writing a transcript as a Markdown document, for `/export`."""

import re
from collections.abc import Iterable, Iterator

from craze.system.terminal_text import row_text, strip_controls
from protocol.control.snapshot import Entry
from protocol.control.tools import Output, Tool
from protocol.transcript.unified_diff import unified_lines


def as_markdown(title: str, entries: Iterable[Entry]) -> Iterator[str]:
    """Yield the document, one entry at a time."""
    yield f"# {row_text(title) or 'craze session'}\n"
    yield from (f"\n{strip_controls(block)}\n" for block in map(_block, entries) if block)


def _block(entry: Entry) -> str:
    text = entry.text.strip()
    if entry.tool:
        return _tool(entry.tool)
    if plan := entry.plan:
        todos = "\n".join(f"- [ ] {todo.content}" for todo in plan.todos)
        return "\n\n".join(
            filter(None, (f"**Plan: {plan.name}**", plan.overview, plan.plan, todos))
        )
    match entry.kind:
        case "user":
            return f"## You\n\n{text}\n\n## Agent"
        case "thought":
            return "> " + text.replace("\n", "\n> ")
        case "error":
            return f"**Error:** {text}"
        case "note":
            return f"*{text}*"
    return text


def _tool(tool: Tool) -> str:
    output = tool.output or Output()
    blocks = [f"**{tool.kind or 'tool'}** {row_text(tool.title)} ({tool.status})"]
    for diff in tool.diffs:
        blocks.append(_fenced("\n".join(unified_lines(diff)), "diff"))
    printed = output.stdout + output.stderr or output.content or tool.content_text
    if tool.kind == "execute":
        blocks.append(_fenced(f"$ {tool.raw_input or tool.title}\n{printed}", "console"))
    elif printed and not tool.diffs:
        blocks.append(_fenced(printed, ""))
    return "\n\n".join(blocks)


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
