"""From a registry entry and what its host said, to a roster row; and between two rosters."""

from collections.abc import Mapping
from dataclasses import field, replace

from craze.store.registry import HostEntry
from craze.system.ids import is_host_id, is_session_id
from protocol import json_text
from protocol.codec import encode
from protocol.control.hub import PATH_CHARS, HostFacts, Reach, Roster, RosterRow
from protocol.frozen import frozen
from protocol.text import KIB

MAX_ROWS = 512
_SESSION_ROW_BYTES = 16 * KIB
_ROSTER_ROW_BYTES = 32_000


@frozen
class HostStatus:
    """What is known of a host from asking it."""

    status: Reach = "connecting"
    craze_version: str = ""
    row: object = None

    @property
    def pushes(self) -> bool:
        """Whether the host tells of each change by itself."""
        match self.status, self.row:
            case "reachable", {"capabilities": {"rowWatch": True}}:
                return True
        return False


@frozen
class RosterView:
    """The roster at one moment."""

    cursor: int = 0
    rows: Mapping[str, RosterRow] = field(default_factory=dict)

    @property
    def truncated(self) -> bool:
        return len(self.rows) > MAX_ROWS

    @property
    def shown(self) -> dict[str, RosterRow]:
        return {host_id: self.rows[host_id] for host_id in sorted(self.rows)[:MAX_ROWS]}

    def roster(self, epoch: str) -> Roster:
        sessions = tuple(self.shown.values())
        return Roster(epoch=epoch, cursor=self.cursor, sessions=sessions, truncated=self.truncated)

    def with_row(self, host_id: str, row: RosterRow | None) -> "RosterView":
        """The cursor moves only if this changes something."""
        if self.rows.get(host_id) == row:
            return self
        rows = {**self.rows, host_id: row}
        return RosterView(self.cursor + 1, {key: kept for key, kept in rows.items() if kept})


def is_listed(entry: HostEntry) -> bool:
    named = is_host_id(entry.host_id) and is_session_id(entry.craze_session_id)
    return named and not entry.stopping


def roster_row(entry: HostEntry, seen: HostStatus) -> RosterRow:
    """It is bounded whatever the host says, so that a full roster fits on a line."""
    whole = (seen.craze_version, entry.provider, entry.workspace, entry.started_at)
    cut = tuple(text[:n] for text, n in zip(whole, (128, 64, PATH_CHARS, 64), strict=True))
    version, provider, workspace, started_at = cut
    row = RosterRow(
        host_id=entry.host_id,
        session_id=entry.craze_session_id,
        host=HostFacts(
            pid=entry.pid,
            craze_version=version,
            protocol=entry.protocol,
            provider=provider,
            workspace=workspace,
            started_at=started_at,
            ready=entry.ready,
        ),
        status=seen.status,
        approximate=seen.status != "reachable" or cut != whole,
        row=seen.row,
    )
    if len(json_text.dumps(seen.row)) > _SESSION_ROW_BYTES or len(encode(row)) > _ROSTER_ROW_BYTES:
        return replace(row, row=None, approximate=True)
    return row


def net_change(told: RosterView, now: RosterView) -> tuple[tuple[RosterRow, ...], tuple[str, ...]]:
    """The upserts and the removes, each in the order of host ids."""
    before, after = told.shown, now.shown
    upserts = tuple(row for host_id, row in after.items() if before.get(host_id) != row)
    return upserts, tuple(host_id for host_id in before if host_id not in after)
