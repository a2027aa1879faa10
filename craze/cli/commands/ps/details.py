"""The listings of `craze ps` that need more than the roster: labels, family, spending or git."""

import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

from craze.cli.commands.ps.flags import DetailFlags, ListFlags
from craze.cli.commands.ps.tables import local_directory, state_cell
from craze.cli.output import detail_cells
from craze.cli.output.json_lines import json_line
from craze.cli.output.table import aligned, fitted, least_width, terminal_width
from craze.client.follow.text import brief_result
from craze.client.roster.row_status import list_order, moment
from craze.fleet.details import SessionDetails, outline, with_next_steps, with_spending, with_work
from craze.fleet.selection import Selection, as_tree
from craze.fleet.sessions import Fleet, KnownSession, read_fleet
from craze.fleet.spending import CostTotal, TokenTotals
from craze.store.holds import listed_holds
from craze.store.metadata_rules import SessionMetadata
from craze.system.ids import short_id
from craze.system.terminal_text import cells, cut_cells, row_text
from craze.system.units import age_since
from protocol.codec import to_json
from protocol.control.hub import Roster, RosterRow
from protocol.frozen import frozen
from protocol.transcript.notes import short_count

SUMMARY_CELLS = 40
_WHOLE = 5000
_TITLE_CELLS, _LEAST_TITLE_CELLS, _CELLS_BEFORE_TITLE, _REPO_CELLS = 40, 12, 42, 10
_COUNTS = ("INPUT", "OUTPUT", "CACHE-R", "CACHE-W", "TOTAL")
_BASICS = ("SESSION", "STATE", "PROVIDER", "MODEL", "DIR", "SINCE")
_PLAIN = (*_BASICS, "TITLE")
_WITH_RESULTS = (*_BASICS, "RESULT", "NEXT", "TITLE")
_SPARED_IN_ORDER = ("MODEL", "RESULT", "PROVIDER")
_TREE = ("SESSION", "STATE", "PROVIDER", "SINCE", "TITLE", "SUMMARY")
_LS = ("SESSION", "STATE", "PROVIDER", "REPO", "SINCE", "TITLE", "SUMMARY")
_WORK = ("NEXT", "BRANCH", "GIT", "PR", "TOKENS", "LABELS")
_WIDE = (*_BASICS, *_WORK, "PERMISSIONS", "TITLE", "SUMMARY", "COLLISIONS")
_TOKENS = ("SESSION", "PROVIDER", "REPO", *_COUNTS, "COST", "COUNTED", "TITLE")


@frozen
class DetailTables:
    """Lays sessions out as each of the tables that a flag can ask for."""

    listed: Sequence[SessionDetails]
    branches: Mapping[str, str]
    """For `--tree`, the drawn lines that lead to each session, by its id."""
    now: float
    width: int | None
    summary_cells: int | None
    """The width that a flag gave to summaries. It outranks the terminal's width."""

    def plain(self, *, results: bool = False) -> str:
        """With `results`, a narrow terminal loses other columns before the step and the title."""
        rows = self._rows(_WITH_RESULTS if results else _PLAIN, _WHOLE)
        for heading in _SPARED_IN_ORDER if results else ():
            if self.width and least_width(rows, paths=rows[0].index("DIR")) > self.width:
                at = rows[0].index(heading)
                rows = [row[:at] + row[at + 1 :] for row in rows]
        return fitted(rows, self.width, paths=rows[0].index("DIR"))

    def summaries(self, *, repositories: bool) -> str:
        headings = _LS if repositories else _TREE
        if self.width is None or self.summary_cells is not None:
            return aligned(self._rows(headings, _TITLE_CELLS))
        half = (self.width - _CELLS_BEFORE_TITLE - (_REPO_CELLS if repositories else 0)) // 2
        table = aligned(self._rows(headings, max(_LEAST_TITLE_CELLS, min(half, _TITLE_CELLS))))
        return "".join(f"{cut_cells(line, self.width)}\n" for line in table.splitlines())

    def wide(self) -> str:
        return aligned(self._rows(_WIDE, _TITLE_CELLS))

    def tokens(self) -> str:
        """Make the table of `--tokens`. Its total row says how many sessions it covers."""
        counted = [each.tokens for each in self.listed if each.tokens]
        costs = [each.cost for each in self.listed if each.cost]
        sums = [f"{sum(column):,}" for column in zip(*map(_counts, counted), strict=True)]
        is_partial = len(costs) < len(self.listed) or any(cost.partial for cost in costs)
        cost = detail_cells.cost_text(
            CostTotal(sum(c.usd for c in costs), is_partial) if costs else None
        )
        of_all = f"/{len(self.listed)}"
        coverage = f"{len(counted)}{of_all} known", f"{len(costs)}{of_all} priced"
        total = ["TOTAL", "", "", *(sums or _unknown_counts()), cost, *coverage]
        rows = [*self._rows(_TOKENS, _TITLE_CELLS), total]
        for column in map(_TOKENS.index, (*_COUNTS, "COST")):
            widest = max(cells(row[column]) for row in rows)
            for row in rows:
                row[column] = row[column].rjust(widest)
        return aligned(rows)

    def _rows(self, headings: Sequence[str], title_cells: int) -> list[list[str]]:
        rows = (self._cells(details, title_cells, headings) for details in self.listed)
        return [list(headings), *([row[heading] or "-" for heading in headings] for row in rows)]

    def _cells(
        self, details: SessionDetails, title_cells: int, headings: Sequence[str]
    ) -> dict[str, str]:
        tokens, star = details.tokens, "★ " if details.starred else ""
        counts = [f"{count:,}" for count in _counts(tokens)] if tokens else _unknown_counts()
        summary = details.summary or details.doing
        pull = f" #{details.pull.number}" if details.pull and "PR" not in headings else ""
        directory = local_directory(details.cwd, details.id, branch="BRANCH" not in headings)
        return {
            "SESSION": self.branches.get(details.id, "") + row_text(short_id(details.id)),
            "STATE": state_cell(details.state, details.hold),
            "PROVIDER": row_text(details.provider, 64),
            "MODEL": row_text(details.model, 32),
            "PERMISSIONS": row_text(detail_cells.permissions_text(details)),
            "DIR": directory,
            "REPO": row_text(PurePath(details.repo_path).name, 32),
            "RESULT": row_text(brief_result(details.result), 32) if details.result else "",
            "NEXT": (detail_cells.next_text(details) + pull).strip(),
            "SINCE": age_since(moment(details.since or ""), self.now),
            "BRANCH": row_text(detail_cells.branch_text(details), 40),
            "GIT": detail_cells.git_text(details),
            "PR": row_text(detail_cells.pull_text(details)),
            "TOKENS": short_count(tokens.total) if tokens else detail_cells.UNKNOWN,
            "LABELS": row_text(",".join(details.labels), 40),
            "TITLE": row_text(star + details.name, title_cells),
            "SUMMARY": row_text(summary, self.summary_cells or SUMMARY_CELLS),
            "COLLISIONS": row_text(detail_cells.collisions_text(details)),
            **dict(zip(_COUNTS, counts, strict=True)),
            "COST": detail_cells.cost_text(details.cost),
            "COUNTED": f"{age_since(moment(tokens.counted_at), self.now)} ago" if tokens else "",
        }


def _counts(tokens: TokenTotals) -> tuple[int, ...]:
    return tokens.input, tokens.output, tokens.cache_read, tokens.cache_creation, tokens.total


def _unknown_counts() -> list[str]:
    return [detail_cells.UNKNOWN if heading == "TOTAL" else "-" for heading in _COUNTS]


async def list_details(
    flags: DetailFlags,
    read_roster: Callable[[], Awaitable[Roster]],
    *,
    saved: bool,
    directory: str | None,
    json: bool,
) -> str:
    """Choose this machine's sessions by the flags, and return the text to print."""
    roster = None if saved or flags.deleted else await read_roster()
    running = roster.sessions if roster else ()
    rows = {row.session_id: row for row in sorted(running, key=list_order)}
    fleet = read_fleet()
    candidates = [_running(fleet, row) for row in rows.values()]
    if saved or flags.all or flags.deleted:
        candidates += [each for each in _ended(fleet, flags.deleted) if each.id not in rows]
    else:
        held = filter(None, (fleet.get(each) for each in listed_holds() if each not in rows))
        candidates += [each for each in held if not (each.host or each.is_deleted)]
    selection = Selection(
        labels=flags.label, repo=flags.repo, children_of=flags.children, starred=flags.starred
    )
    selected = filter(selection.within(fleet), candidates)
    chosen = [session for session in selected if directory in (None, session.workspace)]
    branches = dict(as_tree([each.id for each in chosen], fleet.all_metadata)) if flags.tree else {}
    if branches and not json:
        chosen = [fleet[session_id] for session_id in branches]
    if isinstance(flags, ListFlags) and flags.flat and not json:
        chosen.sort(key=lambda session: _repository_and_title(fleet, session, rows))
    if flags.quiet:
        return "".join(f"{row_text(session.id)}\n" for session in chosen)
    listed = [outline(fleet, session, rows.get(session.id)) for session in chosen]
    if json or flags.wide or flags.tokens:
        listed = await with_spending(fleet, listed)
    if json or flags.wide:
        listed = await with_work(fleet, listed)
    if json or flags.wide or (flags.all and not flags.tokens and not isinstance(flags, ListFlags)):
        listed = await with_next_steps(listed)
    if json:
        sessions = [{**to_json(rows.get(each.id) or {}), **to_json(each)} for each in listed]
        # The JSON of `ls` is the roster's, with more sessions and more about each.
        head = (
            to_json(replace(roster, sessions=())) if roster and isinstance(flags, ListFlags) else {}
        )
        return json_line({**head, "sessions": sessions})
    if not listed:
        return _nothing(bool(candidates), flags, saved)
    return _table(flags, listed, branches)


def _repository_and_title(
    fleet: Fleet, session: KnownSession, rows: Mapping[str, RosterRow]
) -> tuple[str, str, str]:
    details = outline(fleet, session, rows.get(session.id))
    return PurePath(details.repo_path).name.casefold(), details.repo_path, details.name.casefold()


def _running(fleet: Fleet, row: RosterRow) -> KnownSession:
    """Find a roster row's session. If it has ended since, the row stands in for it."""
    metadata = fleet.all_metadata.get(row.session_id, SessionMetadata())
    fallback = KnownSession(row.session_id, row.host.provider, row.host.workspace, metadata)
    return fleet.add(fallback)


def _ended(fleet: Fleet, deleted: bool) -> list[KnownSession]:
    """List the sessions that are not running: the deleted ones, or the others."""
    marked = (id for id, metadata in fleet.all_metadata.items() if metadata.deleted_at)
    if deleted and any(id not in fleet.sessions for id in marked):
        fleet.add_all_journaled()
    queued = {id for id, each in fleet.waiting.items() if not each.record.withdrawn}
    ended = (s for s in fleet.sessions.values() if not s.host and s.id not in queued)
    return [session for session in ended if session.is_deleted == deleted]


def _table(flags: DetailFlags, listed: Sequence[SessionDetails], branches: dict[str, str]) -> str:
    summary_cells = sys.maxsize if flags.full_summary else flags.summary_width
    view = DetailTables(listed, branches, time.time(), terminal_width(), summary_cells)
    if flags.tokens or flags.wide:
        return view.tokens() if flags.tokens else view.wide()
    is_ls = isinstance(flags, ListFlags)
    if is_ls or flags.tree or summary_cells:
        return view.summaries(repositories=is_ls)
    return view.plain(results=flags.all)


def _nothing(has_others: bool, flags: DetailFlags, saved: bool) -> str:
    if has_others:
        return "no sessions match\n"
    if flags.deleted or saved:
        return "no saved sessions\n" if saved else "no deleted sessions\n"
    return "no sessions\n" if flags.all else "no sessions running\n"
