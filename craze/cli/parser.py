"""The one argument parser, built from the table of commands."""

import inspect
import pkgutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile

from cyclopts import App, CycloptsError, Parameter

from craze import __version__
from craze.cli.argv import complete_worktree_flag, may_be_mistaken, protect_text
from craze.cli.command_table import COMMANDS, DEFAULT
from craze.cli.usage import Fault, describe_fault
from craze.errors import UsageError
from craze.store.paths import refuse_craze_config, refuse_in_sandbox

_VERSION_FLAGS = ("--version", "-v")
# A `--no-` flag exists only where it is declared, and no value is ever read as JSON.
_PLAIN = Parameter(
    negative=(), json_dict=False, json_list=False, allow_repeating=True, show_default=False
)


class BadUsage(UsageError):
    """The parser refused the command line of the command that `prefix` names."""

    def __init__(self, prefix: str, fault: Fault) -> None:
        hint = f' (did you mean "{fault.meant}"?)' if fault.meant else ""
        super().__init__(f"{fault.text}; see {prefix} --help{hint}")
        self.prefix = prefix


def build_app(only: str = "") -> App:
    """With `only`, the parser of that one command, which is quicker to build."""
    app = App(
        name="craze",
        help=DEFAULT.summary,
        usage="craze [flags]\n       craze COMMAND [flags]",
        version=__version__,
        version_flags=() if only else _VERSION_FLAGS,
        help_format="plaintext",
        default_parameter=_PLAIN,
    )
    for place, (name, command) in enumerate(COMMANDS.items()):
        if only in ("", name):
            summary, show = command.summary, not command.hidden
            app.command(command.target, name=name, help=summary, show=show, sort_key=place)
    if not only:
        app.default(pkgutil.resolve_name(DEFAULT.target))
    return app


def parse(words: Sequence[str]) -> tuple[Callable[[], object], str]:
    """The call that `words` ask for, and the prefix of its error lines. Raises `UsageError`."""
    is_named = bool(words) and words[0] in COMMANDS
    if not is_named and set(takewhile("--".__ne__, words)) & set(_VERSION_FLAGS):
        words, is_named = ["version"], True
    app = build_app(words[0] if is_named else "")
    chain, apps, rest = app.parse_commands(list(takewhile(lambda word: word[:1] != "-", words)))
    prefix, target, rest = " ".join(("craze", *chain)), apps[-1], list(words[len(chain) :])
    rest = complete_worktree_flag(rest)
    if target.default_command and any(map(may_be_mistaken, rest)):
        rest = protect_text(rest, _flags_with_values(target))
    try:
        call = _bare_call(target) if not rest else None
        call = call or _parsed_call(app, [*chain, *rest])
    except CycloptsError as error:
        raise BadUsage(prefix, describe_fault(error, target)) from None
    command = COMMANDS[words[0]] if is_named else DEFAULT
    if command.reads_config and call.func is target.default_command:
        refuse_craze_config()
        refuse_in_sandbox()
    return call, prefix


def _bare_call(command: App) -> partial[object] | None:
    """With no words to read, the parser would spend 20 ms on learning the command's flags."""
    if function := command.default_command:
        with suppress(TypeError):  # Something is missing, and the parser will say what.
            inspect.signature(function).bind()
            return partial(function)
    return None


def _parsed_call(app: App, words: list[str]) -> partial[object]:
    function, bound, _ = app.parse_args(words, print_error=False, exit_on_error=False)
    return partial(function, *bound.args, **bound.kwargs)


def _flags_with_values(command: App) -> set[str]:
    arguments = command.assemble_argument_collection()
    return {name for each in arguments if not each.is_flag() for name in each.names}
