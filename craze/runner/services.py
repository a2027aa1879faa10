"""What the runner's actors share."""

from dataclasses import field

import trio

from actors import Latest
from craze.runner.record import Key, Records
from craze.runner.trust import Trust
from craze.workspace.forge.client import Forge
from craze.workspace.forge.documents import Issue, Labelling
from craze.workspace.forge.profiles import Profile
from craze.workspace.forge.remote import Remote
from craze.workspace.repository import Repository
from protocol.frozen import frozen


@frozen
class Offer:
    """An open issue with the profile's label."""

    issue: Issue
    labelling: Labelling

    @property
    def key(self) -> Key:
        return Key(self.issue.number, self.labelling.id)


@frozen
class Poll:
    number: int
    standing: frozenset[Key]
    """The assignments that are still wanted."""


@frozen(kw_only=True)
class Services:
    profile: Profile
    clone: Repository
    forge: Forge
    remote: Remote
    records: Records
    slots: trio.CapacityLimiter
    once: bool
    polls: Latest[Poll] = field(default_factory=lambda: Latest(Poll(0, frozenset())))
    """The assignments' inbox. It holds one poll: a newer one replaces it."""

    def trust(self) -> Trust:
        return Trust(self.forge, self.profile.trusted)
