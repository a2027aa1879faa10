"""What a session may do, and which of two sessions may do more.

Rights have three parts, each with its own order. They are within a limit only if every part is.
"""

from dataclasses import replace
from typing import Literal, TypeAlias, get_args

from protocol.control.launch import LaunchSpec
from protocol.frozen import frozen

Level: TypeAlias = Literal["read-only", "asking", "standard", "full"]
"""What the profile and the permission mode allow together, tightest first."""
ModeLimit: TypeAlias = Literal["ask", "plan", ""]
"""Tightest first. Every other mode of an agent's is `""`, and the level alone limits it."""

_LEVELS: tuple[Level, ...] = get_args(Level)
_MODES: tuple[ModeLimit, ...] = get_args(ModeLimit)
_MODE_LIMITS: dict[str, ModeLimit] = {"ask": "ask", "plan": "plan", "architect": "plan"}


@frozen(kw_only=True)
class Rights:
    """The defaults are those of a session with no limit."""

    level: Level = "full"
    mode: ModeLimit = ""
    sandbox: bool = False

    def exceeded(self, limit: "Rights") -> tuple[str, ...]:
        """The flags of `limit` that these rights go beyond. Empty if they are within it."""
        flags = []
        if _LEVELS.index(self.level) > _LEVELS.index(limit.level):
            flags.append("--no-force" if limit.level == "asking" else f"--profile {limit.level}")
        # A read-only session changes nothing, whichever mode it is in.
        if self.level != "read-only" and _MODES.index(self.mode) > _MODES.index(limit.mode):
            flags.append(f"--{limit.mode}")
        if limit.sandbox and not self.sandbox:
            flags.append("--sandbox")
        return tuple(flags)

    def within(self, limit: "Rights") -> bool:
        return not self.exceeded(limit)

    @property
    def flags(self) -> tuple[str, ...]:
        """The flags that ask for these rights. Empty if there is no limit."""
        return UNLIMITED.exceeded(self)


UNLIMITED = Rights()


def rights_of(spec: LaunchSpec) -> Rights:
    """A setting that `spec` leaves open counts as no limit."""
    return Rights(level=_level(spec), mode=mode_limit(spec.mode), sandbox=bool(spec.sandbox))


def mode_limit(mode_id: str) -> ModeLimit:
    return _MODE_LIMITS.get(mode_id, "")


def held_to(spec: LaunchSpec, limit: Rights) -> LaunchSpec:
    """`spec`, tightened just enough to be within `limit`."""
    if not rights_of(spec).within(Rights(level=limit.level)):
        if limit.level == "asking":
            spec = replace(spec, permission_mode="prompt")
        else:
            spec = replace(spec, profile=limit.level, permission_mode=None)
    if not rights_of(spec).within(Rights(mode=limit.mode)):
        spec = replace(spec, mode=limit.mode)
    return replace(spec, sandbox=True) if limit.sandbox else spec


def _level(spec: LaunchSpec) -> Level:
    if spec.profile == "read-only":
        return "read-only"
    if not spec.asks_permission:
        return "full"  # Also `--profile standard --force`, since all that it asks is approved.
    return "standard" if spec.profile == "standard" and spec.permission_mode is None else "asking"
