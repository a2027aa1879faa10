"""`--machine auto`: choosing the machine that has most room for one more session."""

from collections.abc import Callable, Sequence

import trio

from actors import fan_out
from craze.client.machines.machine import Machine
from craze.client.machines.transfer import ask_machine
from craze.errors import Failure
from protocol.text import MIB
from protocol.transfer import GetRoom, Room

_ANSWER_SECONDS = 15
_AT_ONCE = 32
_SESSION_BYTES = 512 * MIB
_SESSION_CORES = 0.5
"""What an agent and its commands are taken to need."""


def sessions_that_fit(room: Room) -> float:
    """The load takes a minute to show a new session, so each running one counts at once."""
    idle_cores = room.cores - max(room.load, room.sessions * _SESSION_CORES)
    return min(idle_cores / _SESSION_CORES, room.free_bytes / _SESSION_BYTES)


async def machine_with_most_room(
    machines: Sequence[Machine], warn: Callable[[str], object]
) -> Machine:
    """Ask all at once. `warn` hears of each that does not answer. Raises `Failure` if none does."""

    async def measure(machine: Machine) -> Room | None:
        try:
            with trio.move_on_after(_ANSWER_SECONDS):
                return await ask_machine(machine, GetRoom(), Room)
            warn(f"machine {machine.name}: no answer in {_ANSWER_SECONDS} s")
        except Failure as failure:
            warn(str(failure))
        return None

    if not machines:
        raise Failure("--machine auto chooses among [machines], and the config has none")
    answers = zip(machines, await fan_out(measure, machines, limit=_AT_ONCE), strict=True)
    if not (rooms := {machine: room for machine, room in answers if room}):
        raise Failure("none of the machines answered")
    return max(rooms, key=lambda each: (sessions_that_fit(rooms[each]), -rooms[each].sessions))
