"""What the list's keys do to the selected row: open, preview, answer, cancel or close it.

Each action notes its row when the key is pressed, since rows move as sessions change state.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial

import trio

from craze.client.host_starter import StartedHost
from craze.client.hub import reopen_session
from craze.client.machines.machine import Machine
from craze.client.session import RemoteSession, open_session
from craze.errors import Failure
from craze.fleet.any_machine import mark_read_on, stop_on
from craze.fleet.listing.items import SAVED, ListItem
from craze.store.registry import live_host
from craze.system.ids import short_id
from craze.tui.attached_session import SessionTarget, shares_files
from craze.tui.listing.controller import ListController
from craze.tui.state.list_view import ListView
from protocol.control.asks import Answer, Permission, rejection
from protocol.control.commands import AnswerAsk, Cancel, QueueClear
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec
from protocol.control.queries import GetAsk, GetSnapshot, SnapshotBudget
from protocol.text import KIB
from protocol.transcript.model import SessionModel
from protocol.transcript.snapshots import restore

_TWICE_SECONDS = 2
_ANSWER_SECONDS = 30
_PREVIEW_BUDGETS = (96 * KIB, 2048 * KIB)
_REFRESH_SECONDS = 1


def open_selected(controller: ListController) -> None:
    """Open the selected session, or fold or unfold the group of saved ones."""
    view = controller.view
    if view.cursor == SAVED:
        view.shows_saved = not view.shows_saved
    elif (item := view.current) and item.host_id and item.key == view.here and not view.here_ended:
        _leave_for_session(controller, item)  # It is still attached.
    elif item and not item.has_started:
        view.show_message(f"it has not started: {item.detail}")
    elif item and item.hit and not (item.host_id or item.hit.loadable):
        view.show_message(f"it cannot be resumed; craze logs {short_id(item.session_id)} prints it")
    elif item and not controller.opening:
        view.show_message(f"opening {item.name}…")
        controller.opening = trio.CancelScope()
        controller.spawn(
            partial(_open, controller, item, controller.opening), f"could not open {item.name}"
        )


def review_selected(controller: ListController) -> None:
    async def review(session_id: str, machine: str) -> None:
        from craze.tui.review.opening import open_review  # The list opens sooner without it.

        await open_review(controller.switcher.actions, session_id, machine=machine)
        controller.feed.refresh_now()

    if (item := controller.view.current) is None:
        raise Failure("select a session to review")
    controller.screens.expect_screen()
    controller.spawn(
        partial(review, item.session_id, item.machine), f"could not review {item.name}"
    )


def stop_selected(controller: ListController) -> None:
    """Cancel the selected session's turn. If it is idle, a second press closes it.

    Closing a session also marks it as read, and for a saved one that is all that the key does.
    """
    view, now = controller.view, controller.screens.now()
    if (item := view.current) is None:
        return
    if not item.host_id:
        _mark_read(controller, item)
    elif view.second_press[0] == item.key and now < view.second_press[1]:
        view.second_press = ("", 0.0)
        if item.has_started:
            _mark_read(controller, item)
        controller.spawn(partial(_close, controller, item), f"could not close {item.name}")
    elif item.is_busy and item.has_started:
        _act(controller, item, _cancel, "stop", "stopped")
    else:
        view.second_press = (item.key, now + _TWICE_SECONDS)


def answer_selected(controller: ListController, action: str) -> None:
    item = controller.view.current
    if item is None or item.ask is None:
        controller.view.show_message("that session is not asking anything")
    elif item.ask.kind == "question":
        controller.view.show_message("open the session to answer its question")
    else:
        next_asks = controller.view.asks_after(item)

        async def answer(session: RemoteSession) -> None:
            await _answer(session, item, action)
            _go_to_next_ask(controller.view, item, next_asks)

        _act(controller, item, answer, "answer", f"{action}ed")


def _go_to_next_ask(view: ListView, answered: ListItem, keys: Sequence[str]) -> None:
    """Select the first of `keys` that still asks, unless the user has moved the cursor."""
    asking = {item.row_key for item in view.items if item.ask}
    if view.selected == answered.row_key:
        view.selected = next((key for key in keys if key in asking), view.selected)


def _mark_read(controller: ListController, item: ListItem) -> None:
    machine = controller.feed.machines[item.machine]
    mark = partial(mark_read_on, machine, item.session_id, has_host=bool(item.host_id))
    controller.spawn(mark, "could not mark it as read")


def _act(
    controller: ListController,
    item: ListItem,
    act: Callable[[RemoteSession], Awaitable[None]],
    verb: str,
    done: str,
) -> None:
    """Connect to the row's host in the background, run `act`, and report how it went.

    `verb` and `done` word the report: "could not stop NAME", or "stopped: NAME".
    """

    async def job() -> str:
        with trio.move_on_after(_ANSWER_SECONDS):
            async with connect_to_row(controller.feed.machines[item.machine], item) as session:
                await act(session)
            return f"{done}: {item.name}"
        raise Failure("it did not answer")

    controller.spawn(job, f"could not {verb} {item.name}")


async def _open(controller: ListController, item: ListItem, scope: trio.CancelScope) -> None:
    try:
        with scope:
            await controller.switcher.switch_to(
                _session_target(controller, item), only_if_connected=True
            )
            _leave_for_session(controller, item)
    finally:
        controller.opening = None


def _leave_for_session(controller: ListController, item: ListItem) -> None:
    controller.arrival_hit = item.hit
    controller.exit_reason.publish("session")


def _session_target(controller: ListController, item: ListItem) -> SessionTarget:
    launcher, machine = controller.switcher.launcher, controller.feed.machines[item.machine]
    row = next((row for row in controller.feed.index if row.id == item.session_id), None)
    if row and machine.is_local and not item.host_id:
        spec = LaunchSpec(plugin_dirs=launcher.spec.plugin_dirs)
        return SessionTarget(
            partial(launcher.load, row, spec=spec), row.cwd, row.provider, "restoring"
        )
    entry = live_host(item.host_id) if machine.is_local else None
    return SessionTarget(
        partial(_join_host, machine, item),
        item.workspace,
        item.provider,
        machine=item.machine,
        shares_files=entry is not None and shares_files(entry),
    )


def connect_to_row(machine: Machine, item: ListItem) -> AbstractAsyncContextManager[RemoteSession]:
    """Connect to the row's host without attaching, so that it counts no extra client."""
    return open_session(machine.session_dialer(item.host_id), "tui", redial_pauses=())


async def follow_snapshots(
    session: RemoteSession, item: ListItem, show: Callable[[SessionModel], None]
) -> None:
    """Pass the session's snapshot to `show`: once, or every second while the row is working."""
    show(await _snapshot(session))
    while item.state == "working":
        await trio.sleep(_REFRESH_SECONDS)
        show(await _snapshot(session))


async def _answer(session: RemoteSession, item: ListItem, action: str) -> None:
    """Send `allow` or `reject` to the ask that the row was showing, and never to a newer one."""
    assert item.ask
    ask = (await session.call(GetAsk(item.ask.id), incarnation=item.incarnation)).ask.body.ask
    if action == "reject":
        given = rejection(ask)
    elif not isinstance(ask, Permission):
        given = Answer(accept=True)
    elif option := ask.option_of_kind("allow_once"):
        given = Answer(option.option_id)
    else:
        raise Failure("the agent does not offer that answer")
    await session.call(AnswerAsk(ask.id, given), incarnation=item.incarnation)


async def _close(controller: ListController, item: ListItem) -> str:
    with trio.move_on_after(_ANSWER_SECONDS):
        await stop_on(controller.feed.machines[item.machine], item.session_id)
        controller.feed.refresh_now()
        return f"closed: {item.name}"
    raise Failure("it did not answer")


async def _cancel(session: RemoteSession) -> None:
    await session.call(QueueClear())
    await session.call(Cancel())


@asynccontextmanager
async def _join_host(machine: Machine, item: ListItem) -> AsyncIterator[StartedHost]:
    """Reach a running session's host, or have a saved session's hub reopen it."""
    host_id = item.host_id
    if not host_id:
        host_id = (
            await reopen_session(machine.hub_dialer(), item.session_id, "tui")
        ).session.host_id
    yield StartedHost(machine.session_dialer(host_id), host_id)


async def _snapshot(session: RemoteSession) -> SessionModel:
    small, large = (GetSnapshot(budget=SnapshotBudget(size)) for size in _PREVIEW_BUDGETS)
    with suppress(Refusal):  # Settings and asks alone can exceed the small budget.
        return restore((await session.call(small)).snapshot)
    return restore((await session.call(large)).snapshot)
