"""`usage-limits/`: the usage limit that each account last met, which all its sessions share.

A record only saves the others a try, so it is not synced, and a damaged one counts as absent.
"""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

from craze.errors import Failure
from craze.store.private_records import read_rebuildable
from craze.system.files import replace_file
from craze.system.locks import take_lock
from protocol.codec import encode, member
from protocol.frozen import frozen

_LOCK_SECONDS = 1

log = logging.getLogger(__name__)


@frozen(kw_only=True)
class AccountLimit:
    """The usage limit that an account last met. Its times are Unix times."""

    version: int = member(1, always=True)
    met_at: float
    """When a session last met it."""
    until: float
    """When it resets, or else when the next try is due."""
    unknown_since: float | None = None
    """If the agent gave no reset time: when the first of these refusals came."""
    next_wake: float = 0
    """When the next of the waiting sessions may go on."""


class UsageLimitStore:
    """Keeps in memory what it cannot write, so that this session still waits. It never raises."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unsaved: dict[str, AccountLimit] = {}

    def find(self, account: str) -> AccountLimit | None:
        return self._unsaved.get(account) or read_rebuildable(AccountLimit, self._path(account))

    async def change(
        self, account: str, change: Callable[[AccountLimit | None], AccountLimit | None]
    ) -> bool:
        """Store what `change` makes of the record, unless that is None. Returns whether it did."""
        try:
            with await take_lock(self._folder / ".lock", within=_LOCK_SECONDS):
                if new := change(self.find(account)):
                    replace_file(self._path(account), encode(new) + b"\n", durable=False)
                    self._unsaved.pop(account, None)
        except (OSError, Failure) as error:
            log.warning("usage limits are not shared with other sessions: %s", error)
            if new := change(self.find(account)):
                self._unsaved[account] = new
        return new is not None

    def _path(self, account: str) -> Path:
        return self._folder / f"{hashlib.sha256(account.encode()).hexdigest()[:16]}.json"
