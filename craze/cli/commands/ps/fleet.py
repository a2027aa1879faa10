"""`craze ps` with a flag that needs more than the roster: labels, family, spending or git."""

import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from craze.cli.commands.ps.views import View
from craze.cli.flags.checks import exclusive
from craze.cli.output.json_lines import json_line
from craze.cli.output.table import terminal_width
from craze.client.roster.list_state import list_order
from craze.errors import UsageError
from craze.fleet.details import Details, outline, with_spending, with_work
from craze.fleet.selection import Selection, as_tree
from craze.fleet.sessions import Fleet, KnownSession, read_fleet
from craze.store.metadata_rules import SessionMetadata
from craze.system.terminal_text import row_text
from protocol.codec import to_json
from protocol.control.hub import Roster, RosterRow

if TYPE_CHECKING:
    from craze.cli.commands.ps.command import FleetFlags


async def list_fleet(
    flags: "FleetFlags",
    read_roster: Callable[[], Awaitable[Roster]],
    *,
    saved: bool,
    directory: str | None,
    json: bool,
) -> str:
    running = () if saved or flags.deleted else (await read_roster()).sessions
    rows = {row.session_id: row for row in sorted(running, key=list_order)}
    fleet = read_fleet()
    candidates = [_running(fleet, row) for row in rows.values()]
    if saved or flags.all or flags.deleted:
        candidates += [each for each in _ended(fleet, flags.deleted) if each.id not in rows]
    selection = Selection(
        labels=flags.label, repo=flags.repo, children_of=flags.children, starred=flags.starred
    )
    selected = filter(selection.within(fleet), candidates)
    chosen = [session for session in selected if directory in (None, session.workspace)]
    branches = dict(as_tree([each.id for each in chosen], fleet.identities)) if flags.tree else {}
    if branches and not json:
        chosen = [fleet[session_id] for session_id in branches]
    if flags.quiet:
        return "".join(f"{row_text(session.id)}\n" for session in chosen)
    listed = [outline(fleet, session, rows.get(session.id)) for session in chosen]
    if json or flags.wide or flags.tokens:
        listed = await with_spending(fleet, listed)
    if json or flags.wide:
        listed = await with_work(fleet, listed)
    if json:
        sessions = [{**to_json(rows.get(each.id) or {}), **to_json(each)} for each in listed]
        return json_line({"sessions": sessions})
    if not listed:
        return _nothing(bool(candidates), flags, saved)
    return _table(flags, listed, branches)


def check_flags(flags: "FleetFlags", *, saved: bool, json: bool, all_machines: bool) -> None:
    exclusive(saved=saved, all=flags.all, deleted=flags.deleted)
    exclusive(wide=flags.wide, tokens=flags.tokens, quiet=flags.quiet)
    exclusive(quiet=flags.quiet, json=json)
    exclusive(quiet=flags.quiet, all_machines=all_machines)
    exclusive(children=flags.children is not None, all_machines=all_machines)
    exclusive(summary_width=flags.summary_width is not None, full_summary=flags.full_summary)
    if flags.summary_width is not None and flags.summary_width < 1:
        raise UsageError("--summary-width must be at least 1")


def _running(fleet: Fleet, row: RosterRow) -> KnownSession:
    """One that has ended since the roster was read is listed as the roster had it."""
    identity = fleet.identities.get(row.session_id, SessionMetadata())
    fallback = KnownSession(row.session_id, row.host.provider, row.host.workspace, identity)
    return fleet.add(fallback)


def _ended(fleet: Fleet, deleted: bool) -> list[KnownSession]:
    marked = (id for id, identity in fleet.identities.items() if identity.deleted_at)
    if deleted and any(id not in fleet.sessions for id in marked):
        fleet.add_all_journaled()
    return [s for s in fleet.sessions.values() if s.is_deleted == deleted and not s.host]


def _table(flags: "FleetFlags", listed: Sequence[Details], branches: dict[str, str]) -> str:
    summary_cells = sys.maxsize if flags.full_summary else flags.summary_width
    view = View(listed, branches, time.time(), terminal_width(), summary_cells)
    if flags.tokens or flags.wide:
        return view.tokens() if flags.tokens else view.wide()
    return view.tree() if flags.tree or summary_cells else view.plain(results=flags.all)


def _nothing(has_others: bool, flags: "FleetFlags", saved: bool) -> str:
    if has_others:
        return "no sessions match\n"
    if flags.deleted or saved:
        return "no saved sessions\n" if saved else "no deleted sessions\n"
    return "no sessions\n" if flags.all else "no sessions running\n"
