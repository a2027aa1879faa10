"""`craze ps` and `craze ls`: list the sessions of one machine or of all.

`ps` shows the running ones. `ls` is `ps` with other defaults: every session, as a tree.
"""

import os
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, TypeAlias, TypeVar

import trio
from cyclopts import Parameter

from actors import fan_out
from craze.cli.any_machine import MachineFlag
from craze.cli.commands.ps.flags import DetailFlags, ListFlags, check_flags
from craze.cli.commands.ps.remote import list_everywhere, list_remote
from craze.cli.commands.ps.tables import running_table, saved_table
from craze.cli.flags.checks import exclusive
from craze.cli.flags.machine import chosen_machine, every_machine
from craze.cli.output.json_lines import Json, json_line
from craze.cli.output.table import terminal_width
from craze.cli.stderr import say
from craze.client.hub import CapabilityMissing, ask_hub
from craze.client.hub_finder import NoHubRunning
from craze.client.machines.machine import LOCAL, Machine
from craze.client.roster.actor import read_roster
from craze.client.roster.row_status import list_state
from craze.client.roster.saved import list_saved, with_held
from craze.client.transport import Unreachable
from craze.errors import Failure, UsageError
from craze.store.deferred import DeferredStore, job_id
from craze.store.registry import live_hosts
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from craze.system.units import listed
from protocol.codec import to_json
from protocol.control.calls import Call
from protocol.control.errors import Refusal
from protocol.control.hub import MAX_SAVED, ListRoster, ListSaved, Roster, Saved
from protocol.errors import ExpectedError

R = TypeVar("R", Roster, Saved)
_Answers: TypeAlias = Sequence[tuple[Machine, R | Failure]]
HUB_SECONDS = 10
MACHINE_SECONDS = 15
_MACHINES_AT_ONCE = 32

Directory = Annotated[
    str | None,
    Parameter(name=["--dir", "-C"], help="With --saved: only this directory's.", metavar="DIR"),
]
_say = partial(say, prefix="craze ps")


_NO_DETAIL_FLAGS, _NO_LIST_FLAGS = DetailFlags(), ListFlags()


OnlySaved = Annotated[bool, Parameter(help="List the sessions that are not running.")]
NoHub = Annotated[bool, Parameter(help="Read each host, or the index, directly.")]
AllMachines = Annotated[bool, Parameter(help="List here and on each of [machines].")]


async def ls(
    *,
    json: Json = False,
    saved: OnlySaved = False,
    directory: Directory = None,
    no_hub: NoHub = False,
    machine: MachineFlag = None,
    all_machines: AllMachines = False,
    details: ListFlags = _NO_LIST_FLAGS,
) -> None:
    await ps(
        json=json,
        saved=saved,
        directory=directory,
        no_hub=no_hub,
        machine=machine,
        all_machines=all_machines,
        details=details.with_defaults(saved=saved, json=json),
    )


async def ps(
    *,
    json: Json = False,
    saved: OnlySaved = False,
    directory: Directory = None,
    no_hub: NoHub = False,
    machine: MachineFlag = None,
    all_machines: AllMachines = False,
    details: DetailFlags = _NO_DETAIL_FLAGS,
) -> None:
    exclusive(machine=machine is not None, all_machines=all_machines, no_hub=no_hub)
    if directory is not None and not saved:
        raise UsageError("--dir needs --saved")
    machines = every_machine("craze ps") if all_machines else [chosen_machine(machine)]
    if (saved or details.words()) and machine is None:
        from craze.store.index import index_problem

        if problem := index_problem():
            _say(problem)
    if details.words():
        from craze.cli.commands.ps.details import list_details

        async def listing(machine: Machine) -> str:
            if machine.is_local:
                roster, here = partial(_running, no_hub, machine), _absolute(directory)
                return await list_details(details, roster, saved=saved, directory=here, json=json)
            with machine.named_in_errors():
                path = None if directory is None else await machine.remote_path(directory)
            where = () if path is None else (f"--dir={path}",)
            switches = [flag for flag, given in (("--saved", saved), ("--json", json)) if given]
            words = (*details.words(), *where, *switches)
            command = "ls" if isinstance(details, ListFlags) else "ps"
            return await list_remote(machine, words, json=json, command=command)

        check_flags(details, saved=saved, json=json, all_machines=all_machines)
        everywhere = partial(list_everywhere, machines, listing, json=json)
        await write_stdout(await (everywhere() if all_machines else listing(machines[0])))
    elif saved:
        lists = await _ask_each(machines, partial(_saved, directory, no_hub), all_machines)
        rows = [(m, row) for m, got in lists if isinstance(got, Saved) for row in got.sessions]
        table = saved_table(rows, time.time(), terminal_width(), machines=all_machines)
        await write_stdout(_as_json(lists, all_machines) if json else table)
    else:
        rosters = await _ask_each(machines, partial(_running_or_held, no_hub), all_machines)
        live = [(m, row) for m, got in rosters if isinstance(got, Roster) for row in got.sessions]
        table = running_table(live, time.time(), terminal_width(), machines=all_machines)
        await write_stdout(_as_json(rosters, all_machines) if json else table)
        if LOCAL in machines and not json and _uses_pools():
            from craze.client.pools.sessions import pending_jobs

            for reason, ids in pending_jobs().items():
                await write_stdout(row_text(f"{listed(ids)} waiting in {reason}", 1000) + "\n")
        if not json and any(m.is_local and list_state(row) == "interrupted" for m, row in live):
            _say("craze recover --all goes on with the interrupted sessions")


async def _running_or_held(no_hub: bool, machine: Machine) -> Roster:
    if not machine.is_local:
        try:
            return await _ask(machine, ListRoster(held=True), MACHINE_SECONDS)
        except Refusal as refusal:
            if refusal.reason != "unknown_field":  # That comes from an earlier release's hub.
                raise
            return await _running(no_hub, machine)
    roster = await _running(no_hub, machine)
    try:
        return with_held(roster)
    except Failure as failure:
        _say(str(failure))
        return roster


async def _ask_each(
    machines: Sequence[Machine], ask: Callable[[Machine], Awaitable[R]], go_on: bool
) -> _Answers[R]:
    """Ask each machine. With `go_on`, a failure is printed and returned, and not raised."""

    async def attempt(machine: Machine) -> tuple[Machine, R | Failure]:
        try:
            with machine.named_in_errors():
                return machine, await ask(machine)
        except Refusal as refusal:
            return machine, Failure(f"machine {machine.name}: {refusal}" if go_on else str(refusal))
        except Failure as failure:
            return machine, failure

    answers = await fan_out(attempt, machines, limit=_MACHINES_AT_ONCE)
    for _, answer in answers:
        if isinstance(answer, Failure) and not go_on:
            raise answer
        if note := _note_on(answer):
            _say(note)
    return answers


def _note_on(answer: Roster | Saved | Failure) -> str:
    match answer:
        case Roster(truncated=True):
            return f"more sessions are running than these {len(answer.sessions)}"
        case Saved(more=True):
            count = len(answer.sessions)
            return f"more saved sessions than these {count}: only the newest are listed"
    return str(answer) if isinstance(answer, Failure) else ""


def _as_json(answers: _Answers[R], merged: bool) -> str:
    def entry(machine: Machine, answer: R | Failure) -> object:
        body = {"error": {"message": str(answer)}} if isinstance(answer, Failure) else answer
        return {"machine": machine.name, **to_json(body)}

    document = {"machines": [entry(*each) for each in answers]} if merged else answers[0][1]
    return json_line(document)


async def _running(no_hub: bool, machine: Machine) -> Roster:
    """Read a machine's roster. This machine's has the sessions of its pools too."""
    if not machine.is_local:
        return await _ask(machine, ListRoster(), MACHINE_SECONDS)
    roster = await _running_here(no_hub, machine)
    if not _uses_pools():
        return roster
    from craze.client.pools.sessions import job_rows

    rows = {row.session_id: row for row in (*roster.sessions, *job_rows())}
    return replace(roster, sessions=tuple(rows.values()))


def _uses_pools() -> bool:
    return any(DeferredStore().folder.glob(job_id("*")))


async def _running_here(no_hub: bool, machine: Machine) -> Roster:
    """Ask this machine's hub for its roster, or read each host if it does not answer."""
    why = "--no-hub:"
    try:
        if not no_hub:
            return await _ask(machine, ListRoster(), HUB_SECONDS)
    except ExpectedError as error:
        why = f"the hub is not available ({error});"
    roster = await read_roster()
    _say(f"{why} reading each session's host directly")
    return roster


async def _saved(directory: str | None, no_hub: bool, machine: Machine) -> Saved:
    """List a machine's saved sessions. On this machine, the index is read if there is no hub."""
    call = ListSaved(limit=MAX_SAVED)
    if not machine.is_local:
        workspace = "" if directory is None else await machine.remote_path(directory)
        return await _ask(machine, replace(call, workspace=workspace), MACHINE_SECONDS)
    call = replace(call, workspace=_absolute(directory) or "")
    why = "--no-hub:"
    try:
        if not no_hub:
            return await _ask(machine, call, HUB_SECONDS, start=False)
    except NoHubRunning as error:
        why = f"{error};"
    except CapabilityMissing:
        why = "the hub cannot list saved sessions (an older craze's);"
    except ExpectedError as error:
        why = f"the hub is not available ({error});"
    live = live_hosts(strict=True)
    _say(f"{why} reading the session index directly")
    return list_saved(call, live, _say)


def _absolute(directory: str | None) -> str | None:
    """Make a path absolute. It need not exist, since a saved session can outlast its directory."""
    try:
        return None if directory is None else os.path.abspath(directory)  # noqa: PTH100
    except OSError:
        raise Failure("the current directory no longer exists") from None


async def _ask(machine: Machine, call: Call[R], seconds: int, *, start: bool = True) -> R:
    with trio.move_on_after(seconds):
        return await ask_hub(machine.hub_dialer(start=start), call)
    raise Unreachable(f"no answer in {seconds} s")
