"""The roster without a hub: one round of the same actors, in the caller's process."""

from dataclasses import replace

from actors import open_supervisor
from craze.hub.hosts import Hosts
from craze.hub.roster import RosterState, run_roster
from protocol.control.hub import Roster


async def read_roster() -> Roster:
    """Raises `Refusal` if the registry cannot be read."""
    board = RosterState()
    async with open_supervisor() as tree:
        await tree.start("roster", run_roster, board, Hosts())
        await board.refresh()
        return replace(board.view.value.roster(""), cursor=0)
