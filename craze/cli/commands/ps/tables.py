"""The plain tables of `craze ps`: running sessions, and saved ones."""

from collections.abc import Sequence

from craze.cli.output.table import fitted
from craze.client.machines.machine import Machine
from craze.client.roster.row_status import list_order, list_state, moment, since, until_text
from craze.store.paths import display_path
from craze.system.ids import short_id
from craze.system.terminal_text import row_text
from craze.system.units import age_since
from protocol.control.hub import PATH_CHARS, RosterRow, SavedSession
from protocol.control.session_info import Hold

_RUNNING = ("MACHINE", "SESSION", "STATE", "PROVIDER", "MODEL", "DIR", "SINCE", "TITLE")
_SAVED = ("MACHINE", "SESSION", "PROVIDER", "DIR", "AGE", "TITLE")
_MODEL_CELLS = 32
_TITLE_CELLS = 1000


def running_table(
    found: Sequence[tuple[Machine, RosterRow]], now: float, width: int | None, *, machines: bool
) -> str:
    rows = [
        (
            machine.name,
            _cell(short_id(row.session_id)),
            state_cell(list_state(row), row.session.hold if row.session else None),
            _cell(row.host.provider),
            _cell(row.session.model if row.session else "", _MODEL_CELLS),
            _directory(machine, row.host.workspace, row.session_id),
            age_since(since(row), now),
            _cell(row.session.title if row.session else "", _TITLE_CELLS),
        )
        for machine, row in sorted(found, key=lambda each: list_order(each[1]))
    ]
    return _table(_RUNNING, rows, width, machines) if rows else "no sessions running\n"


def state_cell(state: str, hold: Hold | None) -> str:
    return f"{state} {until_text(hold)}".rstrip()


def saved_table(
    found: Sequence[tuple[Machine, SavedSession]], now: float, width: int | None, *, machines: bool
) -> str:
    rows = [
        (
            machine.name,
            _cell(short_id(saved.craze_session_id or saved.provider_session_id)),
            _cell(saved.provider),
            _directory(machine, saved.workspace, saved.id),
            age_since(moment(saved.updated_at), now),
            _cell(saved.title, _TITLE_CELLS),
        )
        for machine, saved in sorted(found, key=lambda each: -(moment(each[1].updated_at) or 0))
    ]
    return _table(_SAVED, rows, width, machines) if rows else "no saved sessions\n"


def _directory(machine: Machine, path: str, session_id: str) -> str:
    return local_directory(path, session_id) if machine.is_local else _cell(path, PATH_CHARS)


def local_directory(path: str, session_id: str, *, branch: bool = True) -> str:
    """Format a workspace of this machine. A worktree reads as `~/shop@craze/buttons`."""
    origin = None
    if "/worktrees/" in path:  # Any other `craze ps` starts sooner without git's modules.
        from craze.workspace.worktrees.origin import origin_of

        origin = origin_of(path, session_id)
    if origin is None:
        return _cell(display_path(path), PATH_CHARS)
    return _cell(
        display_path(origin.directory) + (f"@{origin.branch}" if branch else ""), PATH_CHARS
    )


def _table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], width: int | None, machines: bool
) -> str:
    table = [row if machines else row[1:] for row in (headings, *rows)]
    return fitted(table, width, paths=table[0].index("DIR"))


def _cell(text: str, cells: int = 64) -> str:
    return row_text(text, cells) or "-"
