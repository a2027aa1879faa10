"""All that a runner must remember of one assignment, its outbox included.

It is one file, so that finishing a turn and owing its outcome are a single write.
"""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import NamedTuple

from craze.forge.profiles import profile_dir
from craze.store.private_records import read_private, write_private
from craze.system.directories import private_directory
from craze.workspace.worktrees.record import BRANCH_PREFIX
from protocol.codec import leftovers, member
from protocol.frozen import frozen

VERSION = 1


class AssignmentKey(NamedTuple):
    """Putting the label on again makes a new assignment of the same issue."""

    issue: int
    labelling: int

    def __str__(self) -> str:
        return f"{self.issue}-{self.labelling}"


@frozen(kw_only=True)
class AssignmentTurn:
    """A prompt that the session is owed, or is working on."""

    id: str
    prompt: str
    """Empty for a turn that somebody else began. Its work is still to be checked and pushed."""
    round: int = 1
    """One more for each time that the check has failed."""
    incarnation: str = ""
    """Saved before the prompt is sent: the run whose journal shows whether it arrived."""
    workspace: str = ""
    accepted: bool = False


@frozen(kw_only=True)
class Post:
    """A comment that the issue is owed."""

    id: str
    body: str
    commit: str = ""
    """To be pushed first, with a draft pull request if the branch has none."""
    released: str = ""
    """The id under which a member let this commit through, or a write that is to be made first."""
    tried_at: float = 0


@frozen(kw_only=True)
class HeldWrite:
    """A request that an outsider's assignment made through its proxy."""

    id: str
    route: str
    request: str
    """Its JSON."""


@frozen(kw_only=True)
class HeldPush:
    id: str
    commit: str


@frozen(kw_only=True)
class Assignment:
    version: int = member(VERSION, always=True)
    issue: int
    labelling: int
    title: str
    body: str
    """As they were when the label was first seen. Later edits are never read."""
    labelled_at: str
    by_outsider: bool | None = None
    """Whether the issue's author is not trusted. The first release did not record it."""
    held_back: bool = False
    claim: str
    """A commit that only this runner has. It is saved before it is pushed."""
    claimed: bool = False
    bearer: str = field(repr=False)
    port: int = 0
    base_branch: str = ""
    base: str = ""
    session: str = ""
    taken: tuple[str, ...] = ()
    """What became a turn or was held back: mostly comments and reviews."""
    turn: AssignmentTurn | None = None
    last_turn: str = ""
    """The session's latest turn that was looked at, whoever began it."""
    commit: str = ""
    """The latest that is in the outbox, or on the forge."""
    pull: int = 0
    outbox: tuple[Post, ...] = ()
    undelivered: tuple[Post, ...] = ()
    """What the forge will never take, kept for a person to read."""
    held_writes: tuple[HeldWrite, ...] = ()
    """It only grows. `taken` tells which have been shown, and which released."""
    held_push: HeldPush | None = None
    leaking: tuple[str, ...] = ()
    """git objects in which a credential was found. A later runner may not know that value."""
    ending: str = ""
    """Why no more work is done."""
    stopped: bool = False
    unknown: Mapping[str, object] = leftovers()

    @property
    def key(self) -> AssignmentKey:
        return AssignmentKey(self.issue, self.labelling)

    @property
    def worktree(self) -> str:
        return f"issue-{self.key}"

    @property
    def branch(self) -> str:
        return BRANCH_PREFIX + self.worktree


class Records:
    """One repository's, under one profile. Everything raises `Failure`."""

    def __init__(self, profile: str, repository: str) -> None:
        folder = private_directory(profile_dir(profile) / "assignments", own_group_ok=True)
        self._folder = private_directory(folder / repository, own_group_ok=True)

    def read(self, key: AssignmentKey) -> Assignment | None:
        return read_private(Assignment, self.path(key), VERSION)

    def read_all(self) -> list[Assignment]:
        paths = self._folder.glob("[0-9]*.json")
        found = (read_private(Assignment, path, VERSION) for path in paths)
        return sorted(filter(None, found), key=lambda each: each.key)

    def save(self, assignment: Assignment) -> None:
        write_private(self.path(assignment.key), assignment)

    def path(self, key: AssignmentKey) -> Path:
        return self._folder / f"{key}.json"
