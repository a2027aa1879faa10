"""Running craze's commands for a copied session on the machine that has it.

A session that works in a clone of its machine's own lands in that clone, so `run_there` has its
machine do that.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from craze.client.locator import LocalLocator, SessionLocator
from craze.client.machines.link import relay_craze
from craze.client.machines.machine import Machine
from craze.client.machines.transfer import (
    ask_machine,
    is_reachable,
    machine_of,
    send_request,
)
from craze.errors import Failure
from craze.fleet.sessions import KnownSession
from craze.store.copies import require_copy
from craze.system.terminal_text import row_text
from protocol.codec import DecodeError, decode
from protocol.control.workspace import ShowDiff
from protocol.transfer import (
    ExportedWork,
    ExportWork,
    StopIfIdle,
)

T = TypeVar("T")


def has_own_clone(session: KnownSession) -> bool:
    """Whether the session works in a repository of its own machine's, which is where it lands."""
    return session.copy is not None and not session.copy.is_carried


def locator_of(session: KnownSession) -> SessionLocator:
    """The locator that reaches the session, wherever it runs. Raises `Failure`."""
    if session.copy is None or session.copy.job:
        return LocalLocator(str)
    from craze.client.machines.remote_sessions import RemoteLocator

    return RemoteLocator(_machine(session.id))


async def run_there(
    session: KnownSession, words: Sequence[str], result: type[T], report: Callable[[str], object]
) -> T:
    """Run a command on the session there, and return the `result` that it prints as JSON."""
    output, last_line = bytearray(), ""

    async def collect(data: bytes) -> None:
        output.extend(data)

    def on_line(line: str) -> None:
        nonlocal last_line
        last_line = row_text(line.removeprefix(f"{session.short}: "), 400)
        report(last_line)

    machine = _machine(session.id)
    assert machine.route
    with machine.named_in_errors():
        await relay_craze(machine.route, [*words, "--json", session.id], collect, on_line)
    try:
        return decode(result, bytes(output))
    except DecodeError:
        raise Failure(f"machine {machine.name}: {last_line or 'it gave no result'}") from None


async def write_diff_there(
    session_id: str, call: ShowDiff, write: Callable[[bytes], Awaitable[object]]
) -> bool:
    """Pass on what `craze diff` prints there, and return whether it printed anything."""
    flags = [f"--turn={call.turn}"] if call.turn else []
    if call.stat:
        flags.append("--stat")
    patch = await _machine(session_id).run_craze("diff", *flags, session_id)
    await write(patch)
    return bool(patch)


async def stop_there(session_id: str) -> None:
    """Stop a session whose work has landed, unless it has been given more. Raises `Failure`."""
    if not is_reachable(copy := require_copy(session_id)):
        return
    if newer := await newer_work_there(session_id):
        raise Failure(newer)
    await send_request(machine_of(copy), StopIfIdle(session_id))


async def newer_work_there(session_id: str) -> str:
    """Why the copy may lack some of the session's work, if it may. Raises `Failure`."""
    if not is_reachable(copy := require_copy(session_id)):
        return ""
    work = await ask_machine(machine_of(copy), ExportWork(session_id), ExportedWork)
    if work.busy or (work.worktree and work.worktree.state != copy.agreed):
        return row_text(work.busy, 400) or "it has newer work"
    return ""


def _machine(session_id: str) -> Machine:
    return machine_of(require_copy(session_id))
