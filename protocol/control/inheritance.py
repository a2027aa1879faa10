"""What a launch inherits from an earlier one: one table, with a row for each `LaunchSpec` field."""

from collections.abc import Mapping
from dataclasses import replace
from enum import Flag, auto
from typing import Any, Literal, NamedTuple, TypeAlias

from protocol.control.launch import LaunchSpec
from protocol.control.rights import Rights, held_to

Occasion: TypeAlias = Literal["load", "restart", "fork", "new", "child"]


class InheritRule(Flag):
    """Whether a field takes the old launch's value. `A | B` inherits if either does."""

    NO = 0
    ALWAYS = auto()
    """The old value stands, whatever the new launch gives."""
    BOTH = auto()
    """The new launch's items are added to the old ones."""
    CAPPED = auto()
    """The new launch's value stands, tightened to the rights of the parent."""

    # The rest apply only where the new launch gives no value of its own.
    YES = auto()
    IF_LIMIT = auto()
    """If the old value limits the session: only an explicit flag loosens a limit."""
    IF_NO_PROFILE = auto()
    """If the new launch gives no profile, which the old value would override."""
    IF_SAME_AGENT = auto()
    """If the provider stays the same: the value means nothing to another one."""
    IF_SAME_MODEL = auto()
    """If the provider stays the same, and the new launch names no model."""


class FieldRules(NamedTuple):
    load: InheritRule
    """A saved session runs again, in a new host. Whoever loads it says whether it is unattended."""
    restart: InheritRule
    """The agent runs again in the same host. It is given the settings that have changed."""
    fork: InheritRule
    new: InheritRule
    """The TUI starts a session beside the current one, with `/new` or from the list."""
    child: InheritRule
    """A session starts another."""


NO, YES, ALWAYS = InheritRule.NO, InheritRule.YES, InheritRule.ALWAYS
BOTH, CAPPED = InheritRule.BOTH, InheritRule.CAPPED
LIMIT, NO_PROFILE = InheritRule.IF_LIMIT, InheritRule.IF_NO_PROFILE
SAME_AGENT, SAME_MODEL = InheritRule.IF_SAME_AGENT, InheritRule.IF_SAME_MODEL

# fmt: off
RULES: Mapping[str, FieldRules] = {
    #                             load                restart fork                new  child
    "provider":        FieldRules(ALWAYS,             ALWAYS, YES,                YES, NO),
    "model":           FieldRules(YES,                YES,    SAME_AGENT,         YES, NO),
    "effort":          FieldRules(YES,                YES,    SAME_MODEL,         NO,  NO),
    "fast":            FieldRules(YES,                YES,    SAME_MODEL,         NO,  NO),
    "mode":            FieldRules(YES,                ALWAYS, LIMIT | SAME_AGENT, NO,  CAPPED),
    "permission_mode": FieldRules(LIMIT | NO_PROFILE, ALWAYS, NO_PROFILE,         YES, CAPPED),
    "profile":         FieldRules(YES,                ALWAYS, YES,                YES, CAPPED),
    "unattended":      FieldRules(NO,                 ALWAYS, NO,                 NO,  NO),
    "plugin_dirs":     FieldRules(YES,                ALWAYS, SAME_AGENT,         YES, NO),
    "parent":          FieldRules(ALWAYS,             ALWAYS, NO,                 NO,  NO),
    "labels":          FieldRules(ALWAYS,             ALWAYS, NO,                 NO,  NO),
    "follow_events":   FieldRules(YES,                ALWAYS, NO,                 NO,  NO),
    "worktree":        FieldRules(ALWAYS,             ALWAYS, NO,                 NO,  NO),
    "base":            FieldRules(ALWAYS,             ALWAYS, NO,                 NO,  NO),
    "carry_changes":   FieldRules(ALWAYS,             ALWAYS, NO,                 NO,  NO),
    "carry_turn":      FieldRules(ALWAYS,             ALWAYS, NO,                 NO,  NO),
    "sandbox":         FieldRules(YES,                ALWAYS, LIMIT,              YES, CAPPED),
    "hidden_paths":    FieldRules(BOTH,               ALWAYS, BOTH,               YES, NO),
    "allowed_hosts":   FieldRules(YES,                ALWAYS, ALWAYS,             NO,  NO),
    "private_history": FieldRules(YES,                ALWAYS, ALWAYS,             NO,  NO),
    "budget":          FieldRules(YES,                ALWAYS, NO,                 YES, NO),
    "forked_from":     FieldRules(ALWAYS,             ALWAYS, NO,                 NO,  NO),
    "imported":        FieldRules(ALWAYS,             ALWAYS, NO,                 NO,  NO),
    "pool":            FieldRules(NO,                 ALWAYS, NO,                 NO,  NO),
}
# fmt: on

_NOTHING_GIVEN = LaunchSpec()
_LIMITING_VALUES: Mapping[str, tuple[object, ...]] = {
    "mode": ("plan", "ask"),
    "permission_mode": ("prompt",),
    "sandbox": (True,),
}


def inherit(occasion: Occasion, old: LaunchSpec, given: LaunchSpec = _NOTHING_GIVEN) -> LaunchSpec:
    """The launch that `given` asks for, with what it inherits from `old` on this occasion."""
    inherited: dict[str, Any] = {}
    for name, rules in RULES.items():
        rule, old_value = getattr(rules, occasion), getattr(old, name)
        if rule is BOTH:
            inherited[name] = tuple(dict.fromkeys((*old_value, *getattr(given, name))))
        elif _is_inherited(name, rule, old, given):
            inherited[name] = old_value
    return replace(given, **inherited)


def child_spec(given: LaunchSpec, parent_id: str, parent_rights: Rights) -> LaunchSpec:
    """The launch of a session that another one starts. A child inherits only limits."""
    return replace(inherit("child", held_to(given, parent_rights), given), parent=parent_id)


def _is_inherited(name: str, rule: InheritRule, old: LaunchSpec, given: LaunchSpec) -> bool:
    if rule in (ALWAYS, CAPPED):
        return True
    if getattr(given, name) != getattr(_NOTHING_GIVEN, name):
        return False
    is_same_agent = given.provider in ("", old.provider)
    return (
        YES in rule
        or (LIMIT in rule and getattr(old, name) in _LIMITING_VALUES[name])
        or (NO_PROFILE in rule and not given.profile)
        or (SAME_AGENT in rule and is_same_agent)
        or (SAME_MODEL in rule and is_same_agent and not given.model)
    )
