"""`craze version`, `craze help` and `craze completion`: craze describing itself."""

from typing import Annotated, Literal

from cyclopts import Parameter

from craze import __version__
from craze.cli.parser import BadUsage, build_app
from craze.cli.usage import unknown_command, visible_commands

_LOADING = """\
The shell. To load the script, add one line to its start-up file:
bash: source <(craze completion bash)
zsh: source <(craze completion zsh)
fish: craze completion fish | source
powershell: craze completion powershell | Out-String | Invoke-Expression"""


def version() -> None:
    print(__version__)


def show_help(*command: Annotated[str, Parameter(help="The command to describe.")]) -> None:
    app = build_app(with_default=not command)
    _, apps, rest = app.parse_commands(list(command))
    if rest:
        raise BadUsage("craze", unknown_command(rest[0], visible_commands(apps[-1])))
    app.help_print(list(command))


def completion(
    shell: Annotated[Literal["bash", "zsh", "fish", "powershell"], Parameter(help=_LOADING)], /
) -> None:
    print(build_app().generate_completion(shell=shell))
