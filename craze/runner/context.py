"""`RunnerContext`, which holds what all the actors of one runner share."""

import os
import re
from collections.abc import Callable
from dataclasses import field
from pathlib import Path

import trio

from actors import Latest
from craze.agents.known_keys import values_of_pool
from craze.forge.client import Forge
from craze.forge.description import without_folders
from craze.forge.git_remote import GitRemote
from craze.forge.profiles import Profile
from craze.forge.secret_scan import SecretScanner, SeenCredentials
from craze.forge.types import Issue, Labelling
from craze.runner.record import Assignment, AssignmentFiles, AssignmentKey
from craze.runner.trust import Trust
from craze.store.config import load_config
from craze.store.copies import copy_of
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
    """The result of one poll of the forge."""

    number: int
    wanted: frozenset[AssignmentKey]
    """The assignments whose issues are still open and labelled."""


@frozen(kw_only=True)
class RunnerContext:
    profile: Profile
    """As it was when the assignment was claimed, or the runner started."""
    read_profile: Callable[[], Profile]
    """Reads it as it is now. Raises `Failure` if no session could start with that."""
    runner_name: str
    lease_seconds: float
    clone: Repository
    forge: Forge
    remote: GitRemote
    records: AssignmentFiles
    slots: trio.CapacityLimiter
    """Limits how many assignments are at work at one time."""
    once: bool
    """Whether to do only the work that is there now, and then exit."""
    pool: str = ""
    """The pool in which new sessions get their jobs. Without one, they run here."""
    credentials: SeenCredentials = field(default_factory=SeenCredentials)
    polls: Latest[Poll] = field(default_factory=lambda: Latest(Poll(0, frozenset())))
    """The latest poll. Assignments wait on it to retry a step, or to learn of a withdrawal."""

    def trust(self) -> Trust:
        return Trust(self.forge, self.profile.trusted)

    async def scanner(self, assignment: Assignment) -> SecretScanner:
        """Make a scanner for the credentials as they are now. Use a new one for each check."""
        pool = copy.launch.pool if (copy := copy_of(assignment.session)) else self.pool
        listed = values_of_pool(load_config(), pool, os.environ)
        seen = await self.credentials.read(self.profile)
        return SecretScanner.of({*seen, *listed, assignment.bearer})

    @property
    def private_folders(self) -> dict[str, str]:
        """A name for each folder that would tell an outsider how this machine is laid out."""
        worktree = re.escape(str(real_path(worktrees_dir()))) + r"/[^/\s]+/issue(?:-\d+)+"
        return {
            worktree: ".",
            re.escape(str(self.clone.root)): "[the clone]",
            re.escape(str(craze_dir())): "[craze's folder]",
            re.escape(str(Path.home())): "~",
        }

    def without_paths(self, text: str) -> str:
        return without_folders(text, self.private_folders)
