import pytest

from tests.support.wire import scenario, scenario_names
from tests.support.wire_player import recorded_host


@pytest.mark.parametrize(
    "number", ["01", "02", "04", "05", "07", "08", "09", "10", "11", "14", "17", "27"]
)
async def test_the_host_plays_its_part(number, autojump_clock):
    (name,) = (name for name in scenario_names() if name.startswith(number))
    steps = scenario(name)
    options = steps[0].body if steps[0].direction == "host" else {}
    async with recorded_host(options) as player:
        assert await player.play(steps) == []
        assert [await client.read_rest() for client in player.clients.values()] == [[]] * len(
            player.clients
        )
