"""What `craze logs` prints. No line is ever taken back, so it suits a pipe."""

from collections.abc import Sequence
from dataclasses import replace

from craze.cli.output.json_lines import json_line
from craze.fleet.entry_ids import Locator
from craze.fleet.run_transcript import Change, is_settled
from craze.system.terminal_text import row_text, strip_controls
from protocol.codec import to_json
from protocol.control.snapshot import Entry
from protocol.control.tools import Output, Tool

_LABELS = {"assistant": "agent", "thought": "think"}
_MARGIN = len("agent  ")


class Printer:
    def __init__(self, session_id: str, subagent: str, *, json: bool) -> None:
        self._session_id, self._subagent, self._json = session_id, subagent, json
        self._streaming: Change | None = None

    def lines(self, changes: Sequence[Change], *, is_last: bool) -> list[str]:
        """A reply that was broken off is printed as far as it came, once no more can come."""
        held, pending = self._streaming, list(changes)
        if held and (pending or is_last) and _place(held) not in map(_place, pending):
            pending.insert(0, replace(held, before=held.entry))
        lines = []
        for change in pending:
            can_grow = change.entry.streaming and change is pending[-1] and not is_last
            lines += self._of(change, can_grow)
            self._streaming = change if can_grow else None
        return lines

    def _of(self, change: Change, can_grow: bool) -> list[str]:
        if not self._json:
            return _plain(change, can_grow)
        locator = Locator(self._session_id, *_place(change), self._subagent)
        return [] if can_grow else [json_line({**to_json(change.entry), "locator": str(locator)})]


def _place(change: Change) -> tuple[str, str]:
    return change.incarnation, change.entry.id


def _plain(change: Change, can_grow: bool) -> list[str]:
    """The lines that a change adds. One that is still being written waits."""
    entry, before = change.entry, change.before
    if entry.tool:
        return _tool_lines(entry, entry.tool) if before is None or is_settled(entry) else []
    shown = len(_text_lines(before, whole=False)) if before else 0
    return _text_lines(entry, whole=not can_grow)[shown:]


def _text_lines(entry: Entry, *, whole: bool) -> list[str]:
    plan = entry.plan
    text = "\n".join(filter(None, (plan.name, plan.overview, plan.plan))) if plan else entry.text
    text = strip_controls(text if whole else text[: text.rfind("\n") + 1]).strip("\n")
    return _labelled(_LABELS.get(entry.kind, entry.kind), text.split("\n") if text else [])


def _tool_lines(entry: Entry, tool: Tool) -> list[str]:
    output = tool.output or Output()
    exit_code = f", exit {output.exit_code}" if output.exit_code else ""
    title = row_text(tool.title or tool.name or tool.tool_name, 1000)
    lines = [row_text(f"{title} [{tool.status}{exit_code}]", 1100) if tool.status else title]
    if is_settled(entry):
        lines += [row_text(f"{each.path} +{each.added} -{each.removed}") for each in tool.diffs]
        texts = filter(None, (output.stdout, output.stderr, output.content))
        text = strip_controls(
            "\n".join(each.strip("\n") for each in texts) or tool.content_text
        ).strip("\n")
        lines += [f"│ {line}" for line in text.split("\n") if text]
    return _labelled("tool", lines)


def _labelled(label: str, lines: list[str]) -> list[str]:
    margins = [row_text(label, _MARGIN - 1).ljust(_MARGIN), *[" " * _MARGIN] * len(lines)]
    return [(margin + line).rstrip() + "\n" for margin, line in zip(margins, lines, strict=False)]
