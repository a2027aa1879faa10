"""What a sandbox allows, as rules on paths. The rule of the longest path decides. No I/O."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypeAlias

from protocol.frozen import frozen

Access: TypeAlias = Literal["write", "read", "hidden", "private"]
"""`private`: the sandbox has a folder of its own there, and does not see the real one."""
Operation: TypeAlias = Literal["read", "write"]
Outcome: TypeAlias = Literal["allowed", "denied", "private"]

_STATES: dict[Access, str] = {
    "write": "is writable",
    "read": "is read-only",
    "hidden": "is hidden",
    "private": "is the sandbox's own",
}


@frozen
class Rule:
    path: Path
    """Real: it leads through no link."""
    access: Access
    why: str
    stub: bytes | None = None
    """For a file that must not be made: content that means the same as its absence."""

    def described(self) -> str:
        return f"{self.path} {_STATES[self.access]} ({self.why})"


@frozen
class Verdict:
    outcome: Outcome
    reason: str


@frozen
class Policy:
    rules: tuple[Rule, ...]
    """Each after all those of its ancestors, beginning with that of `/`."""
    network: bool

    @classmethod
    def of(cls, rules: Iterable[Rule], *, network: bool) -> "Policy":
        """Of two rules for one path, the later holds."""
        by_path = {rule.path: rule for rule in rules}
        return cls(tuple(by_path[path] for path in sorted(by_path)), network)

    def rule_for(self, path: Path) -> Rule:
        return next(rule for rule in reversed(self.rules) if path.is_relative_to(rule.path))

    def judge_path(self, path: Path, operation: Operation) -> Verdict:
        """`path` is real. The file's own permissions still apply."""
        rule = self.rule_for(path)
        if rule.access == "private":
            return Verdict("private" if operation == "write" else "denied", rule.described())
        return Verdict(
            "allowed" if rule.access in ("write", operation) else "denied", rule.described()
        )

    def judge_host(self) -> Verdict:
        """The network is all or nothing, so every host and port has the same verdict."""
        if self.network:
            return Verdict("allowed", "the network is on, for every host")
        return Verdict("denied", "the network is off, this machine's own ports included")
