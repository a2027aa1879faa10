"""The argument parser, built from the table of commands.

A prompt's words can look like flags, so the command line is adjusted before Cyclopts reads it.
"""

import pkgutil
import re
from collections.abc import Callable, Container, Sequence
from functools import partial
from itertools import pairwise, takewhile

from cyclopts import App, ArgumentCollection, CycloptsError, Group, Parameter

from craze import __version__
from craze.cli import any_machine
from craze.cli.command_table import COMMANDS, DEFAULT, GROUPS
from craze.cli.usage_errors import UsageFault, describe_fault
from craze.errors import UsageError
from craze.store.paths import refuse_craze_config, refuse_in_sandbox
from protocol.patterns import lazy_pattern

_FLAG = lazy_pattern(r"--?[A-Za-z][A-Za-z0-9_-]*(=.*)?|--", re.DOTALL)
HELP_FLAGS = ("-h", "--help")
VERSION_FLAGS = ("--version", "-v")


# A `--no-` flag exists only where it is declared, and no value is ever read as JSON.
_PLAIN = Parameter(
    negative=(), json_dict=False, json_list=False, allow_repeating=True, show_default=False
)
_prepared: dict[str, App] = {}


class BadUsage(UsageError):
    """The parser refused the command line. `prefix` names the command, as in `craze new`."""

    def __init__(self, prefix: str, fault: UsageFault) -> None:
        hint = f' (did you mean "{fault.meant}"?)' if fault.meant else ""
        super().__init__(f"{fault.text}; see {prefix} --help{hint}")
        self.prefix = prefix


class _Command(App):
    """A command whose flags can be read from its signature before the parse that needs them."""

    ready: ArgumentCollection | None = None

    def assemble_argument_collection(
        self, *, default_parameter: Parameter | None = None, parse_docstring: bool = False
    ) -> ArgumentCollection:
        ready, self.ready = self.ready, None  # A parse fills it in, so it serves only one.
        if ready is not None and default_parameter is None and not parse_docstring:
            return ready
        return super().assemble_argument_collection(
            default_parameter=default_parameter, parse_docstring=parse_docstring
        )


def prepare_parser(name: str) -> None:
    """Do now the most that can be done of the next parse of this command, for the warm starter."""
    app = _prepared[name] = build_app(name)
    if isinstance(command := app[name], _Command):
        command.ready = command.assemble_argument_collection()


def build_app(only: str = "") -> App:
    """Build the parser of all commands, or of the command `only`, which is quicker."""
    app = App(
        name="craze",
        help=DEFAULT.summary,
        usage="craze [flags]\n       craze COMMAND [flags]",
        version=__version__,
        version_flags=() if only else VERSION_FLAGS,
        help_format="plaintext",
        default_parameter=_PLAIN,
    )
    if only in COMMANDS and not isinstance(function := getattr(any_machine, only), App):
        summary = COMMANDS[only].summary
        chosen = _Command(name=only, help=summary, version_flags=(), default_parameter=_PLAIN)
        chosen.default(function)
        app.command(chosen)
        return app
    groups = {heading: Group(heading, sort_key=order) for order, heading in enumerate(GROUPS)}
    for order, (name, command) in enumerate(COMMANDS.items()):
        if only in ("", name):
            app.command(
                f"craze.cli.any_machine:{name}",
                name=name,
                help=command.summary,
                group=groups.get(command.group, ()),
                show=bool(command.group),
                sort_key=order,
            )
    if not only:
        # The flags come after the commands, which a newcomer needs first.
        app.group_parameters = Group("Flags, with no command", sort_key=len(GROUPS))
        app.group_commands = Group("About craze", sort_key=len(GROUPS) + 1)
        app.default(pkgutil.resolve_name(DEFAULT.target))
    return app


def parse(words: Sequence[str]) -> tuple[Callable[[], object], str]:
    """Return the call that `words` ask for, and the prefix of its error lines.

    Raises `UsageError`.
    """
    is_named = bool(words) and words[0] in COMMANDS
    if not is_named and set(takewhile("--".__ne__, words)) & set(VERSION_FLAGS):
        words, is_named = ["version"], True
    name = words[0] if is_named else ""
    app = _prepared.pop(name, None) or build_app(name)
    chain, apps, rest = app.parse_commands(list(takewhile(lambda word: word[:1] != "-", words)))
    prefix, target, rest = " ".join(("craze", *chain)), apps[-1], list(words[len(chain) :])
    rest = complete_worktree_flag(rest)
    if target.default_command and any(map(may_be_mistaken, rest)):
        rest = protect_text(rest, _flags_with_values(target))
    try:
        call = _parsed_call(app, [*chain, *rest])
    except CycloptsError as error:
        raise BadUsage(prefix, describe_fault(error, target)) from None
    command = COMMANDS[words[0]] if is_named else DEFAULT
    if command.reads_config and call.func is target.default_command:
        refuse_craze_config()
        refuse_in_sandbox()
    return (any_machine.routed(call, command, list(words)) if is_named else call), prefix


def _parsed_call(app: App, words: list[str]) -> partial[object]:
    function, bound, _ = app.parse_args(words, print_error=False, exit_on_error=False)
    return partial(function, *bound.args, **bound.kwargs)


def _flags_with_values(command: App) -> set[str]:
    arguments = command.assemble_argument_collection()
    return {name for each in arguments if not each.is_flag() for name in each.names}


def may_be_mistaken(word: str) -> bool:
    """Say whether the parser would take this word for a flag, though it may be text."""
    return word in HELP_FLAGS or (word.startswith("-") and not _FLAG.fullmatch(word))


def complete_worktree_flag(words: Sequence[str]) -> list[str]:
    """Give `--worktree` an empty value, unless a single word that is no flag follows it."""
    completed, flags_end = list(words), [*words, "--"].index("--")
    for index, (word, following) in enumerate(pairwise([*words[:flags_end], "--"])):
        if word == "--worktree" and (following.startswith("-") or following.split() != [following]):
            completed[index] = "--worktree="
    return completed


def protect_text(words: Sequence[str], flags_with_values: Container[str]) -> list[str]:
    """Rewrite a command line so that its text stands behind `--`.

    A word that starts with a dash but cannot be a flag is text, such as `- a bullet`. So is `-h`
    between two words. If such text is a flag's value, it is joined to the flag with `=`.
    """
    flags: list[str] = []
    text: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            text += rest
        elif word in HELP_FLAGS or not _FLAG.fullmatch(word):
            text.append(word)
        elif word in flags_with_values and (value := next(rest, None)) is not None:
            is_text = may_be_mistaken(value) and value not in HELP_FLAGS
            flags += [f"{word}={value}"] if is_text else [word, value]
        else:
            flags.append(word)
    literal = len(words) - words.index("--") - 1 if "--" in words else 0
    for index in {0, len(text) - 1}:
        if 0 <= index < len(text) - literal and text[index] in HELP_FLAGS:
            return ["--help"]
    return [*flags, "--", *text] if text else flags
