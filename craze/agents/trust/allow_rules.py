"""The parts of a project's agent configuration that would lift a session's limits.

Trusting a folder lets its hooks and servers run. It does not let the folder approve for the user.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import trio

from craze.agents.trust.sources import TrustFinding
from craze.system.environment import home_directory
from craze.system.files import read_text
from craze.workspace.git import Git
from protocol.text import MIB

_ALLOWING = re.compile(
    r"permission|allow|approv|auto.?accept|tools[.:]|\.trust:|^sandbox|cannot (tell|be read)",
    re.IGNORECASE,
)
_RULE_FOLDERS = ("rules", "policies")


def allow_rules(findings: Iterable[TrustFinding]) -> list[TrustFinding]:
    """Those that may let the agent act without asking. Call it in one of Trio's worker threads."""
    return [each for each in findings if _allows(each) and not _is_personal(each.path)]


def codex_trusts(folder: Path, environ: Mapping[str, str]) -> bool:
    """Whether the user's own Codex config names `folder`. Codex then loads its rules regardless."""
    home = Path(environ.get("CODEX_HOME") or home_directory() / ".codex")
    with suppress(OSError):
        return f'"{folder}"' in read_text(home / "config.toml", 16 * MIB)
    return False


def _allows(finding: TrustFinding) -> bool:
    """A setting whose whole value is `deny` or `ask` only tightens."""
    details = (line for line in finding.details if line.partition(": ")[2] not in ("deny", "ask"))
    return finding.path.parent.name in _RULE_FOLDERS or any(map(_ALLOWING.search, details))


def _is_personal(path: Path) -> bool:
    """Claude Code saves the user's "always allow" in a file that git ignores."""
    if path.name != "settings.local.json":
        return False
    status, _, _ = trio.from_thread.run(Git(path.parent).attempt, "check-ignore", "-q", path.name)
    return status == 0
