"""What the runner's actors share."""

import re
from dataclasses import field
from pathlib import Path

import trio

from actors import Latest
from craze.forge.client import Forge
from craze.forge.git_remote import Remote
from craze.forge.profiles import Profile
from craze.forge.types import Issue, Labelling
from craze.runner.credentials import Credentials, Scanner
from craze.runner.record import Assignment, AssignmentKey, Records
from craze.runner.trust import Trust
from craze.store.paths import craze_dir
from craze.workspace.repository import Repository, real_path
from craze.workspace.worktrees.record import worktrees_dir
from protocol.frozen import frozen


@frozen
class LabelledIssue:
    """An open issue with the profile's label."""

    issue: Issue
    labelling: Labelling

    @property
    def key(self) -> AssignmentKey:
        return AssignmentKey(self.issue.number, self.labelling.id)


@frozen
class Poll:
    number: int
    standing: frozenset[AssignmentKey]
    """The assignments that are still wanted."""


@frozen(kw_only=True)
class RunnerContext:
    profile: Profile
    clone: Repository
    forge: Forge
    remote: Remote
    records: Records
    slots: trio.CapacityLimiter
    once: bool
    credentials: Credentials = field(default_factory=Credentials)
    polls: Latest[Poll] = field(default_factory=lambda: Latest(Poll(0, frozenset())))
    """The assignments' inbox. It holds one poll: a newer one replaces it."""

    def trust(self) -> Trust:
        return Trust(self.forge, self.profile.trusted)

    async def scanner(self, assignment: Assignment) -> Scanner:
        """For the credentials as they are now, so make a new one for each check."""
        return Scanner.of({*await self.credentials.read(self.profile), assignment.bearer})

    def without_paths(self, text: str) -> str:
        """`text` without the folders that tell an outsider how this machine is laid out."""
        worktree = re.escape(str(real_path(worktrees_dir()))) + r"/[^/\s]+/issue-\d+-\d+"
        folders = {
            worktree: ".",
            re.escape(str(self.clone.root)): "[the clone]",
            re.escape(str(craze_dir())): "[craze's folder]",
            re.escape(str(Path.home())): "~",
        }
        for folder, name in folders.items():
            text = re.sub(rf"(?<![\w.-]){folder}(?![\w-])", name, text)
        return text
