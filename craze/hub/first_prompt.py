"""The end of a create or a reopen: awaiting the agent's start, and sending the first prompt."""

import os
from dataclasses import replace

import trio

from craze.client.connection import Connection, open_connection
from craze.client.roster.watcher import read_row
from craze.client.transport import Unreachable
from craze.hub.hosts import Hosts
from craze.store.registry import HostEntry
from craze.system.login_session import keychain_hint
from craze.system.terminal_text import row_text
from protocol.control.calls import SessionCall
from protocol.control.commands import Prompt
from protocol.control.errors import Refusal
from protocol.control.hub import PromptOutcome, RosterRow
from protocol.control.queries import Attach, Detach
from protocol.frozen import frozen

_PROMPT_SECONDS = 15
_ROW_SECONDS = 2
_CAUSE_CELLS = 2000


@frozen
class _Subscription:
    subscription: str = ""


@frozen
class _AwaitStart(SessionCall[_Subscription]):
    """An attach, which a host answers once its agent has started. Its snapshot is not decoded."""

    METHOD = Attach.METHOD


async def await_start_and_prompt(
    hosts: Hosts, entry: HostEntry, within: float, prompt: str | None = None
) -> tuple[PromptOutcome, str]:
    """Wait for the agent, send any `prompt`, and return the prompt's outcome and error.

    Raises `Refusal` or `Unreachable` if the session did not start.
    """
    async with open_connection(hosts.dialer(entry)) as connection:
        with trio.move_on_after(within) as timer:
            await connection.hello("hub")
            await _await_start(connection, entry)
        if timer.cancelled_caught:
            raise start_failed(f"it was still starting after {within:g} s")
        return await _send(connection, entry, prompt) if prompt else ("none", "")


async def started_row(hosts: Hosts, entry: HostEntry) -> RosterRow:
    """The row of a host that has started. Never fails."""
    return await read_row(replace(entry, ready=True), hosts.dialer(entry), "hub", _ROW_SECONDS)


def start_failed(error: str) -> Refusal:
    cause = row_text(error, _CAUSE_CELLS)
    hint = keychain_hint(os.getpid()) if "agent exited" in cause else ""
    return Refusal("start_failed", f"the session did not start: {cause}{hint}", cause=cause)


async def _await_start(connection: Connection, entry: HostEntry) -> None:
    try:
        attached = await connection.call(_AwaitStart(session_id=entry.craze_session_id))
    except Refusal as refusal:
        if refusal.reason == "start_failed":
            raise start_failed(refusal.cause or str(refusal)) from None
        if refusal.reason != "snapshot_too_large":  # Only a session that has started has one.
            raise
    else:  # The turn's events would only be thrown away.
        await connection.call(Detach(attached.subscription, session_id=entry.craze_session_id))


async def _send(connection: Connection, entry: HostEntry, text: str) -> tuple[PromptOutcome, str]:
    prompt = Prompt("queue", text, session_id=entry.craze_session_id, command_id="1")
    with trio.move_on_after(_PROMPT_SECONDS):
        try:
            await connection.call(prompt)
        except Refusal as refusal:
            return "refused", str(refusal)
        except Unreachable as lost:
            return "unknown", str(lost)
        return "accepted", ""
    return "unknown", f"the host did not answer in {_PROMPT_SECONDS} s"
