"""The text of the parser's errors. None repeats what was typed, which may be a pasted key."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from cyclopts import App, Argument, CycloptsError, exceptions

from craze.cli.command_table import COMMANDS


class UsageFault(NamedTuple):
    text: str
    meant: str = ""
    """A command or a flag whose name is close to what was typed."""


def describe_fault(error: CycloptsError, command: App) -> UsageFault:
    match error:
        case exceptions.UnknownOptionError():
            flags = [name for each in error.argument_collection if each.show for name in each.names]
            typed = (error.token.keyword or error.token.value).partition("=")[0]
            if typed == "--machine":
                return UsageFault("it works on this machine only, so it takes no --machine")
            return UsageFault("unknown or malformed flag", _closest(typed, flags, cutoff=0.85))
        case exceptions.UnknownCommandError() | exceptions.UnusedCliTokensError():
            return _stray((error.unused_tokens or [""])[0], command)
        case exceptions.MissingArgumentError(argument=Argument() as argument):
            name = argument.name
            return UsageFault(
                f"{name} needs a value" if name.startswith("-") else f"{name} is missing"
            )
        case exceptions.CoercionError(argument=Argument() as argument):
            return UsageFault(f"{argument.name} {_expectation(argument)}")
        case exceptions.ValidationError(argument=Argument() as argument):
            return UsageFault(f"{argument.name} {_expectation(argument)}")
        case _:
            return UsageFault("unknown or malformed flag")


def unknown_command(typed: str, names: Iterable[str]) -> UsageFault:
    return UsageFault("unknown command", _closest(typed, names, cutoff=0.6))


def one_of(choices: Sequence[str]) -> str:
    """Join choices as `a, b or c`."""
    return " or ".join(filter(None, (", ".join(choices[:-1]), choices[-1])))


def visible_commands(app: App) -> list[str]:
    if app.name == ("craze",):  # Asking the parser would import every command.
        return [name for name, command in COMMANDS.items() if command.group]
    return [name for name in app if not name.startswith("-")]


def _stray(word: str, command: App) -> UsageFault:
    """Explain a word that the parser had no use for."""
    if names := visible_commands(command):
        return (
            UsageFault("flags go after the command")
            if word in names
            else unknown_command(word, names)
        )
    takes_some = any(each.index is not None for each in command.assemble_argument_collection())
    return UsageFault("too many arguments" if takes_some else "takes no arguments")


def _expectation(argument: Argument) -> str:
    if choices := argument.get_choices():
        return f"must be {one_of(choices)}"
    return "takes no value" if argument.is_flag() else "has an invalid value"


def _closest(typed: str, names: Iterable[str], cutoff: float) -> str:
    close = get_close_matches(typed[:64].lower(), list(names), n=1, cutoff=cutoff)
    return close[0] if close else ""
