"""`--machine auto`, among machines that answer, hang or fail."""

import pytest
import trio

from craze.client.connection import ConnectionLost
from craze.client.machines import transfer
from craze.client.machines.machine import Machine
from craze.client.machines.room import machine_with_most_room
from craze.errors import Failure
from craze.store.config_tables import MachineConfig
from protocol.codec import encode
from protocol.transfer import Room


@pytest.fixture
def choose(monkeypatch):
    async def link(route, words, request):
        await trio.sleep({"hangs": 3600, "8": 14}.get(route.ssh, 1))
        if route.ssh == "fails":
            raise ConnectionLost("no route")
        if route.ssh == "babbles":
            return b"welcome"
        return encode(Room(cores=int(route.ssh), load=0, free_bytes=2**40, sessions=0))

    monkeypatch.setattr(transfer, "run_craze", link)
    return lambda names, warn: machine_with_most_room(
        [Machine(name, MachineConfig(ssh=name)) for name in names.split()], warn
    )


async def test_the_largest_that_answers_in_time_is_chosen(choose, autojump_clock):
    warnings, began = [], trio.current_time()
    chosen = await choose("hangs 2 fails 8 babbles 4", warnings.append)
    assert (chosen.name, trio.current_time() - began) == ("8", 15)
    named = sorted(line.partition(":")[0] for line in warnings)
    assert named == ["machine babbles", "machine fails", "machine hangs"]


async def test_no_machine_is_chosen_if_none_answers(choose, autojump_clock):
    with pytest.raises(Failure, match="none of the machines answered"):
        await choose("hangs fails", print)
