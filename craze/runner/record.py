"""An assignment's record, and the files that keep it.

The record holds the outbox too, so that ending a turn and queueing its result are a single write.
"""

import logging
from collections.abc import Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import NamedTuple

import trio

from craze.forge.profiles import profile_dir
from craze.forge.types import Comment
from craze.store.private_records import read_private, write_private
from craze.system.directories import private_directory
from craze.workspace.worktrees.record import BRANCH_PREFIX
from protocol.codec import leftovers, member
from protocol.control.results import CheckReport
from protocol.frozen import frozen

VERSION = 1

log = logging.getLogger(__name__)


class AssignmentKey(NamedTuple):
    """Identifies an assignment. Putting the label on again makes a new one for the same issue."""

    issue: int
    labelling: int

    def __str__(self) -> str:
        return f"{self.issue}-{self.labelling}"


def branch_of(key: AssignmentKey) -> str:
    """The assignment's branch on the forge, which is the same for every runner."""
    return f"{BRANCH_PREFIX}issue-{key}"


@frozen(kw_only=True)
class ReplyPlace:
    """Where an answer goes: on the issue, on the pull request, or beside one of its lines."""

    pull: int = 0
    line: Comment | None = None


ON_THE_ISSUE = ReplyPlace()


@frozen(kw_only=True)
class AssignmentTurn:
    """A prompt that is waiting to be sent to the session, or that it is working on."""

    id: str
    prompt: str
    """Empty if the agent has nothing to do, and there is only work to merge, check and push."""
    doing: str = "working on this"
    """For the progress comment, after "An agent is"."""
    subject: str = ""
    """The commit's subject, unless the agent names one."""
    place: ReplyPlace = member(ON_THE_ISSUE)
    quiet: bool = False
    """Nobody asked for it, so it is answered only if there is news."""
    report: str = ""
    """What its answer says so far. `remarks` are craze's own."""
    remarks: tuple[str, ...] = ()
    checked: str = ""
    """The commit that the check has run on."""
    merged: bool = False
    """Whether the base has been brought in, or that has been tried."""
    checks_only: bool = False
    """The session is to run the check again. The agent hears of it only if that fails."""
    incarnation: str = ""
    """The host run that gets the prompt. It is saved first, and its journal shows the rest."""
    workspace: str = ""
    accepted: bool = False
    """Whether the host confirmed the prompt."""


@frozen(kw_only=True)
class Post:
    """A comment that is waiting to be posted."""

    id: str
    body: str
    place: ReplyPlace = member(ON_THE_ISSUE)
    commit: str = ""
    """A commit to push first. Only the first release wrote it: see `steps.migrated`."""
    released: str = ""
    """The id of a held write that a member has released, which is made first."""
    tried_at: float = 0
    """When a request for this post was last sent, in Unix seconds."""


@frozen(kw_only=True)
class HeldWrite:
    """A write that an outsider's assignment asked for, which needs a member's approval."""

    id: str
    route: str
    request: str
    """The request as JSON."""


@frozen(kw_only=True)
class HeldPush:
    """A push that changes the CI configuration, which needs a member's approval."""

    id: str
    commit: str


@frozen(kw_only=True)
class Assignment:
    """Everything that a runner must remember about one labelled issue. The fields are stored."""

    version: int = member(VERSION, always=True)
    issue: int
    labelling: int
    """The id of the event that put the label on."""
    title: str
    body: str
    """Like `title`, as it was when the label was first seen. Later edits are never read."""
    labelled_at: str
    by_outsider: bool | None = None
    """Whether the issue's author is not trusted. The first release did not record it."""
    held_back: bool = False
    """Whether an outsider's issue changed after it was labelled, so that no agent may get it."""
    claim: str
    """A random id by which this runner knows its lease. It is saved before that is pushed."""
    claimed: bool = False
    takeovers: int = 0
    first_claim: str = ""
    """The claim of the first runner that had the assignment. Its posts' ids are made from that."""
    accounts: tuple[str, ...] = ()
    """The logins of the runners that have had it."""
    bearer: str = field(repr=False)
    """The token that the agent shows to this assignment's proxy, which listens on `port`."""
    port: int = 0
    base_branch: str = ""
    base: str = ""
    """The base branch's commit that was last brought in, or tried."""
    start: str = ""
    """After a takeover, the earlier runner's last commit, at which the worktree begins."""
    session: str = ""
    taken: tuple[str, ...] = ()
    """The keys of what has been handled: comments, reviews, notices and releases."""
    overheard: str = ""
    """What members have said to each other since the last turn. It goes with the next."""
    reports: tuple[str, ...] = ()
    """The agent's answers that the pull request's description quotes."""
    check: CheckReport | None = None
    """The latest verdict, without its output."""
    turn: AssignmentTurn | None = None
    last_turn: str = ""
    """The last of the session's turns that the runner has examined, whoever began it."""
    commit: str = ""
    """The latest commit that has been published."""
    pull: int = 0
    declined: bool = False
    """Whether the pull request is closed, and not merged."""
    outbox: tuple[Post, ...] = ()
    """The posts that are still to be delivered, oldest first."""
    undelivered: tuple[Post, ...] = ()
    """Posts that can never be delivered, kept for a person to read."""
    held_writes: tuple[HeldWrite, ...] = ()
    """Every write ever held. `taken` says which have been shown, and which released."""
    held_push: HeldPush | None = None
    approved: str = ""
    """A commit whose change to the CI configuration a member has released."""
    leaking: tuple[str, ...] = ()
    """git objects in which a credential was found. A later runner may not know that value."""
    ending: str = ""
    """Why the assignment has ended. It is empty until then."""
    stopped: bool = False
    """Whether its session has been stopped since it ended."""
    finishing: bool = False
    """Whether it has ended, and the clean-up and the end of its lease are still to come."""
    unknown: Mapping[str, object] = leftovers()

    @property
    def key(self) -> AssignmentKey:
        return AssignmentKey(self.issue, self.labelling)

    @property
    def worktree(self) -> str:
        return f"issue-{self.key}" + (f"-{self.takeovers}" if self.takeovers else "")

    @property
    def branch(self) -> str:
        return branch_of(self.key)


class AssignmentFiles:
    """The folder of one repository's assignments under one profile. Methods raise `Failure`."""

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


class AssignmentStore:
    """One assignment's current record. A change shows in `record` only once it is on disk."""

    def __init__(self, records: AssignmentFiles, record: Assignment) -> None:
        self._records, self.record = records, record
        self._writing = trio.Lock()

    async def write(self, changed: Assignment) -> None:
        """Save `changed`. A cancellation never interrupts the write. Raises `Failure`.

        The proxy may have added a held write since `changed` was derived, so those are carried
        over.
        """
        async with self._writing:
            await self._save(replace(changed, held_writes=self.record.held_writes))

    async def add_held(self, write: HeldWrite) -> None:
        async with self._writing:
            await self._save(replace(self.record, held_writes=(*self.record.held_writes, write)))

    async def _save(self, changed: Assignment) -> None:
        await trio.to_thread.run_sync(self._records.save, changed)
        self.record = changed

    def log(self, text: str) -> None:
        log.info("#%d: %s", self.record.issue, text)
