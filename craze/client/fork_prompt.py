"""The first prompt of a session that takes over from another: the old conversation. No I/O."""

import re
from collections.abc import Iterable, Sequence

from craze.system.terminal_text import row_text
from protocol.control.snapshot import Entry
from protocol.patterns import lazy_pattern
from protocol.text import KIB, head, size, tail
from protocol.transcript.shell_context import strip

CONVERSATION_BYTES = 64 * KIB
_ENTRY_BYTES = 16 * KIB
_INTRODUCTION = (
    "You are taking over from another session of a coding agent. {files} "
    "Its conversation so far follows, for you to read and not to repeat."
)
_COPIED = "Your working directory is a copy of its files as it left them: work here, not in {old}."
_MOVED = "Its directory, {old}, has been renamed, and is now your working directory."
_NEW_JOB = "You are on another machine, with its files, apart from those that git ignores."
_SHARED = "You work in the same directory as it did."
_NO_TASK = "Say in a few lines where the work stands. Change nothing until the user asks."
_FIRST_REQUEST = lazy_pattern(
    r"<earlier_conversation>\nUser: (?!You are taking over)(.*?)"
    r"(?:\n\n(?:Agent:|Tool \(|Plan:|Error:|User:|\[\d+ entries)|\Z)",
    re.DOTALL,
)
_NEXT_MESSAGE = "The user's next message follows."
_END = "\n</earlier_conversation>\n\n"


def fork_prompt(entries: Iterable[Entry], task: str, *, copied_from: str = "") -> str:
    """The prompt for a fork. `copied_from` is the old directory, if the fork has a copy of it."""
    files = _COPIED.format(old=copied_from) if copied_from else _SHARED
    return _prompt(entries, files, task or _NO_TASK)


def prompt_after_move(entries: Iterable[Entry], old: str) -> str:
    """The prompt for an agent that starts afresh because its directory was renamed from `old`."""
    return _prompt(entries, _MOVED.format(old=old), _NEXT_MESSAGE)


def prompt_in_new_job(entries: Iterable[Entry]) -> str:
    """The prompt for an agent that starts afresh because its session's last job has ended."""
    return _prompt(entries, _NEW_JOB, _NEXT_MESSAGE)


def split_briefing(prompt: str) -> tuple[str, str]:
    """Split a prompt into craze's briefing, if it has one, and the user's own words."""
    briefing, end, words = prompt.partition(_END)
    if not (end and prompt.startswith(_INTRODUCTION.partition("{")[0])):
        return "", prompt
    return (prompt, "") if words in (_NO_TASK, _NEXT_MESSAGE) else (briefing + end.rstrip(), words)


def asked_in(prompt: str) -> str:
    """The user's own words in a first prompt. For a fork's: the first request, and the new task."""
    briefing, words = split_briefing(prompt)
    first = _FIRST_REQUEST.search(briefing.partition(_END.rstrip())[0])
    return "\n\n".join(filter(None, [first and first[1], words]))


def _prompt(entries: Iterable[Entry], files: str, task: str) -> str:
    record = "\n\n".join(_fitted([*filter(None, map(_entry_text, entries))]))
    record = record.replace("</earlier_conversation", "&lt;/earlier_conversation")
    return f"{_INTRODUCTION.format(files=files)}\n\n<earlier_conversation>\n{record}{_END}{task}"


def _entry_text(entry: Entry) -> str:
    if entry.tool:
        return f"Tool ({entry.tool.status}): {row_text(entry.tool.title or entry.tool.name)}"
    if entry.plan:
        return _shortened(f"Plan: {entry.plan.plan or entry.plan.overview}")
    speaker = {"user": "User", "assistant": "Agent", "error": "Error"}.get(entry.kind)
    text = strip(entry.text).strip()
    return _shortened(f"{speaker}: {text}") if speaker and text else ""


def _shortened(text: str) -> str:
    """Cut the middle out of a long text. The end stays: a fork's prompt has its task there."""
    if size(text) <= _ENTRY_BYTES:
        return text
    return f"{head(text, _ENTRY_BYTES // 2)}\n[…]\n{tail(text, _ENTRY_BYTES // 2)}"


def _fitted(parts: Sequence[str]) -> list[str]:
    """The first part, which sets the task, and as many of the last as there is room for."""
    room, start = CONVERSATION_BYTES - sum(map(size, parts[:1])), len(parts)
    while start > 1 and (room := room - size(parts[start - 1]) - 2) >= 0:
        start -= 1
    gap = [f"[{start - 1} entries are left out here.]"] if start > 1 else []
    return [*parts[:1], *gap, *parts[max(start, 1) :]]
