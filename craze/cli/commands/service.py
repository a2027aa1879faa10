"""`craze service`: have the system bring waiting work back at login."""

from contextlib import suppress

from cyclopts import App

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

service = App(name="service", version_flags=())
_SET_AT_LOGIN = ("LOGNAME", "USER", "XDG_RUNTIME_DIR")


@service.command(sort_key=1)
def install() -> None:
    """Set up the systemd or launchd unit, for this user."""
    require_person("install the service")
    name, command = service_name(namespace()), (*module_command("craze"), "service", "start")
    variables = {key: value for key, value in hub_variables().items() if key not in _SET_AT_LOGIN}
    if user_service.is_installed(name):
        with suppress(Failure):  # launchd would go on with the old job.
            user_service.stop_timer(name)
    for path in user_service.write_service(name, command, variables):
        print(f"wrote {display_path(path)}")
    try:
        user_service.start_timer(name)
    except Failure as failure:
        say(f"it is not running yet ({failure}); it is set to start at login", "craze service")


@service.command(sort_key=2)
def uninstall() -> None:
    """Remove the unit. The hub and the sessions run on."""
    require_person("uninstall the service")
    if not user_service.is_installed(name := service_name(namespace())):
        print("the service is not installed")
        return
    with suppress(Failure):  # No manager runs, or it has not loaded the unit.
        user_service.stop_timer(name)
    for path in user_service.remove_service(name):
        print(f"removed {display_path(path)}")


@service.command(sort_key=3)
async def start() -> None:
    """Start the hub if any work waits for it. The unit runs this."""
    listing = DeferredStore().listing()
    for problem in listing.problems:
        say(problem, "craze service")
    if any(each.is_pending for each in listing.records):
        await reach_hub(start=True)
