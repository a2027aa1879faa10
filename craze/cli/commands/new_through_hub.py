"""`craze new` without `--wait`: the hub starts the session, or reopens it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from craze.cli.commands.ps.tables import shown_directory
from craze.cli.flags.machine import chosen_machine
from craze.cli.output.json_lines import json_line
from craze.cli.places import local_directory
from craze.cli.signals import cancel_on_signal
from craze.cli.stderr import say
from craze.client.hub import HubRefusal, create_call, create_session, reopen_session
from craze.client.machines.machine import Machine
from craze.client.trust import start_note
from craze.errors import Failure, UsageError
from craze.store.config import load_config
from craze.system.ids import short_id
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from protocol.control.hub import RosterRow
from protocol.control.launch import LaunchSpec
from protocol.errors import ExpectedError


async def create(
    directory: str | None,
    spec: LaunchSpec,
    title: str,
    prompt: str,
    *,
    as_json: bool,
    machine_name: str | None = None,
    keep_default: bool = False,
) -> int:
    async with _reported(machine_name, as_json) as machine:
        if machine.is_local:
            _check_provider(spec)
        cwd = (
            local_directory(directory) if machine.is_local else await machine.remote_path(directory)
        )
        call = create_call(cwd, spec, title, prompt if prompt.strip() else "")
        call = replace(call, environment=machine.environment_to_send(), keep_default=keep_default)
        created = await create_session(machine.hub_dialer(), call)
    lines = _line("started", machine, created.session)
    if created.prompt == "unknown":
        lines += "the prompt may not have reached it\n"
    await write_stdout(json_line(created) if as_json else lines)
    host = created.session.host
    if machine.is_local and (note := await start_note(host.workspace, host.provider)):
        say(note, "craze new")
    if created.prompt == "refused":
        raise Failure(f"the session runs on, and refused the prompt: {created.prompt_error}")
    return 0


async def reopen(wanted: str, *, as_json: bool, machine_name: str | None = None) -> int:
    async with _reported(machine_name, as_json) as machine:
        saved_id, environment = await _whole_id(machine, wanted), machine.environment_to_send()
        reopened = await reopen_session(machine.hub_dialer(), saved_id, environment=environment)
    line = _line("already running" if reopened.joined else "reopened", machine, reopened.session)
    await write_stdout(json_line(reopened) if as_json else line)
    return 0


@asynccontextmanager
async def _reported(machine_name: str | None, as_json: bool) -> AsyncIterator[Machine]:
    """Any failure but a usage error is also printed as an object, for `--json`."""
    try:
        machine = chosen_machine(machine_name)
        with machine.named_in_errors():
            async with cancel_on_signal() as signalled:
                yield machine
        if signalled.cancelled_caught:
            raise Failure("interrupted; the session may start all the same: see craze ps")
    except UsageError:
        raise
    except ExpectedError as error:
        if as_json:
            told = error.to_error() if isinstance(error, HubRefusal) else {"message": str(error)}
            with suppress(OSError):  # The line on stderr still says what went wrong.
                await write_stdout(json_line({"error": told}))
        raise Failure(error.advice if isinstance(error, HubRefusal) else str(error)) from None


def _check_provider(spec: LaunchSpec) -> None:
    """The hub would refuse these too, but they are mistakes on the command line."""
    from craze.agents.providers import refuse_launch, resolve_provider

    if spec.provider:
        refuse_launch(resolve_provider(spec.provider, load_config(), {}).provider, spec, environ={})


async def _whole_id(machine: Machine, wanted: str) -> str:
    if not machine.is_local:
        from craze.client.machines.remote_sessions import RemoteLocator

        return await RemoteLocator(machine).whole_id(wanted)
    from craze.client.roster.saved import known_providers
    from craze.store.index import read_row_to_load

    return read_row_to_load(wanted, "", known_providers()).id


def _line(what: str, machine: Machine, row: RosterRow) -> str:
    where = shown_directory(machine, row.host.workspace)
    on = "" if machine.is_local else f" on {machine.name}"
    return f"{what} {row_text(short_id(row.session_id))} in {where}{on}\n"
