"""Choosing the place whose sessions a command means."""

import os

from craze.cli.flags.checks import workspace_path
from craze.cli.flags.machine import chosen_machine
from craze.client.locator import LocalLocator, SessionLocator
from craze.errors import Failure, UsageError


def chosen_place(machine_name: str | None) -> SessionLocator:
    if machine_name is not None and not (machine := chosen_machine(machine_name)).is_local:
        from craze.client.machines.remote_sessions import RemoteLocator

        return RemoteLocator(machine)
    return LocalLocator(local_directory)


def local_directory(given: str | None) -> str:
    """What `-C` names on this machine, or the current directory."""
    try:
        return workspace_path(given)
    except UsageError:
        raise Failure(f"{os.path.abspath(given or '.')} is not a directory") from None  # noqa: PTH100
