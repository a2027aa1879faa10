"""Whether a call may run, must be asked about, or is refused: by mode, profile and flags."""

from typing import Literal, TypeAlias

from protocol.control.launch import LaunchSpec
from protocol.control.settings import Mode
from protocol.frozen import frozen

MODES = (
    Mode("agent", "Agent", "Reads, edits and runs commands"),
    Mode(
        "plan",
        "Plan",
        "Explores and writes a plan; asks before a command that could change something",
    ),
    Mode("ask", "Ask", "Reads and answers; no edits and no commands"),
)
"""The native agent's modes, from the loosest to the tightest."""

Access: TypeAlias = Literal["read", "fetch", "edit", "inspect", "execute"]
"""`read` changes nothing outside the session. `inspect` is a command that only reads.

`fetch` changes nothing either, but its URL can carry data out.
"""

EditTarget: TypeAlias = Literal["plan_file", "workspace", "elsewhere"]


@frozen
class ForbiddenCall:
    """The call may not run. `rule` tells the model why."""

    rule: str


Verdict: TypeAlias = Literal["allow", "ask"] | ForbiddenCall


def verdict(access: Access, target: EditTarget, mode: str, spec: LaunchSpec) -> Verdict:
    if access == "read":
        return "allow"
    if access == "fetch":
        if spec.profile == "read-only":
            return ForbiddenCall("This session has the read-only profile: it fetches no pages.")
        return "ask" if spec.asks_permission else "allow"
    if mode == "ask":
        return ForbiddenCall(
            "Ask mode allows no edits and no commands. Answer from what you can read."
        )
    planning = mode == "plan" and target == "plan_file"
    if mode == "plan" and access == "edit" and not planning:
        return ForbiddenCall(
            "Plan mode allows no edit but to the plan file. Put this change in the plan."
        )
    if spec.profile == "read-only" and not planning:
        return ForbiddenCall("This session has the read-only profile: no edits and no commands.")
    if mode == "plan" and access == "execute":
        return "ask"
    if not spec.asks_permission:
        return "allow"
    if spec.permission_mode is None and access == "edit" and (planning or target == "workspace"):
        return "allow"  # What the standard profile grants, unless `--no-force` takes it back.
    return "ask"


def tighter(one: str, other: str) -> str:
    return max(one, other, key=[mode.id for mode in MODES].index)
