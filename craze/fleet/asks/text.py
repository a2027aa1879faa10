"""Formats an open ask as text for a terminal, or as JSON. No I/O."""

import shlex
from collections.abc import Iterator

from craze.client.roster.row_status import moment
from craze.fleet.asks.choices import flags_for, options_of
from craze.fleet.asks.inbox import ListedAsk
from craze.system.ids import short_id
from craze.system.terminal_text import row_text, strip_controls
from craze.system.units import age_since
from protocol.codec import to_json
from protocol.control.asks import Ask, Permission, Plan, Question, summary_of
from protocol.control.tools import Diff
from protocol.transcript.unified_diff import unified_lines

PREVIEW_LINES = 40
PREVIEW_CHARS = 4000


def answer_command(ask: ListedAsk) -> str:
    return f"craze answer {_session_words(ask, ask.record.id)}"


def plain_ask(ask: ListedAsk, now: float, *, whole: bool) -> str:
    """Format an ask. The agent's words stand behind a bar, so they cannot pass for craze's."""
    record, row = ask.record, ask.session
    where = "" if ask.machine.is_local else f"{ask.machine.name}:"
    waited = age_since(moment(record.opened_at), now)
    head = f"{where}{short_id(row.session_id)}  {record.id}  {record.kind}  {waited}"
    content = strip_controls("\n".join(_content(record.body.ask))).strip("\n")
    shown = content if whole else "\n".join(content[:PREVIEW_CHARS].split("\n")[:PREVIEW_LINES])
    lines = [f"{row_text(head)}  {row_text(row.title, 60)}"]
    lines += [f"  │ {line}" for line in shown.splitlines()]
    if shown != content:
        lines.append(f"  there is more: craze asks {_session_words(ask)}")
    elif record.truncated:
        lines.append("  the rest is too large to show")
    if isinstance(permission := record.body.ask, Permission):
        options = (f"{each.key}) {each.label}" for each in options_of(permission))
        lines.append("  " + "  ".join(row_text(option, 60) for option in options))
    lines.append(f"  {row_text(answer_command(ask))} ({flags_for(record.body.ask)})")
    return "".join(f"{line.rstrip()}\n" for line in lines)


def ask_as_json(ask: ListedAsk) -> dict[str, object]:
    record, row = ask.record, ask.session
    return {
        "machine": ask.machine.name,
        "session": row.session_id,
        "short": short_id(row.session_id),
        "title": row.title,
        "provider": row.provider.name,
        "workspace": row.workspace,
        "id": record.id,
        "kind": record.kind,
        "summary": summary_of(record.body.ask),
        "openedAt": record.opened_at,
        "truncated": record.truncated,
        **to_json(record.body),
        "answer": answer_command(ask),
    }


def _session_words(ask: ListedAsk, *more: str) -> str:
    flags = () if ask.machine.is_local else ("--machine", ask.machine.name)
    return shlex.join((short_id(ask.session.session_id), *more, *flags))


def _content(ask: Ask) -> Iterator[str]:
    if isinstance(ask, Permission):
        yield f"$ {ask.command}" if ask.command else ask.tool
        for diff in ask.diffs:
            yield from _diff_lines(diff)
    elif isinstance(ask, Plan):
        yield "\n\n".join(filter(None, (ask.name, ask.overview, ask.plan)))
        yield from (f"[ ] {todo.content}" for todo in ask.todos)
    else:
        yield from _question_lines(ask)


def _question_lines(ask: Question) -> Iterator[str]:
    yield ask.title
    for item in ask.questions:
        yield item.prompt + (" (one or more)" if item.allow_multiple else "")
        for option, offered in zip(options_of(item), item.options, strict=True):
            yield f"  {option.key}) " + ": ".join(filter(None, (option.label, offered.description)))


def _diff_lines(diff: Diff) -> Iterator[str]:
    yield from unified_lines(diff) or [diff.path]
    if diff.truncated:
        yield f"(cut; the whole change is +{diff.added} -{diff.removed})"
