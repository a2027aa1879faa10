"""Gives `--machine` to every command that takes a session, unless it has that flag itself.

The parser loads each command through this module. `routing.py` then carries the flag out, so a
new command needs no code for it.
"""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from typing import Annotated, get_args

from cyclopts import App, Parameter

from craze.cli.command_table import COMMANDS, SESSION_GROUPS, CommandEntry

MachineFlag = Annotated[
    str | None,
    Parameter(help="A machine of the config, or an SSH destination.", metavar="NAME"),
]


def __getattr__(name: str) -> object:
    """The command `name`. Cyclopts imports a command by a path such as `any_machine:land`."""
    if (entry := COMMANDS.get(name)) is None:
        raise AttributeError(name)
    command = pkgutil.resolve_name(entry.target)
    if not isinstance(command, App):
        return _with_machine_flag(command, entry)
    for each in (command, *(command[word] for word in command if not word.startswith("-"))):
        if each.default_command:
            each.default_command = _with_machine_flag(each.default_command, entry)
    return command


def session_parameters(function: Callable[..., object]) -> list[str]:
    """The parameters that name sessions: those that the help shows as `ID`, and `--session`."""
    found = []
    for name, parameter in inspect.signature(function).parameters.items():
        kind, *marks = get_args(parameter.annotation) or [parameter.annotation]
        is_id = any(isinstance(each, Parameter) and each.name == ("ID",) for each in marks)
        if is_id or (name == "session" and kind in (str, str | None)):
            found.append(name)
    return found


def _with_machine_flag(
    function: Callable[..., object], entry: CommandEntry
) -> Callable[..., object]:
    """Return a stand-in with one more parameter, for the parser. It is never called."""
    signature = inspect.signature(function)
    takes_session = entry.group in SESSION_GROUPS or session_parameters(function)
    if "machine" in signature.parameters or not (takes_session and entry.reads_config):
        return function

    @functools.wraps(function)
    def stand_in() -> None:
        raise NotImplementedError

    flag = inspect.Parameter(
        "machine", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=MachineFlag
    )
    parameters = [*signature.parameters.values(), flag]
    vars(stand_in)["__signature__"] = signature.replace(parameters=parameters)
    stand_in.__annotations__ = {**function.__annotations__, "machine": MachineFlag}
    return stand_in


def routed(
    call: functools.partial[object], entry: CommandEntry, words: list[str]
) -> Callable[[], object]:
    """The call to make for a parsed command line, wherever its sessions are."""
    from craze.store.paths import craze_dir

    function = inspect.unwrap(call.func)
    keywords = dict(call.keywords)
    name = keywords.get("machine") if function is call.func else keywords.pop("machine", None)
    plain = functools.partial(function, *call.args, **keywords)
    if "machine" not in inspect.signature(call.func).parameters:
        return plain
    is_given = name is not None and function is not call.func
    may_be_elsewhere = name is None and (craze_dir() / "copies" / "sessions").is_dir()
    if not (is_given or may_be_elsewhere):
        return plain
    from craze.cli.routing import route

    return route(plain, entry, words, name)
