"""`--machine`, for every command that takes it."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from craze.cli.stderr import say
from craze.errors import Failure

if TYPE_CHECKING:
    from craze.client.machines.machine import Machine

MachineFlag = Annotated[
    str | None,
    Parameter(help="A machine of the config, or an SSH destination.", metavar="NAME"),
]


def chosen_machine(name: str | None) -> "Machine":
    """Raises `UsageError`, or `Failure` if the config was needed and cannot be read."""
    from craze.client.machines.machine import LOCAL, find_machine

    if name is None:
        return LOCAL
    from craze.store.config import load_config

    config = load_config()
    # A name whose table could not be read must not be tried as the name of a host.
    for problem in config.problems:
        if name not in config.machines and (config.broken or f" machines.{name} " in problem):
            raise Failure(problem)
    return find_machine(name, config)


def every_machine(prefix: str) -> "list[Machine]":
    """For `--all-machines`. A problem in the config may hide one, so each is said."""
    from craze.client.machines.machine import all_machines
    from craze.store.config import load_config

    config = load_config()
    for problem in config.problems:
        say(problem, prefix)
    return all_machines(config)
