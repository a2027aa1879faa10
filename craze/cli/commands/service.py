"""`craze service`: have the system bring waiting work back at login."""

from contextlib import suppress
from typing import Literal

from cyclopts import App

from craze.cli.output.json_lines import Json, json_line
from craze.cli.stderr import say
from craze.client.hub_finder import reach_hub
from craze.errors import Failure
from craze.store.callers import require_person
from craze.store.deferred import DeferredStore
from craze.store.paths import display_path, namespace
from craze.system import user_service
from craze.system.environment import hub_variables
from craze.system.interpreter import module_command
from craze.system.user_service import service_name
from protocol.frozen import frozen

service = App(name="service", version_flags=())
_SET_AT_LOGIN = ("LOGNAME", "USER", "XDG_RUNTIME_DIR")


@frozen
class ServiceChange:
    status: Literal["started", "installed", "removed", "not_installed"]
    """`installed` means that it starts only at the next login."""
    files: tuple[str, ...]


@service.command(sort_key=1)
def install(*, json: Json = False) -> None:
    """Set up the systemd or launchd unit, for this user."""
    require_person("install the service")
    name, command = service_name(namespace()), (*module_command("craze"), "service", "start")
    variables = {key: value for key, value in hub_variables().items() if key not in _SET_AT_LOGIN}
    if user_service.is_installed(name):
        with suppress(Failure):  # launchd would go on with the old job.
            user_service.stop_timer(name)
    files = tuple(map(str, user_service.write_service(name, command, variables)))
    change = ServiceChange("started", files)
    try:
        user_service.start_timer(name)
    except Failure as failure:
        say(f"it is not running yet ({failure}); it is set to start at login", "craze service")
        change = ServiceChange("installed", files)
    _print(change, "wrote", json=json)


@service.command(sort_key=2)
def uninstall(*, json: Json = False) -> None:
    """Remove the unit. The hub and the sessions run on."""
    require_person("uninstall the service")
    if not user_service.is_installed(name := service_name(namespace())):
        _print(ServiceChange("not_installed", ()), "removed", json=json)
        return
    with suppress(Failure):  # No manager runs, or it has not loaded the unit.
        user_service.stop_timer(name)
    files = tuple(map(str, user_service.remove_service(name)))
    _print(ServiceChange("removed", files), "removed", json=json)


def _print(change: ServiceChange, verb: str, *, json: bool) -> None:
    lines = "".join(f"{verb} {display_path(path)}\n" for path in change.files)
    print(json_line(change) if json else lines or "the service is not installed\n", end="")


@service.command(sort_key=3)
async def start() -> None:
    """Start the hub if any work waits for it. The unit runs this."""
    listing = DeferredStore().listing()
    for problem in listing.problems:
        say(problem, "craze service")
    if any(each.is_pending for each in listing.records):
        await reach_hub(start=True)
