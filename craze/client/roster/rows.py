"""Roster rows: making one from a host's entry and answer, and comparing two rosters. No I/O."""

from collections.abc import Mapping
from dataclasses import field, replace

from craze.client.roster.row_status import list_state
from craze.store.registry import HostEntry
from craze.system.ids import is_host_id, is_session_id
from craze.system.terminal_text import row_text
from protocol import json_text
from protocol.codec import encode, to_json
from protocol.control.hub import PATH_CHARS, HostFacts, Reach, Roster, RosterRow
from protocol.control.session_info import Hold
from protocol.frozen import frozen
from protocol.text import KIB

MAX_ROWS = 512
_SESSION_ROW_BYTES = 16 * KIB
_ROSTER_ROW_BYTES = 32_000
_VERSION_CHARS = 128
_SHORT_FIELD_CHARS = 64


@frozen
class HostStatus:
    """What a host last said, and whether it still answers."""

    reach: Reach = "connecting"
    craze_version: str = ""
    row: object = None

    @property
    def pushes(self) -> bool:
        """Whether the host tells of each change by itself."""
        match self.reach, self.row:
            case "reachable", {"capabilities": {"rowWatch": True}}:
                return True
        return False


@frozen
class RosterView:
    """The roster at one moment."""

    cursor: int = 0
    """Goes up by one with each change of a row."""
    rows: Mapping[str, RosterRow] = field(default_factory=dict)
    """By host id."""
    live_hosts: int = 0
    """How many hosts run. One that is starting or stopping counts, though it has no row."""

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
        """Set a host's row, or remove it with None. The cursor moves only if that is a change."""
        if self.rows.get(host_id) == row:
            return self
        rows = {**self.rows, host_id: row}
        if row and row.host.pid:  # A session that has waited must not vanish as it gets its host.
            rows = {
                key: each
                for key, each in rows.items()
                if each and (each.host.pid or each.session_id != row.session_id)
            }
        return replace(
            self, cursor=self.cursor + 1, rows={key: kept for key, kept in rows.items() if kept}
        )


def is_listed(entry: HostEntry) -> bool:
    """Whether a host gets a row: it has named its session, and is not stopping."""
    named = is_host_id(entry.host_id) and is_session_id(entry.craze_session_id)
    return named and not entry.stopping


def roster_row(entry: HostEntry, status: HostStatus) -> RosterRow:
    """Make a host's row. Its size is bounded, so that a full roster fits on one line of wire."""
    whole = HostFacts(
        pid=entry.pid,
        craze_version=status.craze_version,
        protocol=entry.protocol,
        provider=entry.provider,
        workspace=entry.workspace,
        started_at=entry.started_at,
        ready=entry.ready,
    )
    bounded = replace(
        whole,
        craze_version=whole.craze_version[:_VERSION_CHARS],
        provider=whole.provider[:_SHORT_FIELD_CHARS],
        workspace=whole.workspace[:PATH_CHARS],
        started_at=whole.started_at[:_SHORT_FIELD_CHARS],
    )
    row = RosterRow(
        host_id=entry.host_id,
        session_id=entry.craze_session_id,
        host=bounded,
        status=status.reach,
        approximate=status.reach != "reachable" or bounded != whole,
        row=status.row,
    )
    if len(json_text.dumps(row.row)) > _SESSION_ROW_BYTES or len(encode(row)) > _ROSTER_ROW_BYTES:
        return replace(row, row=None, approximate=True)
    return row


def with_hold(row: RosterRow, hold: Hold | None) -> RosterRow:
    """Give an idle session's row a hold that its host does not know of."""
    if hold and isinstance(row.row, dict) and list_state(row) == "idle":
        short = replace(hold, reason=row_text(hold.reason, 500))
        return replace(row, row={**row.row, "hold": to_json(short)})
    return row


def net_change(sent: RosterView, now: RosterView) -> tuple[tuple[RosterRow, ...], tuple[str, ...]]:
    """The rows that are new or changed, and the ids of those that are gone, by host id."""
    before, after = sent.shown, now.shown
    upserts = tuple(row for host_id, row in after.items() if before.get(host_id) != row)
    return upserts, tuple(host_id for host_id in before if host_id not in after)
