"""`/export`: saving the whole transcript, of which the screen may hold only the end."""

import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import trio

from craze.errors import Failure
from craze.fleet.run_transcript import journaled_entries
from craze.store.earlier_runs import earlier_runs, session_runs
from craze.store.paths import display_path
from craze.system.files import os_error_text
from craze.tui.session.controller import SessionController
from craze.tui.state.export import as_markdown
from protocol.control.session_info import SessionInfo
from protocol.control.snapshot import Entry


def export(seat: SessionController, name: str) -> None:
    view, main = seat.view, seat.view.model.main
    folder = Path(view.workspace if seat.is_local else ".")
    name = name or time.strftime("craze-%Y%m%d-%H%M%S.md")
    path = folder / (Path.home() / name[2:] if name.startswith("~/") else name)
    if main.trimmed or main.windowed or any(entry.cut for entry in main.entries):
        seat.spawn(partial(_export_from_journals, seat, path))
    else:
        _write(path, as_markdown(view.listed_title, main.entries))
        view.note(f"exported to {display_path(path)}")


async def _export_from_journals(seat: SessionController, path: Path) -> None:
    view = seat.view
    entries: Iterable[Entry] = view.model.main.entries[:]
    lack = ": only what is shown, since this machine has no journal of the rest"
    info = view.mirror.info if view.mirror and seat.is_local else None
    if info and bool(await trio.to_thread.run_sync(_is_all_journaled, info)):
        entries, lack = journaled_entries(info.workspace, info.session_id), ""
    await trio.to_thread.run_sync(_write, path, as_markdown(view.listed_title, entries))
    view.note(f"exported to {display_path(path)}{lack}")


def _is_all_journaled(info: SessionInfo) -> bool:
    earlier = earlier_runs(session_runs(info.workspace, info.session_id), info.incarnation)
    return bool(earlier.runs) and earlier.is_whole


def _write(path: Path, document: Iterable[str]) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.writelines(document)
    except OSError as error:
        raise Failure(f"could not write {display_path(path)}: {os_error_text(error)}") from None
