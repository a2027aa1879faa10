"""A sandbox's policy: the paths, hosts and variables that it allows.

For each path, the rule of its nearest ancestor decides.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import field
from pathlib import Path
from typing import Literal, TypeAlias

from craze.workspace.sandbox.network import Network
from protocol.frozen import frozen

Access: TypeAlias = Literal["write", "add", "read", "hidden", "private"]
"""What a sandbox may do with a path.

With `private`, it has a folder of its own there, and does not see the real one. With `add`, it can
make new files but change none, which only Seatbelt can enforce.
"""
Operation: TypeAlias = Literal["read", "write"]
AccessOutcome: TypeAlias = Literal["allowed", "denied", "private"]

_STATES: dict[Access, str] = {
    "write": "is writable",
    "add": "takes new files only",
    "read": "is read-only",
    "hidden": "is hidden",
    "private": "is the sandbox's own",
}


@frozen
class Rule:
    path: Path
    """The path as the sandbox sees it. No folder on the way is a link."""
    access: Access
    why: str
    source: Path | None = None
    """What the sandbox sees there instead of the real file.

    A private folder with none is temporary.
    """

    def described(self) -> str:
        return f"{self.path} {_STATES[self.access]} ({self.why})"


@frozen
class Link:
    """A symbolic link on the way to an allowed path. If it is hidden, the sandbox gets a copy."""

    path: Path
    target: str


@frozen
class Seed:
    """A file that craze writes for the sandbox: into a private folder, or as a rule's source."""

    path: Path
    content: bytes = field(repr=False)


Grant: TypeAlias = Rule | Link | Seed


@frozen
class AccessVerdict:
    outcome: AccessOutcome
    reason: str


@frozen
class Policy:
    rules: Mapping[Path, Rule]
    """The rules by path, sorted so that `/` is first and each path follows its ancestors."""
    links: tuple[Link, ...] = ()
    seeds: tuple[Seed, ...] = ()
    network: Network | None = None
    """The hosts that it may reach. With None, it uses this machine's network freely."""
    variables: tuple[str, ...] = ("*",)
    """Patterns for the names of the variables that it inherits."""

    @classmethod
    def of(cls, grants: Iterable[Grant]) -> "Policy":
        """Make a policy from grants. Of two rules for one path, the later one holds."""
        given = list(grants)
        rules = {rule.path: rule for rule in given if isinstance(rule, Rule)}
        return cls(
            {path: rules[path] for path in sorted(rules)},
            tuple(dict.fromkeys(link for link in given if isinstance(link, Link))),
            tuple(seed for seed in given if isinstance(seed, Seed)),
        )

    def rule_for(self, path: Path) -> Rule:
        return next(self.rules[each] for each in (path, *path.parents) if each in self.rules)

    def shows(self, path: Path) -> bool:
        """Whether the sandbox sees the real file at `path`."""
        rule = self.rule_for(path)
        return rule.access not in ("hidden", "private") and rule.source is None

    def judge_path(self, path: Path, operation: Operation) -> AccessVerdict:
        """Say whether the sandbox may read or write `path`, which must have no links in it.

        The file's own permissions still apply.
        """
        rule = self.rule_for(path)
        if rule.access == "private":
            is_seeded = any(seed.path == path for seed in self.seeds)
            outcome: AccessOutcome = "private" if operation == "write" or is_seeded else "denied"
        elif rule.access == "add":
            outcome = "denied" if operation == "write" and path.exists() else "allowed"
        elif rule.source and path != rule.path and rule.access == operation == "read":
            # The sandbox sees another folder here, which may not have this file.
            is_there = os.path.lexists(rule.source / path.relative_to(rule.path))
            outcome = "allowed" if is_there else "denied"
        else:
            outcome = "allowed" if rule.access in ("write", operation) else "denied"
        return AccessVerdict(outcome, rule.described())
