"""The searchable text of a transcript, and how it is normalised for matching. No I/O."""

import unicodedata
from collections.abc import Iterator
from typing import Literal, TypeAlias, get_args

from craze.system.terminal_text import strip_controls
from protocol.control.snapshot import Entry
from protocol.control.tools import Tool
from protocol.frozen import frozen
from protocol.times import Time
from protocol.transcript.model import SessionModel

Kind: TypeAlias = Literal["user", "assistant", "tool", "context"]
KINDS: tuple[Kind, ...] = get_args(Kind)
_KIND_OF_ENTRY: dict[str, Kind] = {
    "user": "user",
    "assistant": "assistant",
    "plan": "assistant",
    "tool": "tool",
    "note": "context",
    "error": "context",
}
_BOOKKEEPING = ("restored", "tasks: ")


@frozen
class Passage:
    subagent: str
    entry_id: str
    tool_id: str
    kind: Kind
    at: Time
    text: str


def passages_of(model: SessionModel) -> Iterator[Passage]:
    """Give a passage for each entry with text, the sub-agents' too. Reasoning is left out."""
    for subagent, transcript in {"": model.main, **model.subs}.items():
        for entry in transcript.entries:
            if (kind := _KIND_OF_ENTRY.get(entry.kind)) and (text := text_of(entry)):
                tool_id = entry.tool.id if entry.tool else ""
                yield Passage(subagent, entry.id, tool_id, kind, entry.at, text)


def text_of(entry: Entry) -> str:
    if entry.kind == "note" and entry.text.startswith(_BOOKKEEPING):
        return ""
    parts = [entry.text, *(_parts_of(entry.tool) if entry.tool else ())]
    if plan := entry.plan:
        parts += [plan.name, plan.overview, plan.plan, *(todo.content for todo in plan.todos)]
    return flattened(" ".join(dict.fromkeys(filter(None, parts))))


def flattened(text: str) -> str:
    """Make text one line with no control codes, so that a snippet shows what can be searched."""
    return " ".join(unicodedata.normalize("NFC", strip_controls(text)).split())


def folded(text: str) -> str:
    """Fold the case, letter by letter. The Turkish dotted and dotless i both count as i."""
    if text.isascii():
        return text.lower()
    return text.replace("İ", "i").replace("ı", "i").casefold()


def _parts_of(tool: Tool) -> Iterator[str]:
    yield from (tool.title or tool.name, tool.raw_input, tool.content_text)
    if output := tool.output:
        for head, tail in (output.stdout_head, output.stdout), (output.stderr_head, output.stderr):
            yield from (tail,) if tail.startswith(head) else (head, tail)
        yield output.content
    for diff in tool.diffs:
        yield from (diff.path, diff.old_text, diff.new_text)
    if tool.task:
        yield tool.task.description
