"""`craze help`: describe craze, or one of its commands."""

from typing import Annotated

from cyclopts import Parameter

from craze.cli.parser import BadUsage, build_app
from craze.cli.usage_errors import unknown_command, visible_commands


def show_help(*command: Annotated[str, Parameter(help="The command to describe.")]) -> None:
    app = build_app(*command[:1])
    _, apps, rest = app.parse_commands(list(command))
    if rest:
        raise BadUsage("craze", unknown_command(rest[0], visible_commands(apps[-1])))
    app.help_print(list(command))
