from dataclasses import fields, replace

import pytest

from protocol.control.inheritance import RULES, child_spec, inherit
from protocol.control.launch import LaunchSpec, UsageBudget
from protocol.control.rights import Rights

OLD = LaunchSpec(
    provider="cursor",
    model="big",
    effort="high",
    fast=True,
    mode="plan",
    permission_mode="prompt",
    profile="standard",
    unattended=True,
    plugin_dirs=("/plugins",),
    parent="elder",
    labels=("red",),
    follow_events=("ci",),
    worktree="fix",
    sandbox=True,
    hidden_paths=("/secret",),
    allowed_hosts=("example.org",),
    private_history=True,
    budget=UsageBudget(tokens=100),
    forked_from="source",
)
NOT_FORKED = {"worktree": None, "budget": None, "forked_from": ""}
LIMITS = "permission_mode profile sandbox hidden_paths"


def test_every_launch_field_has_a_row():
    assert list(RULES) == [field.name for field in fields(LaunchSpec)]


def only(names):
    return LaunchSpec(**{name: getattr(OLD, name) for name in names.split()})


@pytest.mark.parametrize(
    ("occasion", "expected"),
    [
        ("load", replace(OLD, unattended=False)),
        ("restart", OLD),
        (
            "fork",
            replace(OLD, unattended=False, parent="", labels=(), follow_events=(), **NOT_FORKED),
        ),
        ("new", only(f"provider model plugin_dirs budget {LIMITS}")),
    ],
)
def test_what_is_inherited_when_nothing_is_given(occasion, expected):
    assert inherit(occasion, OLD) == expected


def test_a_load_keeps_what_the_session_is_and_takes_the_flags_given():
    given = LaunchSpec(provider="grok", model="small", labels=("blue",), hidden_paths=("/more",))
    assert inherit("load", OLD, given) == replace(
        OLD, model="small", unattended=False, hidden_paths=("/secret", "/more")
    )


def test_a_fork_to_another_agent_keeps_only_the_limits():
    expected = only(f"mode allowed_hosts private_history {LIMITS}")
    assert inherit("fork", OLD, LaunchSpec(provider="grok")) == replace(expected, provider="grok")


def test_a_child_gets_the_limits_of_its_parent():
    rights = Rights(level="read-only", sandbox=True)
    assert child_spec(LaunchSpec(model="small", permission_mode="bypass"), "elder", rights) == (
        LaunchSpec(model="small", profile="read-only", sandbox=True, parent="elder")
    )
