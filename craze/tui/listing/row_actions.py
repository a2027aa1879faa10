"""What a key does to the selected row. The row is fixed when the key is pressed."""

from collections.abc import Awaitable, Callable
from functools import partial

import trio

from craze.client.session import RemoteSession
from craze.errors import Failure
from craze.store.registry import live_host
from craze.system.ids import short_id
from craze.tui.listing import reaching
from craze.tui.listing.controller import ListController
from craze.tui.open_session import SessionTarget, shares_files
from craze.tui.state.items import ListItem
from craze.tui.state.listing import SAVED
from protocol.control.launch import LaunchSpec

_TWICE_SECONDS = 2
_ANSWER_SECONDS = 30


def open_selected(desk: ListController) -> None:
    view = desk.view
    if view.cursor == SAVED:
        view.shows_saved = not view.shows_saved
    elif (item := view.current) and item.host_id and item.key == view.here and not view.here_ended:
        _arrive(desk, item)  # The row may know of the session's end before its own view does.
    elif item and item.hit and not (item.host_id or item.hit.loadable):
        view.tell(f"it cannot be resumed; craze logs {short_id(item.session_id)} prints it")
    elif item and not desk.opening:
        view.tell(f"opening {item.name}…")
        desk.opening = trio.CancelScope()
        desk.spawn(partial(_open, desk, item, desk.opening), f"could not open {item.name}")


def stop_selected(desk: ListController) -> None:
    view, now = desk.view, desk.stage.now()
    if (item := view.current) is None or not item.host_id:
        return
    if view.armed[0] == item.key and now < view.armed[1]:
        view.armed = ("", 0.0)
        _act(desk, item, reaching.close, "close", "closed")
    elif item.state in ("working", "needs you"):
        _act(desk, item, reaching.cancel, "stop", "stopped")
    else:
        view.armed = (item.key, now + _TWICE_SECONDS)


def answer_selected(desk: ListController, action: str) -> None:
    item = desk.view.current
    if item is None or item.ask is None:
        desk.view.tell("that session is not asking anything")
    elif item.ask.kind == "question":
        desk.view.tell("open the session to answer its question")
    else:
        _act(
            desk, item, partial(reaching.answer, item=item, action=action), "answer", f"{action}ed"
        )


def _act(
    desk: ListController,
    item: ListItem,
    act: Callable[[RemoteSession], Awaitable[None]],
    verb: str,
    done: str,
) -> None:
    async def job() -> str:
        with trio.move_on_after(_ANSWER_SECONDS):
            async with reaching.connected(desk.feed.machines[item.machine], item) as session:
                await act(session)
            return f"{done}: {item.name}"
        raise Failure("it did not answer")

    desk.spawn(job, f"could not {verb} {item.name}")


async def _open(desk: ListController, item: ListItem, scope: trio.CancelScope) -> str:
    try:
        with scope:
            await desk.visits.go(_destination(desk, item), only_if_reached=True)
            _arrive(desk, item)
    finally:
        desk.opening = None
    return ""


def _arrive(desk: ListController, item: ListItem) -> None:
    desk.arrival_hit = item.hit
    desk.leaving.publish("session")


def _destination(desk: ListController, item: ListItem) -> SessionTarget:
    launcher, machine = desk.visits.launcher, desk.feed.machines[item.machine]
    row = next((row for row in desk.feed.index if row.id == item.session_id), None)
    if row and machine.is_local and not item.host_id:
        spec = LaunchSpec(plugin_dirs=launcher.spec.plugin_dirs)
        return SessionTarget(
            partial(launcher.load, row, spec=spec), row.cwd, row.provider, "restoring"
        )
    entry = live_host(item.host_id) if machine.is_local else None
    return SessionTarget(
        partial(reaching.joined, machine, item),
        item.workspace,
        item.provider,
        machine=item.machine,
        shares_files=entry is not None and shares_files(entry),
    )
