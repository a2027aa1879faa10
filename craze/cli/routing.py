"""Runs a command where its sessions are: on another machine, or on their copies here.

A session that was carried from this machine is found without `--machine`.
"""

import codecs
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import trio

from craze.cli.any_machine import session_parameters
from craze.cli.command_table import CommandEntry
from craze.cli.flags.machine import chosen_machine
from craze.cli.stderr import say_line
from craze.client.machines.link import relay_craze, terminal_command
from craze.client.machines.machine import Machine
from craze.errors import Failure
from craze.store.copies import SessionCopy, all_copies
from craze.system.files import os_errors_as
from craze.system.stdio import read_all, write_stdout
from craze.system.terminal_text import ControlStripper, spell_escapes
from protocol.text import MIB

_INPUT_BYTES = 16 * MIB
_FOLLOWING = ("send", "wait", "result", "stop")
"""These stay here for a session of a pool, so that they outlast its job."""
_FAILING_AS_JSON = ("diff", "review", "land", "sync", "pr")
"""With `--json`, these print a failure as JSON too."""


def route(
    call: partial[Any], entry: CommandEntry, words: Sequence[str], name: str | None
) -> Callable[[], object]:
    """Return what to run in place of `call`. `name` is the value of `--machine`."""
    if name is None:
        copies = [_copy_named(each) for each in _named_sessions(call)]
        machines = {each.machine if each and not each.is_gone else "" for each in copies}
        if entry.elsewhere == "copy" or len(machines) != 1 or not (name := machines.pop()):
            return call
        if words[0] in _FOLLOWING and all(each and each.job for each in copies):
            return call
        if "machine" in inspect.signature(call.func).parameters:
            return partial(call, machine=name)
    if (machine := chosen_machine(name)).is_local:
        return partial(_run_offline, call) if entry.elsewhere == "copy" else call
    words = without_machine_flag(words)
    if entry.elsewhere == "terminal":
        return partial(_run_on_terminal, machine, words)
    if entry.elsewhere == "copy":
        return partial(_run_on_copies, machine, words, call)
    return partial(_run_there, machine, words)


def without_machine_flag(words: Sequence[str]) -> list[str]:
    kept, rest = list[str](), iter(words)
    for word in rest:
        if word == "--":
            kept += [word, *rest]
        elif word == "--machine":
            next(rest, None)
        elif not word.startswith("--machine="):
            kept.append(word)
    return kept


def _named_sessions(call: partial[Any]) -> list[str]:
    given = inspect.signature(call.func).bind(*call.args, **call.keywords).arguments
    values = [given.get(name) for name in session_parameters(call.func)]
    return [each for v in values for each in (v if isinstance(v, tuple) else [v]) if each]


def _copy_named(wanted: str) -> SessionCopy | None:
    """The copy that `wanted` names, unless a session of this machine has that name too."""
    if not any(
        wanted in each.session_id or wanted in (each.title, each.worktree) for each in all_copies()
    ):
        return None
    from craze.fleet.sessions import read_fleet

    try:
        return read_fleet().find(wanted).copy
    except Failure:
        return None


async def _run_there(machine: Machine, words: Sequence[str]) -> int:
    """Run the command on that machine. It gets stdin only if a flag's value is `-`."""
    assert machine.route
    decoder, safe = codecs.getincrementaldecoder("utf-8")("replace"), ControlStripper()

    async def show(data: bytes) -> None:
        if not sys.stdout.isatty():
            await write_stdout(data)
            return
        text = decoder.decode(data)
        await write_stdout(safe.feed(spell_escapes(text) if words[0] == "diff" else text))

    has_input = any(word == "-" or word.endswith("=-") for word in words) and not os.isatty(0)
    stdin = await read_all(limit=_INPUT_BYTES) if has_input else None
    with machine.named_in_errors():
        return await relay_craze(machine.route, words, show, say_line, stdin)


def _run_on_terminal(machine: Machine, words: Sequence[str]) -> None:
    assert machine.route
    argv = terminal_command(machine.route, words)
    with os_errors_as(f"cannot run {argv[0]}"):
        os.execvp(argv[0], argv)


async def _run_on_copies(machine: Machine, words: Sequence[str], call: partial[Any]) -> object:
    """Run the command here if its work comes home. Work in that machine's own clone does not."""
    from craze.cli.session_command import failures_as_json
    from craze.client.machines.carry import is_carried_from_here, remember_session
    from craze.client.machines.remote_sessions import RemoteLocator

    whole_ids, comes_home = {}, words[0] == "review"  # A review's comments are kept here.
    as_json = words[0] in _FAILING_AS_JSON and call.keywords.get("json", False)
    for wanted in _named_sessions(call):
        if (copy := _copy_named(wanted)) and copy.machine == machine.name:
            whole_ids[wanted], comes_home = copy.session_id, True
        else:
            async with failures_as_json(as_json):
                whole_ids[wanted] = await RemoteLocator(machine).whole_id(wanted)
                comes_home = comes_home or await is_carried_from_here(machine, whole_ids[wanted])
    if not comes_home:
        return await _run_there(machine, words)
    for each in whole_ids.values():
        remember_session(machine, each)
    count = len(_named_sessions(call))  # The sessions are the first of a command's words.
    ids = (whole_ids[each] for each in call.args[:count])
    return await call.func(*ids, *call.args[count:], **call.keywords)


def _run_offline(call: partial[Any]) -> object:
    from craze.client.machines.transfer import without_machines

    with without_machines():
        return trio.run(call)
