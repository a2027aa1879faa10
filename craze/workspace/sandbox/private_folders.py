"""The folders that a sandbox has in place of real ones, and filling them before it starts.

An agent can write in these, and some outlast its run. It could leave a link there to redirect a
mount, or a file that craze writes. So links are first cleared from every path that craze uses.
"""

import hashlib
import os
from pathlib import Path

from craze.system.directories import remove_tree
from craze.workspace.sandbox.policy import Policy, Rule
from protocol.frozen import frozen

KERNEL_FOLDERS = (Path("/dev"), Path("/proc"))


@frozen
class PrivateFolders:
    policy: Policy
    scratch: Path

    def source_of(self, rule: Rule) -> Path:
        """The real path whose content the sandbox sees under `rule`."""
        if rule.source:
            return rule.source
        if rule.access == "private" or any(seed.path == rule.path for seed in self.policy.seeds):
            return self.scratch / hashlib.sha256(os.fsencode(rule.path)).hexdigest()[:12]
        return rule.path

    def behind(self, path: Path) -> Path:
        """The real path that lies under the sandbox's `path`, before anything is mounted on it."""
        rule = self.policy.rule_for(path.parent)
        return self.source_of(rule) / path.relative_to(rule.path)

    def is_in_private(self, path: Path) -> bool:
        rule = self.policy.rule_for(path.parent)
        return rule.access == "private" and rule.path not in KERNEL_FOLDERS

    def fill(self) -> None:
        """Create the private folders with their links and seed files. Raises `OSError`.

        No process may be running in the sandbox.
        """
        for rule in self.policy.rules.values():
            if self.is_in_private(rule.path):
                self._clear_way_to(rule.path)
            if rule.access == "private" and rule.path not in KERNEL_FOLDERS:
                self.source_of(rule).mkdir(0o700, parents=True, exist_ok=True)
        for link in self.policy.links:
            if self.is_in_private(link.path) and link.path not in self.policy.rules:
                self._emptied(link.path).symlink_to(link.target)
        for seed in self.policy.seeds:
            if rule_there := self.policy.rules.get(seed.path):
                if rule_there.access == "read":
                    self.source_of(rule_there).write_bytes(seed.content)
            elif self.is_in_private(seed.path):
                self._emptied(seed.path).write_bytes(seed.content)

    def _clear_way_to(self, path: Path) -> None:
        """Make each folder above `path` a real folder, and remove `path` if it is a link."""
        top = self.policy.rule_for(path.parent).path
        for folder in (each for each in reversed(path.parents) if top in each.parents):
            if (outside := self.behind(folder)).is_symlink() or not outside.is_dir():
                outside.unlink(missing_ok=True)
                outside.mkdir(0o700)
        if self.behind(path).is_symlink():
            self.behind(path).unlink()

    def _emptied(self, path: Path) -> Path:
        """Remove whatever is at `path`, and return the real path to write in its place."""
        self._clear_way_to(path)
        if (outside := self.behind(path)).is_dir():
            remove_tree(outside)
        outside.unlink(missing_ok=True)
        return outside
