"""The sandbox on macOS: a policy as a Seatbelt profile.

The last rule that matches decides, but only among rules for the same operation: one for
`file-read-data` beats any for `file-read*`. So allows and denies name the same operations.

Seatbelt cannot show one folder in place of another. Variables such as `HOME` lead to the private
folders, and links in those lead to what is let in.
"""

import os
import socket
import weakref
from collections.abc import Iterator
from pathlib import Path

from craze.workspace.repository import real_path
from craze.workspace.sandbox.policy import Access, Rule
from craze.workspace.sandbox.private_folders import PrivateFolders
from craze.workspace.sandbox.proxy import Listeners

_PROGRAM = "/usr/bin/sandbox-exec"
# Metadata stays visible, or no path through a hidden folder to an allowed one could be resolved.
_READ = "file-read-data file-read-xattr"
_WRITE = "file-write* file-write-create file-write-unlink"
_VERBS: dict[Access, tuple[str, ...]] = {
    "write": (f"allow {_READ} {_WRITE}",),
    "add": (f"allow {_READ}", f"deny {_WRITE}", "allow file-write-create"),
    "read": (f"allow {_READ}", f"deny {_WRITE}"),
    "hidden": (f"deny {_READ} {_WRITE}",),
    "private": (f"deny {_READ} {_WRITE}",),
}
_WHOLE_NETWORK = (
    '(allow network-bind network-inbound (local ip "*:*"))',
    '(allow network-outbound (remote ip "*:*"))',
    '(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))',
)


class Seatbelt:
    def __init__(self, folders: PrivateFolders) -> None:
        """Raises `OSError`."""
        self.listeners: Listeners | None = None
        if folders.policy.network:
            self.listeners = Listeners(socket.create_server(("127.0.0.1", 0)), {})
            weakref.finalize(self, self.listeners.close)
        (folders.scratch / "tmp").mkdir()
        for path, rule in folders.policy.rules.items():
            if folders.is_in_private(path) and not os.path.lexists(folders.behind(path)):
                folders.behind(path).symlink_to(folders.source_of(rule))

    def command(self, folders: PrivateFolders) -> list[str]:
        """Paths go in as parameters, so that none can be read as part of the profile."""
        rules = list(_rules(folders))
        paths = (word for at, rule in enumerate(rules) for word in ("-D", f"PATH{at}={rule.path}"))
        profile = (*_PREAMBLE, *self._network(folders), *_file_rules(rules))
        return [_PROGRAM, *paths, "-p", "\n".join(profile)]

    def variables(self, folders: PrivateFolders) -> dict[str, str]:
        moved = {
            name: str(folders.source_of(rule) / real_path(value).relative_to(rule.path))
            for name, value in os.environ.items()
            if name.endswith(("HOME", "_DIR")) and name in ("HOME", *folders.policy.variables)
            if value.startswith("/")
            if (rule := folders.policy.rule_for(real_path(value))).access == "private"
        }
        return {**moved, "TMPDIR": str(folders.scratch / "tmp")}

    def explained(self, stderr: str) -> str:
        return stderr

    def _network(self, folders: PrivateFolders) -> Iterator[str]:
        if not (self.listeners and folders.policy.network):
            yield from _WHOLE_NETWORK
            return
        yield '(allow network-bind network-inbound (local ip "localhost:*"))'
        for port in (self.listeners.proxy.getsockname()[1], *folders.policy.network.local_ports):
            yield f'(allow network-outbound (remote ip "localhost:{port}"))'


_PREAMBLE = (
    "(version 1)",
    "(allow default)",
    "(deny network* appleevent-send lsopen job-creation signal)",
    "(allow signal (target same-sandbox))",
)


def _rules(folders: PrivateFolders) -> Iterator[Rule]:
    """The policy's rules, and then rules for the private folders that stand in for real ones."""
    yield from folders.policy.rules.values()
    yield Rule(real_path(folders.scratch / "tmp"), "write", "scratch space")
    for path, rule in folders.policy.rules.items():
        if (source := folders.source_of(rule)) != path:
            yield Rule(real_path(source), "read" if rule.access == "read" else "write", rule.why)


def _file_rules(rules: list[Rule]) -> Iterator[str]:
    for at, rule in enumerate(rules):
        subtree = f'(subpath (param "PATH{at}"))'
        yield from (f"({verb} {subtree})" for verb in _VERBS[rule.access])
        if rule.path == Path("/"):  # No program starts unless it can list the root.
            yield '(allow file-read-data (literal "/"))'
        if rule.access == "add":  # git writes an object under a temporary name first.
            yield f'(allow {_WRITE} (require-all {subtree} (regex #"/tmp_[^/]*$")))'
        if rule.access == "write" and rule.path.is_dir():
            yield f'(deny file-write-unlink (literal (param "PATH{at}")))'
