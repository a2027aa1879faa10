"""A session's details in words, for the cells of `craze ps` and the lines of `craze info`."""

from craze.fleet.details import SessionDetails
from craze.fleet.spending import CostTotal
from craze.store.ci_records import CiRecord
from craze.system.units import counted

UNKNOWN = "unknown"


def cost_text(cost: CostTotal | None) -> str:
    """Format a cost. A `+` marks a sum that leaves out work with no price."""
    if cost is None:
        return UNKNOWN
    digits = 4 if 0 < cost.usd < 0.1 else 2
    return f"${cost.usd:,.{digits}f}" + ("+" if cost.partial else "")


def permissions_text(details: SessionDetails) -> str:
    """Describe the permissions. Plan or ask mode comes first, since it overrides them."""
    text = details.permissions
    if details.mode_limit and text != "read-only":
        text = f"{details.mode_limit} mode, then {text}"
    return f"{text}, sandboxed" if details.sandboxed else text


def branch_text(details: SessionDetails) -> str:
    return (details.git.branch or "(detached)") if details.git else ""


def git_text(details: SessionDetails) -> str:
    if (git := details.git) is None:
        return ""
    parts = (git.dirty and f"{git.dirty:,} dirty", git.ahead and f"{git.ahead:,} ahead")
    return ", ".join(part for part in parts if part) or "clean"


def pull_text(details: SessionDetails) -> str:
    return CiRecord(pull=details.pull).cell if details.pull else ""


def next_text(details: SessionDetails) -> str:
    """Name the next step, with the lines added and removed: `ready to review +12 -3`."""
    step = details.next
    lines = "" if step.added is None else f"+{step.added} -{step.removed}"
    return f"{'' if step.step == 'none' else step.step} {lines}".strip()


def collisions_text(details: SessionDetails) -> str:
    """Describe the session's worst collision, and count the others."""
    worst = sorted(details.collisions, key=lambda collision: collision.merge == "clean")
    more = f" and {counted(len(worst) - 1, 'other')}" if len(worst) > 1 else ""
    return worst[0].described(details.id) + more if worst else ""
