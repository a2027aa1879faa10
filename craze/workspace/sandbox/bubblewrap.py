"""The sandbox on Linux: a policy as bubblewrap's mounts, in a network namespace with no route out.

Each command has its own mounts and processes. All commands of a session share one network
namespace, so that one can reach a server that another started. The proxy's sockets are made in that
namespace and handed to the host, which is outside it. They are the only way out.
"""

import fcntl
import os
import shutil
import socket
import sys
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

from craze.errors import Failure
from craze.system.child import run_for_error
from craze.workspace.sandbox.network import Network
from craze.workspace.sandbox.policy import Rule
from craze.workspace.sandbox.private_folders import PrivateFolders
from craze.workspace.sandbox.proxy import Listeners

_NS_GET_USERNS = 0xB701
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_KERNEL_MOUNTS = {Path("/dev"): "--dev", Path("/proc"): "--proc"}
_LISTEN = """\
import os, socket, sys
made = [socket.create_server(("127.0.0.1", int(port)), backlog=1024) for port in sys.argv[1:]]
network = os.open("/proc/self/ns/net", os.O_RDONLY)
socket.send_fds(socket.socket(fileno=0), [b"."], [network, *(each.fileno() for each in made)])
"""


class Bubblewrap:
    def __init__(self, network: Network | None) -> None:
        """Make the network namespace, unless `network` is None. Raises `Failure`."""
        self._program = _find("bwrap", "bubblewrap")
        self._entering: list[str] = []
        self.listeners: Listeners | None = None
        if network:
            self._open_network(network.local_ports)

    def command(self, folders: PrivateFolders) -> list[str]:
        """The words to put before a command to run it in the sandbox.

        `--new-session` is not used: craze's children have no terminal, and must stay in their
        group.
        """
        isolation = ("--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")
        return [*self._entering, self._program, *isolation, *_mounts(folders), "--"]

    def variables(self, _folders: PrivateFolders) -> dict[str, str]:
        return {"TMPDIR": "/tmp"}

    def explained(self, stderr: str) -> str:
        """Add the cause and the cure to bubblewrap's error, where they are known."""
        if not any(sign in stderr for sign in ("uid map", "RTM_NEWADDR", "new namespace")):
            return stderr
        if "Permission denied" in stderr or "RTM_NEWADDR" in stderr or _apparmor_restricts():
            return (
                f"AppArmor keeps bubblewrap from using user namespaces ({stderr}); as root, put "
                f"`abi <abi/4.0>, profile bwrap {self._program} flags=(unconfined) {{ userns, }}` "
                "in /etc/apparmor.d/bwrap and run `systemctl reload apparmor`"
            )
        return f"this system allows no user namespaces ({stderr})"

    def _open_network(self, ports: Sequence[int]) -> None:
        nsenter, is_root = _find("nsenter", "util-linux"), os.geteuid() == 0
        namespace, *descriptors = self._listen([*ports, 0], is_root)
        *forwarded, proxy = (socket.socket(fileno=each) for each in descriptors)
        self.listeners = Listeners(proxy, dict(zip(ports, forwarded, strict=True)))
        weakref.finalize(self, self.listeners.close)
        held = {"net": namespace}
        if not is_root:
            held["user"] = fcntl.ioctl(namespace, _NS_GET_USERNS)
        self._entering = [nsenter, "--preserve-credentials"]
        for kind, descriptor in held.items():
            weakref.finalize(self, os.close, descriptor)
            self._entering.append(f"--{kind}=/proc/{os.getpid()}/fd/{descriptor}")

    def _listen(self, ports: Sequence[int], is_root: bool) -> list[int]:
        """Make a network namespace. Returns its descriptor, and a listener for each port."""
        isolation = ["--unshare-net"]
        if not is_root:
            isolation += ["--unshare-user", "--cap-add", "CAP_NET_BIND_SERVICE"]
        python = [sys.executable, "-IS", "-c", _LISTEN, *map(str, ports)]
        ours, theirs = socket.socketpair()
        with ours, theirs:
            argv = [self._program, *isolation, "--dev-bind", "/", "/", "--", *python]
            if stderr := run_for_error(argv, theirs.fileno()):
                raise Failure(self.explained(stderr))
            theirs.close()
            descriptors = socket.recv_fds(ours, 1, len(ports) + 1)[1]
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return descriptors


def _find(program: str, package: str) -> str:
    if found := shutil.which(program):
        return found
    raise Failure(f"{package} is not installed (it has the program {program})")


def _apparmor_restricts() -> bool:
    return _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1"


def _mounts(folders: PrivateFolders) -> Iterator[str]:
    policy, pinned = folders.policy, set[Path]()
    emptied = [path for path, rule in policy.rules.items() if _is_hidden_folder(rule)]
    for path, rule in policy.rules.items():
        if path in emptied:
            mount: tuple[str, ...] = ("--tmpfs", str(path))
        elif not (mount := _mount(rule, folders)):
            continue
        for folder in _movable_parents(path, folders):
            if folder not in pinned:
                pinned.add(folder)
                yield from ("--bind", str(folders.behind(folder)), str(folder))
        yield from mount
    for link in policy.links:
        if policy.rule_for(link.path).access == "hidden":
            yield from ("--symlink", link.target, str(link.path))
    for path in emptied:  # Last, since the mounts inside them had to be made first.
        yield from ("--remount-ro", str(path))


def _mount(rule: Rule, folders: PrivateFolders) -> tuple[str, ...]:
    if rule.path in _KERNEL_MOUNTS:
        return _KERNEL_MOUNTS[rule.path], str(rule.path)
    if not (source := folders.source_of(rule)).exists():
        return ()
    if rule.access == "hidden":
        # Such a mount allows no devices, so opening the file fails.
        return "--ro-bind", "/dev/null", str(rule.path)
    return "--ro-bind" if rule.access == "read" else "--bind", str(source), str(rule.path)


def _movable_parents(path: Path, folders: PrivateFolders) -> list[Path]:
    """The folders above `path` that the agent could rename, to put its own in their place.

    The caller mounts each on itself, since a mount point cannot be renamed.
    """
    around = folders.policy.rule_for(path.parent)
    if around.access != "write" and not folders.is_in_private(path):
        return []
    return [each for each in reversed(path.parents) if around.path in each.parents]


def _is_hidden_folder(rule: Rule) -> bool:
    return rule.access == "hidden" and os.path.isdir(rule.path)  # noqa: PTH112 - it never raises
