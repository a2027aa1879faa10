"""How a connection through the proxy ends, over TCP in memory."""

from contextlib import asynccontextmanager

import pytest
import trio

from actors import open_tasks
from craze.store.host_patterns import HostPattern
from craze.workspace.sandbox.network import Network
from craze.workspace.sandbox.proxy import _proxy
from tests.simulation.harness import simulation
from tests.simulation.tcp import connected_ends, modelled_network, read_head


@asynccontextmanager
async def tunnel(seconds_to_connect=0):
    """Yields the proxy's status, the client's end and the server's."""
    (client, accepted), (dialled, server) = connected_ends(), connected_ends()

    async def dial(*_):
        await trio.sleep(seconds_to_connect)
        return dialled

    async def serve():
        async with accepted:
            await _proxy(Network((HostPattern("ok.test"),)), print, accepted)

    with simulation("proxy", 0), modelled_network(lambda *_: ["198.51.100.1"], dial):
        async with open_tasks() as tasks:
            tasks.start_soon(serve)
            await client.send_all(b"CONNECT ok.test:443 HTTP/1.1\r\nHost: ok.test\r\n\r\n")
            yield (await read_head(client))[0].split()[1], client, server


async def test_a_server_that_never_connects_is_a_timeout(autojump_clock):
    async with tunnel(seconds_to_connect=100) as (status, *_):
        assert (status, trio.current_time()) == ("504", 60)


@pytest.mark.parametrize("order", [1, -1])
async def test_one_side_sends_on_after_the_other_has_ended(autojump_clock, order):
    async with tunnel() as (_, *ends):
        ended, other = ends[::order]
        await ended.send_eof()
        assert await other.receive_some() == b""
        for _ in range(3):
            await trio.sleep(299)
            await other.send_all(b"more")
            assert await ended.receive_some() == b"more"


@pytest.mark.parametrize("order", [1, -1])
async def test_a_reset_is_passed_on(autojump_clock, order):
    async with tunnel() as (_, *ends):
        cut, other = ends[::order]
        await cut.send_all(b"half")
        cut.close(reset=True)
        assert await other.receive_some() == b"half"
        with pytest.raises(trio.BrokenResourceError):
            await other.receive_some()


async def test_a_hung_server_is_dropped_once_its_client_has_left(autojump_clock):
    async with tunnel() as (_, client, server):
        await trio.sleep(3600)
        assert not server.peer.is_closed
        client.close()
        await trio.sleep(301)
        assert server.peer.is_closed
