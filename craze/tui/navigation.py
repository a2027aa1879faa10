"""The TUI from its first screen to its last, as one plain story."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import trio

from craze.client.launcher import Launcher
from craze.client.mirror import SessionEnded, SessionLost
from craze.errors import Failure
from craze.store.paths import namespace
from craze.store.registry import HostEntry
from craze.tui.dialogs.provider import ProviderPicker
from craze.tui.dialogs.resume import ResumePicker
from craze.tui.lobby import Lobby
from craze.tui.options import Opening, PickProvider, PickSaved, TuiResult
from craze.tui.state.message import message_of
from craze.tui.visit import Destination, Visit
from craze.tui.visits import Visits
from protocol.control.errors import Refusal


async def navigate(visits: Visits, opening: Opening, problems: Sequence[str]) -> TuiResult:
    with trio.CancelScope() as in_lobby:
        lobby = Lobby(visits.stage.keys, in_lobby.cancel)
        visits.stage.show(lobby)
        await _open_first(visits, opening, lobby)
    if (visit := visits.current) is None:
        return TuiResult()
    for problem in problems:
        visit.view.complain(problem)
    for event in lobby.typed_ahead:
        visit.scene.take(event)
    if not isinstance(opening, PickProvider | PickSaved):
        await _unless_refused(visit)
    while (result := await _next_move(visits)) is None:
        pass
    return result


def parting(visits: Visits, remark: str = "", exit_code: int = 0) -> TuiResult:
    """How the run ends. A draft that was never sent goes to the history, so it is not lost."""
    if (visit := visits.current) is None:
        return TuiResult()
    for draft in (*visit.view.held, visit.view.draft):
        visit.seat.recall.remember(message_of(draft, images_as_paths=True).text)
    if visit.view.phase == "failed":
        remark, exit_code = visit.view.error, 1
    return TuiResult(exit_code, (f"craze: {remark}",) if remark else ())


async def _open_first(visits: Visits, opening: Opening, lobby: Lobby) -> None:
    launcher = visits.launcher
    if isinstance(opening, PickSaved):
        await _resume(visits, lobby)
    elif isinstance(opening, PickProvider):
        if provider := await _pick_provider(visits):
            await visits.go(
                Destination(partial(launcher.start, provider), launcher.workspace, provider)
            )
    else:
        await visits.go(_named(launcher))


def _named(launcher: Launcher) -> Destination:
    named = launcher.named
    if isinstance(named, HostEntry):
        is_ours = Path(named.socket).parent.name == namespace()
        return Destination(launcher.first, named.workspace, named.provider, shares_files=is_ours)
    if named:
        return Destination(launcher.first, named.cwd, named.provider, "restoring")
    return Destination(launcher.first, launcher.workspace, launcher.spec.provider)


async def _pick_provider(visits: Visits) -> str:
    stage = visits.stage
    choice = await stage.ask(ProviderPicker(stage.keys, visits.launcher))
    return choice.id if choice else ""


async def _resume(visits: Visits, lobby: Lobby) -> None:
    stage, launcher = visits.stage, visits.launcher
    picker = ResumePicker(stage.keys, launcher.saved_rows, stage.now())
    while choice := await stage.ask(picker):
        row = next(row for row in launcher.saved_rows if row.id == choice.id)
        lobby.remark = f"opening {row.title}…"
        try:
            to = Destination(partial(launcher.load, row), row.cwd, row.provider, "restoring")
            await visits.go(to, only_if_reached=True)
            return
        except (Failure, Refusal) as refusal:
            picker = ResumePicker(stage.keys, launcher.saved_rows, stage.now(), row.id)
            picker.error, lobby.remark = str(refusal), ""
            lobby.typed_ahead.clear()


async def _unless_refused(visit: Visit) -> None:
    """A session that the command line named and that has no host is the command's failure."""
    async with trio.open_nursery() as race:

        async def left() -> None:
            await visit.seat.departure.wait_for(bool)
            race.cancel_scope.cancel()

        race.start_soon(left)
        await visit.seat.until(lambda: visit.seat.session.value or visit.failure)
        race.cancel_scope.cancel()
    if visit.failure:
        raise visit.failure


async def _next_move(visits: Visits) -> TuiResult | None:
    """Wait for the user to leave the current session, or for it to end. None means: go on."""
    visit = visits.current
    assert visit
    departure = await visit.seat.departure.wait_for(bool)
    visit.seat.departure.publish(None)
    match departure:
        case "quit":
            return parting(visits, await visit.end())
        case "new":
            await _start_afresh(visits, visit)
        case "list":
            return await _browse(visits, "")
        case SessionEnded() if visits.list_was_opened:
            return await _browse(visits, "that session ended")
        case SessionLost() if visits.list_was_opened:
            return await _browse(visits, "lost the connection to that session")
        case SessionEnded():
            return parting(visits, "session ended")
        case SessionLost(reason):
            return parting(visits, f"lost the session: {reason}", 1)
        case _:
            return parting(visits)
    return None


async def _start_afresh(visits: Visits, old: Visit) -> None:
    spec, workspace = visits.inherited_spec(), old.view.workspace
    start = partial(visits.launcher.start, workspace=workspace, spec=spec)
    fresh = await visits.go(Destination(start, workspace, spec.provider))
    if visits.has_list and old.view.phase == "ready":
        key = visits.stage.keys.label("sessions")
        fresh.view.note(f"new session · the last one keeps running, and {key} lists it")


async def _browse(visits: Visits, news: str) -> TuiResult | None:
    return None
