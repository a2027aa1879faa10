"""A transcript as plain lines. What was printed is never taken back, so it suits a pipe."""

from craze.fleet.transcripts import Change, is_settled
from craze.system.terminal_text import inert, row_text
from protocol.control.snapshot import Entry
from protocol.control.tools import Output, Tool

_LABELS = {"assistant": "agent", "thought": "think"}
_MARGIN = len("agent  ")


def lines_of(change: Change, *, is_last: bool) -> list[str]:
    """The lines that a change adds. Unless `is_last`, one that is still being written waits."""
    entry, before = change.entry, change.before
    if entry.tool:
        return _tool_lines(entry, entry.tool) if before is None or is_settled(entry) else []
    shown = len(_text_lines(before, whole=False)) if before else 0
    return _text_lines(entry, whole=is_last or is_settled(entry))[shown:]


def _text_lines(entry: Entry, *, whole: bool) -> list[str]:
    plan = entry.plan
    text = "\n".join(filter(None, (plan.name, plan.overview, plan.plan))) if plan else entry.text
    text = inert(text if whole else text[: text.rfind("\n") + 1]).strip("\n")
    return _labelled(_LABELS.get(entry.kind, entry.kind), text.split("\n") if text else [])


def _tool_lines(entry: Entry, tool: Tool) -> list[str]:
    output = tool.output or Output()
    exit_code = f", exit {output.exit_code}" if output.exit_code else ""
    title = row_text(tool.title or tool.name or tool.tool_name, 1000)
    lines = [row_text(f"{title} [{tool.status}{exit_code}]", 1100) if tool.status else title]
    if is_settled(entry):
        lines += [row_text(f"{each.path} +{each.added} -{each.removed}") for each in tool.diffs]
        texts = filter(None, (output.stdout, output.stderr, output.content))
        text = inert("\n".join(each.strip("\n") for each in texts) or tool.content_text).strip("\n")
        lines += [f"│ {line}" for line in text.split("\n") if text]
    return _labelled("tool", lines)


def _labelled(label: str, lines: list[str]) -> list[str]:
    margins = [row_text(label, _MARGIN - 1), *[""] * len(lines)]
    return [f"{m:{_MARGIN}}{line}".rstrip() + "\n" for m, line in zip(margins, lines, strict=False)]
