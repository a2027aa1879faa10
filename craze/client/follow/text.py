"""Results and receipts as plain text that is safe for a terminal, and cut to `--max-message`."""

from collections.abc import Iterator
from dataclasses import replace

from craze.client.follow.results import FollowedSession, Receipt, Result
from craze.errors import Failure
from craze.store.full_results import save_result
from craze.system.terminal_text import row_text, strip_controls
from craze.system.units import counted, duration, listed
from protocol.control.results import CheckReport, ResultSummary
from protocol.control.settings import PICO_PER_USD, Spend, Usage
from protocol.frozen import frozen
from protocol.transcript.notes import short_count

_FILES_NAMED = 50
_CHECK_LINES = 20


def plain_receipt(receipt: Receipt, followed: FollowedSession) -> str:
    position = f" (position {receipt.position})" if receipt.position else ""
    where = f"{receipt.status} {receipt.turn or receipt.row or f'({receipt.reason})'}{position}"
    return _lines(where, f"next: {followed.wait(receipt.handle)}")


def plain_result(result: Result, followed: FollowedSession, cut_mark: str = "") -> str:
    """The agent's message, its plan and a check's output, then a footer of facts."""
    message, plan = (
        strip_controls(result.message or "").strip("\n"),
        strip_controls(result.plan).strip("\n"),
    )
    body = [message.rstrip() or "(no final message)"]
    if plan:
        body += ["", "plan:", plan.rstrip()]
    if cut_mark:
        body.append(strip_controls(cut_mark))
    if result.check and result.check.output:
        last_lines = strip_controls(result.check.output).splitlines()[-_CHECK_LINES:]
        body += ["", "check output:", *(f"  {row_text(line, 300)}" for line in last_lines)]
    # Not through `_lines`, which would change the spaces in a quoted check.
    next_step = f"next: {strip_controls(followed.wait(result.handle))}\n" if result.handle else ""
    return "\n".join([*body, "---", _lines(*_footer(result, followed)) + next_step])


def brief_result(summary: ResultSummary) -> str:
    """A few words for a list: `completed`, `failed (check)` or `failed (refusal)`."""
    check, cause = summary.check, summary.stop_reason
    if check and check.changed_scripts:
        cause = "check changed"
    elif check and cause == "end_turn":
        cause = "checked" if check.passed else "check"
    elif cause in ("end_turn", "cancelled", "closing"):
        cause = ""
    return f"{summary.status} ({cause})" if cause else summary.status


def result_line(summary: ResultSummary) -> str:
    """All that a summary says, on one line."""
    parts = [f"turn {summary.number} {summary.status}", summary.error]
    if summary.stop_reason not in ("", "end_turn", "cancelled", "closing"):
        parts.append(f"stopped: {summary.stop_reason}")
    if check := summary.check:
        parts.append(f"check: {', '.join(_verdict(check, is_over=True))}")
        if check.changed_scripts:
            parts.append(f"check changed: {listed(check.changed_scripts)}")
    return " · ".join(filter(None, parts))


def _footer(result: Result, followed: FollowedSession) -> Iterator[str]:
    yield " · ".join(_headline(result))
    if result.error:
        yield f"error: {result.error}"
    if result.stop_reason not in ("", "end_turn"):
        yield f"stopped: {result.stop_reason}"
    if result.files:
        yield f"files: {listed(result.files, _FILES_NAMED, result.more_files)}"
    if result.check:
        is_over = result.status not in ("running", "needs_input")
        yield f"check: {' · '.join(_verdict(result.check, is_over=is_over))}"
    if result.check and result.check.changed_scripts:
        yield f"check changed: {listed(result.check.changed_scripts)}"
    for each in result.auto_answered:
        yield f"auto-answered: {each.kind} {each.summary} → {each.choice}"
    for note in result.notes:
        yield f"note: {note}"
    if result.ask:
        yield f"ask: {result.ask.kind} {result.ask.summary} ({result.ask.id})"
        yield f"answer: {result.ask.answer}"
    if result.blocked_by:
        yield f"blocked by: {result.blocked_by}"
    if result.directory:
        branch = f" · branch {result.branch}" if result.branch else ""
        yield f"directory: {result.directory}{branch}"
    if result.session:
        yield f"session {result.short} · {result.attach}"


def _verdict(check: CheckReport, *, is_over: bool) -> Iterator[str]:
    if check.rounds:
        yield "passed" if check.passed else f"failed with exit status {check.exit_code}"
        yield counted(check.rounds, "round")
    else:
        yield "not run to its end" if is_over else "no verdict yet"
    yield check.command


def _headline(result: Result) -> Iterator[str]:
    yield result.status
    if result.turn:
        calls = result.tool_calls or 0
        yield duration((result.duration_ms or 0) / 1000)
        yield counted(calls, "tool call")
    if result.usage:
        yield from filter(None, (_cost(result.usage.turn), _context(result.usage)))


def _cost(spend: Spend) -> str:
    if not spend.cost_pico_usd:
        return "unpriced" if spend.unpriced else "$0.00" if spend != Spend() else ""
    dollars = spend.cost_pico_usd / PICO_PER_USD
    amount = f"${dollars:.2f}" if dollars >= 0.005 else "<$0.01"
    return amount + ("+" if spend.unpriced else "")


def _context(usage: Usage) -> str:
    window = f"/{short_count(usage.context_window)}" if usage.context_window else ""
    return f"context {short_count(usage.context_tokens)}{window}"


def _lines(*texts: str) -> str:
    """Put each text on one line, so that an agent's words cannot pass for a line of the footer."""
    return "".join(" ".join(strip_controls(text).split()) + "\n" for text in texts)


@frozen
class TruncatedResult:
    result: Result
    mark: str = ""
    """The line that says where the rest is, if anything was cut."""
    trouble: str = ""
    """Why the full result could not be saved."""


def truncated_to(result: Result, characters: int) -> Result:
    """Cut the message and the plan to `characters` in all. The message has the first claim."""
    message = result.message and result.message[:characters]
    room = characters - len(message or "")
    plan = result.plan
    if len(plan) > room:
        plan = plan[: room + 1].rpartition("\n")[0] or plan[:room]
    return replace(result, message=message, plan=plan)


def truncate_result(
    result: Result, followed: FollowedSession, characters: int | None
) -> TruncatedResult:
    """Cut a result to `characters`. If that loses anything, save the whole in a file."""
    if characters is None or (cut := truncated_to(result, characters)) == result:
        return TruncatedResult(result)
    try:
        whole = plain_result(result, followed)
        path = save_result(followed.session, followed.incarnation, result.turn or result.row, whole)
    except Failure as failure:
        trouble = f"the full result could not be saved: {failure}"
        return TruncatedResult(cut, f"[… cut: {trouble}]", trouble)
    return TruncatedResult(replace(cut, message_file=str(path)), f"[… cut: full result in {path}]")
