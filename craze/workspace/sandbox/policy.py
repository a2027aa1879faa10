"""What a sandbox allows: paths, hosts and variables. The rule of the longest path decides."""

from collections.abc import Iterable, Mapping
from dataclasses import field
from pathlib import Path
from typing import Literal, TypeAlias

from craze.workspace.sandbox.network import Network
from protocol.frozen import frozen

Access: TypeAlias = Literal["write", "add", "read", "hidden", "private"]
"""`private`: the sandbox has a folder of its own there, and does not see the real one.

`add`: new files can be made, and none changed. Only Seatbelt can hold that.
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
    """Where the sandbox sees it. No folder on the way is a link."""
    access: Access
    why: str
    source: Path | None = None
    """What is seen there in place of the real path. A private folder without one is temporary."""

    def described(self) -> str:
        return f"{self.path} {_STATES[self.access]} ({self.why})"


@frozen
class Link:
    """A symbolic link on the way to an allowed path. Where it is hidden, it is made again."""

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
    """Each after all those of its ancestors, beginning with that of `/`."""
    links: tuple[Link, ...] = ()
    seeds: tuple[Seed, ...] = ()
    network: Network | None = None
    """None leaves it this machine's own network."""
    variables: tuple[str, ...] = ("*",)
    """Patterns for the names of the variables that it inherits."""

    @classmethod
    def of(cls, grants: Iterable[Grant]) -> "Policy":
        """Of two rules for one path, the later holds."""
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
        """`path` is real. The file's own permissions still apply."""
        rule = self.rule_for(path)
        if rule.access == "private":
            is_seeded = any(seed.path == path for seed in self.seeds)
            outcome: AccessOutcome = "private" if operation == "write" or is_seeded else "denied"
        elif rule.access == "add":
            outcome = "denied" if operation == "write" and path.exists() else "allowed"
        else:
            outcome = "allowed" if rule.access in ("write", operation) else "denied"
        return AccessVerdict(outcome, rule.described())
