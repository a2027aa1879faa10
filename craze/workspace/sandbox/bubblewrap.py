"""A policy as bubblewrap's mounts, for Linux."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from craze.system.files import replace_file
from craze.workspace.sandbox.policy import Policy, Rule

PROGRAM = "bwrap"
MISSING = "bubblewrap is not installed (its package is called bubblewrap)"
_SPECIAL = {Path("/dev"): "--dev", Path("/proc"): "--proc"}


def arguments(policy: Policy, scratch: Path) -> list[str]:
    """`scratch` becomes its /tmp.

    There is no `--new-session`: craze's children have no terminal, and must stay in their group.
    """
    _make_stubs(policy)
    network = () if policy.network else ("--unshare-net",)
    words = ["--unshare-pid", "--unshare-ipc", *network, "--cap-drop", "ALL"]
    emptied = [rule for rule in policy.rules if _is_emptied(rule, policy)]  # Paths come and go.
    for rule in policy.rules:
        words += ("--tmpfs", str(rule.path)) if rule in emptied else _mount(rule, scratch)
    for rule in emptied:  # Last, since the mounts inside them had to be made first.
        words += ["--remount-ro", str(rule.path)]
    return [*words, "--setenv", "TMPDIR", "/tmp", "--"]


def _make_stubs(policy: Policy) -> None:
    """Only what exists can be mounted read-only. Where we cannot make it, nor can the agent."""
    for rule in policy.rules:
        if rule.stub is not None and not rule.path.exists():
            with suppress(OSError):  # By rename, because git fails on an empty `commondir`.
                replace_file(rule.path, rule.stub, mode=0o644)


def _mount(rule: Rule, scratch: Path) -> Iterator[str]:
    path = str(rule.path)
    if rule.access == "private" and rule.path in _SPECIAL:
        yield from (_SPECIAL[rule.path], path)
    elif not rule.path.exists():
        return
    elif rule.access == "private":
        yield from (("--bind", str(scratch), path) if path == "/tmp" else ("--tmpfs", path))
    elif rule.access == "hidden":
        yield from ("--ro-bind", "/dev/null", path)  # A device on such a mount cannot be opened.
    else:
        yield from ("--bind" if rule.access == "write" else "--ro-bind", path, path)


def _is_emptied(rule: Rule, policy: Policy) -> bool:
    """A hidden folder, or a missing one that the agent could otherwise make and fill."""
    if rule.path.exists():
        return rule.access == "hidden" and rule.path.is_dir()
    could_be_made = (
        rule.path.parent.is_dir() and policy.rule_for(rule.path.parent).access == "write"
    )
    return rule.access == "read" and rule.stub is None and could_be_made
