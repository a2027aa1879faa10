"""`ToolEnvironment`: where a session's tools work, and which files and keys they must not see."""

import errno
import os
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import trio

from craze.agents.native.tools.confined_disk import ConfinedDisk
from craze.agents.native.tools.disk import Disk
from craze.agents.native.tools.outcome import ToolError
from craze.store.paths import slug
from craze.system.child import GroupWatcher
from craze.system.environment import NO_EDITOR, agent_environment, home_directory
from craze.system.files import file_identity, read_bytes, read_open_file
from craze.system.redaction import Redactor
from protocol.frozen import frozen

if TYPE_CHECKING:
    from craze.workspace.sandbox.confinement import Sandbox
    from craze.workspace.sandbox.network import Network

OUTPUT_FOLDER = "tool-output"


@frozen
class ToolEnvironment:
    workspace: Path
    native_dir: Path
    redactor: Redactor
    """Removes the model services' keys, which nothing may show, not even to the model."""
    known_keys: Redactor
    """Removes the user's other keys from native's files. The model itself may see those."""
    key_variables: Callable[[], Collection[str]]
    groups: GroupWatcher | None = None
    sandbox: "Sandbox | None" = None
    session_id: str = ""
    added_variables: Mapping[str, str] = field(default_factory=dict)
    always_allowed: set[Hashable] = field(default_factory=set)
    """What the user has answered "always" to, for the session and its sub-agents."""
    _locks: WeakValueDictionary[Path, trio.Lock] = field(default_factory=WeakValueDictionary)

    def resolve(self, given: str) -> Path:
        """The real path of what the model named. Raises `ToolError` for a file of keys."""
        if "\0" in given:
            raise ToolError("A path cannot contain a NUL character.")
        if given == "~" or given.startswith("~/"):
            given = f"{home_directory()}{given[1:]}"
        path = _real(self.workspace / given)
        if self.holds_keys(path):
            raise ToolError(f"{given} holds craze's credentials, so tools cannot use it.")
        if self._is_confined(path) and self.sandbox:
            rule = self.sandbox.policy.rule_for(path)
            if rule.access == "hidden":  # Say so, or the model would see an empty folder.
                raise ToolError(f"{given} is outside the sandbox: {rule.described()}.")
        return path

    def disk(self, path: Path) -> Disk:
        """The `Disk` through which to read a path that `resolve` returned."""
        return ConfinedDisk(self.confine) if self._is_confined(path) else Disk()

    def read_bytes(self, path: Path, limit: int) -> bytes:
        """Read a regular file as the tools would, blocking. Raises `OSError`."""
        return read_open_file(self.disk(path).open(path), path, limit)

    def read_unless_hidden(self, path: Path, limit: int) -> bytes:
        """Read a file for the system prompt, unless it is the workspace's and the sandbox hides it.

        `read_bytes` would cost a process for each of hundreds, and cannot read the user's own.
        """
        real = _real(path)
        if self.sandbox and self.contains(real) and not self.sandbox.policy.shows(real):
            raise OSError(errno.EACCES, "the sandbox hides it")
        return read_bytes(real, limit)

    def disk_to_change(self, path: Path, plan_file: Path | None) -> Disk:
        is_plan = plan_file is not None and path == _real(plan_file)
        return ConfinedDisk(self.confine) if self.sandbox and not is_plan else Disk()

    def confine(
        self, argv: Sequence[str], *, reading: Path | None = None, keep: Collection[str] = ()
    ) -> list[str]:
        """Wrap a command in the sandbox, if any, unless it is only `reading` native's own files."""
        if self.sandbox is None or (reading and not self._is_confined(reading)):
            return list(argv)
        return self.sandbox.confine(argv, keep=keep)

    @property
    def network(self) -> "Network | None":
        """The hosts that the sandbox may reach. None if there is no limit."""
        return self.sandbox.policy.network if self.sandbox else None

    def _is_confined(self, path: Path) -> bool:
        """Whether `path` is read through the sandbox.

        Saved output and archives are not: the model may read them, but the sandbox hides them.
        """
        own = self.native_dir / OUTPUT_FOLDER, self.native_dir / "sessions" / slug(self.workspace)
        return self.sandbox is not None and not any(map(path.is_relative_to, map(_real, own)))

    def holds_keys(self, path: Path) -> bool:
        # Compare identities too: a file system may ignore case, and a file may have a hard link.
        guarded = {_real(self.native_dir / name) for name in ("providers.toml", "auth")}
        identities = set(map(file_identity, guarded)) - {None}
        return any(
            each in guarded or file_identity(each) in identities for each in (path, *path.parents)
        )

    def contains(self, path: Path) -> bool:
        return path.is_relative_to(_real(self.workspace))

    def shown(self, path: Path) -> str:
        """`path`, relative to the workspace if it lies inside."""
        return str(path.relative_to(_real(self.workspace)) if self.contains(path) else path)

    def lock(self, path: Path) -> trio.Lock:
        """The lock to hold while changing `path`, since a sub-agent may be changing it too."""
        return self._locks.setdefault(path, trio.Lock())

    def variables(self) -> dict[str, str]:
        """The environment for a command, without any variable that is or holds a model's key."""
        hidden = self.key_variables()
        identity = {"CRAZE_SESSION_ID": self.session_id, "CRAZE_SESSION_PROVIDER": "native"}
        added = {**NO_EDITOR, **self.added_variables, **identity}
        return {
            name: value
            for name, value in agent_environment(added).items()
            if not (name in hidden or name.startswith("OPENAI_") or self.redactor.finds(value))
        }


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
