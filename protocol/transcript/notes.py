"""The text of the notes that the fold adds to a transcript."""

from decimal import Decimal

from protocol.control.asks import Ask, AskEnd, Permission, Plan, QuestionItem, said_to, summary_of
from protocol.control.events import Compaction, Expansion
from protocol.text import KIB, truncate_bytes

CHECKING = "checking: "
"""The start of the note that says a check is running. The command follows."""
_OUTCOME_BYTES = 4 * KIB
_SUBJECT_BYTES = 200
_COMPACTION_HEADS = {
    "manual": "context compacted on request",
    "overflow": "context was too large — compacted",
}
_WAKES = {
    "subagent_wake": "sub-agent finished — the agent continues",
    "job_wake": "background command finished — the agent continues",
}


def foreign_turn_note(reason: str) -> str:
    return _WAKES.get(reason, "agent continued on its own (interjection fallback)")


def command_note(expansion: Expansion) -> str:
    command = expansion.plugin_command
    if command is None or not command.qualified:
        return ""
    return f"⤷ {command.qualified}" + (f" ({command.kind})" if command.kind else "")


def compaction_note(compaction: Compaction) -> str:
    if compaction.err:
        return f"compaction failed: {compaction.err}"
    head = _COMPACTION_HEADS.get(compaction.reason, "context compacted")
    before, after = short_count(compaction.tokens_before), short_count(compaction.tokens_after)
    return f"{head} · {before} → {after} tokens"


def short_count(count: int) -> str:
    """`640`, `4.5k`, `1.08M`: three significant digits, halves rounded up."""
    if count < 1000:
        return str(count)
    step = 10 ** (len(str(count)) - 3)
    rounded = (count + step // 2) // step * step
    unit, suffix = (10**6, "M") if rounded >= 10**6 else (1000, "k")
    return f"{(Decimal(rounded) / unit).normalize():f}{suffix}"


def outcome_notes(ask: Ask, end: AskEnd) -> list[str]:
    """What a person answered. A permission leaves a note only if it is rejected with a reason."""
    why = f": {_one_line(end.reason)}" if end.reason else ""
    if isinstance(ask, Permission):
        subject = truncate_bytes(_one_line(summary_of(ask)), _SUBJECT_BYTES)
        notes = [f"permission {subject} → rejected{why}"] if why else []
    elif end.outcome != "answered" or ask.auto:
        notes = []
    elif isinstance(ask, Plan):
        verdict = "accepted" if end.accepted else "rejected"
        notes = [f"plan {_one_line(ask.name)}".rstrip() + f" → {verdict}{why}"]
    elif end.skip:
        first_prompt = _one_line(ask.questions[0].prompt) if ask.questions else ""
        notes = [f"? {_one_line(ask.title) or first_prompt or 'question'} → skipped{why}"]
    else:
        notes = [f"? {_one_line(item.prompt)} → {_said(item, end)}" for item in ask.questions]
    return [truncate_bytes(note, _OUTCOME_BYTES) for note in notes]


def _said(item: QuestionItem, end: AskEnd) -> str:
    return ", ".join(map(_one_line, said_to(item, end.answers, end.texts))) or "nothing"


def _one_line(text: str) -> str:
    return " ".join(text.split())
