"""A policy as a Seatbelt profile, for macOS. In a profile, the last rule that matches decides."""

from collections.abc import Iterator
from pathlib import Path

from craze.workspace.sandbox.policy import Access, Policy

PROGRAM = "/usr/bin/sandbox-exec"
MISSING = "this macOS has no sandbox-exec"
_VERBS: dict[Access, tuple[str, ...]] = {
    "write": ("allow file-read* file-write*",),
    "read": ("allow file-read*", "deny file-write*"),
    # Its metadata stays visible, or no path through it to an allowed folder could be resolved.
    "hidden": ("deny file-read-data file-read-xattr file-write*",),
    "private": ("deny file-read-data file-read-xattr file-write*",),
}
_NETWORK = (
    '(allow network-bind network-inbound (local ip "*:*"))',
    '(allow network-outbound (remote ip "*:*"))',
    '(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))',
)


def arguments(policy: Policy, _scratch: Path) -> list[str]:
    """Paths go in as parameters, so that none can be read as part of the profile."""
    paths = (("-D", f"PATH{at}={rule.path}") for at, rule in enumerate(policy.rules))
    return [*(word for pair in paths for word in pair), "-p", "\n".join(_profile(policy))]


def _profile(policy: Policy) -> Iterator[str]:
    yield "(version 1)"
    yield "(allow default)"
    yield "(deny network* appleevent-send lsopen job-creation signal)"
    yield "(allow signal (target same-sandbox))"
    yield from _NETWORK if policy.network else ()
    for at, rule in enumerate(policy.rules):
        for verb in _VERBS[rule.access]:
            yield f'({verb} (subpath (param "PATH{at}")))'
        if rule.access == "write" and rule.path.is_dir():
            yield f'(deny file-write-unlink (literal (param "PATH{at}")))'
