"""Acting on a listed session without opening it: look at it, answer it, stop it, start one."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

import trio

from craze.client.host_starter import StartedHost
from craze.client.hub import create_call, create_session, reopen_session
from craze.client.launcher import Launcher
from craze.client.machines.machine import Machine
from craze.client.session import OutcomeUnknown, RemoteSession, open_session
from craze.errors import Failure
from craze.store.history import add_to_history
from craze.tui.state.card import ANSWER_KINDS
from craze.tui.state.items import ListItem
from protocol.control.asks import Answer, Permission
from protocol.control.commands import AnswerAsk, Cancel, Prompt, QueueClear, Stop
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec
from protocol.control.queries import GetAsk, GetSnapshot, SnapshotBudget
from protocol.text import KIB
from protocol.transcript.model import SessionModel
from protocol.transcript.snapshots import restore

_PREVIEW_BUDGETS = (96 * KIB, 2048 * KIB)
_REFRESH_SECONDS = 1


def connected(machine: Machine, item: ListItem) -> AbstractAsyncContextManager[RemoteSession]:
    """A connection with no attachment, so the session counts no extra client."""
    return open_session(machine.session_dialer(item.host_id), "tui", redial_pauses=())


async def keep_looking(
    session: RemoteSession, item: ListItem, show: Callable[[SessionModel], None]
) -> None:
    """Show how the session stands: once, or for as long as it works."""
    show(await _look(session))
    while item.state == "working":
        await trio.sleep(_REFRESH_SECONDS)
        show(await _look(session))


async def answer(session: RemoteSession, item: ListItem, action: str) -> None:
    """`action` is `allow` or `reject`. It goes only to the ask that the row was showing."""
    assert item.ask
    ask = (await session.call(GetAsk(item.ask.id), incarnation=item.incarnation)).ask.body.ask
    given = Answer(accept=action == "allow", reject=action != "allow")
    if isinstance(ask, Permission):
        if (option := ask.option_of_kind(*ANSWER_KINDS[action])) is None:
            raise Failure("the agent does not offer that answer")
        given = Answer(option.option_id)
    await session.call(AnswerAsk(ask.id, given), incarnation=item.incarnation)


async def cancel(session: RemoteSession) -> None:
    await session.call(QueueClear())
    await session.call(Cancel())


async def close(session: RemoteSession) -> None:
    await session.call(Stop())


async def start(
    launcher: Launcher, machine: Machine, workspace: str, spec: LaunchSpec, prompt: str
) -> None:
    """Start a session with its first prompt. Raises `OutcomeUnknown` if it may be running."""
    if not machine.is_local:
        call = create_call(await machine.remote_path(workspace), spec, prompt=prompt)
        created = await create_session(machine.hub_dialer(), call, "tui")
        if created.prompt != "accepted":
            raise (OutcomeUnknown if created.prompt == "unknown" else Failure)(created.prompt_error)
        return
    async with (
        launcher.start(workspace=workspace, spec=spec) as launched,
        open_session(launched.dialer, "tui") as session,
    ):
        add_to_history(
            prompt, session.row.session_id
        )  # Now that it has a session to be purged with.
        await session.attach()
        try:
            await session.call(Prompt("queue", prompt))
        except OutcomeUnknown:
            launched.keep()
            raise
        launched.keep()


@asynccontextmanager
async def joined(machine: Machine, item: ListItem) -> AsyncIterator[StartedHost]:
    """A running session, or a saved one that its own machine's hub reopens."""
    host_id = item.host_id
    if not host_id:
        host_id = (
            await reopen_session(machine.hub_dialer(), item.session_id, "tui")
        ).session.host_id
    yield StartedHost(machine.session_dialer(host_id), host_id)


@asynccontextmanager
async def created(machine: Machine, workspace: str, spec: LaunchSpec) -> AsyncIterator[StartedHost]:
    """A new session on another machine."""
    call = create_call(await machine.remote_path(workspace), spec)
    host_id = (await create_session(machine.hub_dialer(), call, "tui")).session.host_id
    yield StartedHost(machine.session_dialer(host_id), host_id)


async def _look(session: RemoteSession) -> SessionModel:
    small, large = (GetSnapshot(budget=SnapshotBudget(size)) for size in _PREVIEW_BUDGETS)
    with suppress(Refusal):  # Its settings and asks alone can outgrow the small one.
        return restore((await session.call(small)).snapshot)
    return restore((await session.call(large)).snapshot)
