"""Which screen an address shows beside the list."""

from craze.errors import Failure
from craze.web.screen import PageAction, PageAddress, Parts, WebScreen, unknown_action
from craze.web.screens.create import CreateScreen
from craze.web.screens.inbox import InboxScreen
from craze.web.screens.review import ChangesScreen
from craze.web.screens.session import LiveSessionScreen


def screen_for(address: PageAddress) -> type[WebScreen]:
    match address.path:
        case () | ("inbox",):
            return InboxScreen
        case ("s", _):
            return LiveSessionScreen
        case ("s", _, "review"):
            return ChangesScreen
        case ("new",):
            return CreateScreen
    return _Nowhere


class _Nowhere(WebScreen):
    async def run(self) -> None:
        raise Failure("there is no page at this address")

    def render(self, parts: Parts) -> str:
        return ""

    async def act(self, action: PageAction) -> None:
        raise unknown_action(action)
