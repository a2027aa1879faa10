"""The order of rights."""

from itertools import product

import pytest

from protocol.control.launch import LaunchSpec
from protocol.control.rights import UNLIMITED, held_to, rights_of

FLAGS = {
    "force": {"permission_mode": "bypass"},
    "no-force": {"permission_mode": "prompt"},
    "sandbox": {"sandbox": True},
    **{name: {"profile": name} for name in ("read-only", "standard", "full")},
    **{name: {"mode": name} for name in ("ask", "plan", "architect", "acceptEdits")},
}
SPECS = [
    LaunchSpec(profile=profile, permission_mode=permissions, mode=mode, sandbox=sandbox)
    for profile, permissions, mode, sandbox in product(
        ("", "read-only", "standard", "full"),
        (None, "bypass", "prompt"),
        ("", "plan", "ask"),
        (None, False, True),
    )
]


def rights(words):
    return rights_of(LaunchSpec(**{k: v for word in words.split() for k, v in FLAGS[word].items()}))


@pytest.mark.parametrize(
    ("own", "limit", "exceeded"),
    [
        ("full force acceptEdits", "", ""),
        ("", "full", ""),
        ("", "no-force", "--no-force"),
        ("full no-force", "no-force", ""),
        ("standard", "no-force", "--no-force"),
        ("standard no-force", "no-force", ""),
        ("no-force", "standard", ""),
        ("standard force", "standard", "--profile standard"),
        ("no-force", "read-only", "--profile read-only"),
        ("read-only force", "read-only", ""),
        ("read-only", "no-force ask", ""),
        ("no-force", "plan", "--plan"),
        ("acceptEdits", "architect", "--plan"),
        ("ask", "plan", ""),
        ("plan", "ask", "--ask"),
        ("plan", "no-force", "--no-force"),
        ("read-only", "sandbox", "--sandbox"),
        ("", "standard plan sandbox", "--profile standard --plan --sandbox"),
    ],
)
def test_the_limits_that_rights_go_beyond(own, limit, exceeded):
    assert " ".join(rights(own).exceeded(rights(limit))) == exceeded


def test_a_held_launch_is_within_its_limit_and_loosened_nowhere():
    for spec, limit in product(SPECS, set(map(rights_of, SPECS))):
        held = held_to(spec, limit)
        assert rights_of(held).within(limit)
        assert rights_of(held).within(rights_of(spec))
        assert (held == spec) == rights_of(spec).within(limit)


def test_only_unlimited_rights_have_no_flags():
    assert {each for each in map(rights_of, SPECS) if not each.flags} == {UNLIMITED}
