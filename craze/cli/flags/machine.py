"""The flags `--machine` and `--pool`, and the machine or session locator that they choose."""

from typing import Annotated

from cyclopts import Parameter

from craze.cli.flags.checks import local_directory
from craze.cli.stderr import say
from craze.client.locator import LocalLocator, SessionLocator
from craze.client.machines.machine import AUTO, LOCAL, Machine, all_machines, find_machine
from craze.errors import Failure
from craze.store.callers import require_no_limit
from craze.store.config import load_config, pool_named

PoolFlag = Annotated[
    str | None, Parameter(help="Run in a job of this pool of the config.", metavar="NAME")
]


def checked_pool(name: str | None) -> str:
    """Return the value of `--pool`, or "" without one. Raises `Failure` if there is none such."""
    if name is not None:
        require_no_limit("use a pool")
        pool_named(name, load_config())
    return name or ""


def chosen_machine(name: str | None) -> Machine:
    """Return the named machine, or this one for None.

    Raises `UsageError`, or `Failure` if the config was needed and cannot be read.
    """
    if name is None:
        return LOCAL
    config = load_config()
    # A name whose table could not be read must not be tried as the name of a host.
    for problem in config.problems:
        if name not in config.machines and (config.broken or f" machines.{name} " in problem):
            raise Failure(problem)
    return find_machine(name, config)


async def machine_to_start_on(name: str | None, prefix: str) -> str | None:
    """Return `name`, or for `auto` the name of the configured machine with most room."""
    if name != AUTO or AUTO in load_config().machines:
        return name
    from craze.client.machines.room import machine_with_most_room

    others = every_machine(prefix)[1:]
    return (await machine_with_most_room(others, lambda line: say(line, prefix))).name


def every_machine(prefix: str) -> list[Machine]:
    """List the machines of `--all-machines`.

    The config's problems are printed, since one may hide a machine.
    """
    config = load_config()
    for problem in config.problems:
        say(problem, prefix)
    return all_machines(config)


def chosen_locator(machine_name: str | None) -> SessionLocator:
    """Return the locator that finds and starts sessions on the named machine."""
    if machine_name is not None and not (machine := chosen_machine(machine_name)).is_local:
        # Imported here: it brings in the launcher and git, which a plain `craze ps` never uses.
        from craze.client.machines.remote_sessions import RemoteLocator

        return RemoteLocator(machine)
    return LocalLocator(local_directory)


async def say_what_is_not_carried(directory: str, prefix: str) -> None:
    from craze.client.machines.carry import left_behind  # It loads git.

    if note := await left_behind(directory):
        say(note, prefix)
