"""Writing a transcript as a Markdown document, for `/export`."""

from collections.abc import Iterable, Iterator

from craze.client.display.markdown_chunks import fenced
from craze.client.display.tools import command_of, label_of_tool, output_of, shown_status
from craze.system.terminal_text import row_text, strip_controls
from protocol.control.snapshot import Entry
from protocol.control.tools import Tool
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
    blocks = [f"**{label_of_tool(tool)}** {row_text(tool.title)} ({shown_status(tool)})"]
    for diff in tool.diffs:
        blocks.append(fenced("\n".join(unified_lines(diff)), "diff"))
    printed = output_of(tool)
    if tool.kind == "execute":
        blocks.append(fenced(f"$ {command_of(tool)}\n{printed}", "console"))
    elif printed and not tool.diffs:
        blocks.append(fenced(printed))
    return "\n\n".join(blocks)
