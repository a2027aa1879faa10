"""How a branch's pull request and its checks stand."""

from collections.abc import Sequence

from craze.forge.client import Forge
from craze.forge.types import CheckRun, Pull
from craze.store.ci_records import CiState, PullState
from craze.system.terminal_text import row_text

_FAILED = ("failure", "error", "warning", "timed_out", "action_required", "startup_failure")
_RUNNING = ("pending", "queued", "in_progress", "waiting", "requested")
_PASSED = ("success", "neutral", "skipped")
_NAMED = 20


async def read_pull(forge: Forge, branch: str, known: PullState | None) -> PullState | None:
    """The branch's open pull request, or else the one that it had."""
    pull = await forge.pull(known.number) if known and known.is_open else None
    if pull is None or pull.state != "open":
        pull = await forge.open_pull_from(branch) or pull
    if pull is None:
        return known
    return summed_up(
        pull, branch, await forge.checks(pull.head.sha) if pull.state == "open" else ()
    )


def summed_up(pull: Pull, branch: str, checks: Sequence[CheckRun]) -> PullState:
    failing = [row_text(each.name, 80) for each in checks if each.word in _FAILED]
    return PullState(
        number=pull.number,
        url=pull.html_url,
        state=pull.standing,
        branch=branch,
        head=pull.head.sha,
        ci=state_of([each.word for each in checks]),
        failing=tuple(failing[:_NAMED]),
        pending=sum(each.word in _RUNNING for each in checks),
        passed=sum(each.word in _PASSED for each in checks),
        total=len(checks),
    )


def state_of(words: Sequence[str]) -> CiState:
    """Passing takes a success, and no word that craze does not know."""
    if any(word in _FAILED for word in words):
        return "failing"
    if any(word in _RUNNING for word in words):
        return "pending"
    return "passing" if "success" in words and set(words) <= set(_PASSED) else "unknown"
