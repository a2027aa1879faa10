"""A host that has run out of file descriptors."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import trio
import trio.testing

from actors import open_supervisor
from craze.server.listener import SpareDescriptor, listen
from craze.system.sockets import bind_listener
from protocol import jsonrpc
from protocol.control.errors import Refusal
from tests.support.descriptors import descriptors_all_taken

HELLO = jsonrpc.frame(jsonrpc.Request("7", "hello", {}))


@asynccontextmanager
async def listening(runtime_dir):
    """Yields a client for each of three calls. One that is accepted reads `welcome`."""

    async def accept(stream):
        async with stream:
            await stream.receive_some()
            await stream.send_all(b"welcome")

    async def call(line=HELLO):
        await (client := unused.pop()).connect(str(listener.path))
        await client.send(line)
        return client

    with bind_listener(runtime_dir / "host.sock") as listener:
        clients = [trio.socket.socket(trio.socket.AF_UNIX) for _ in range(3)]
        unused = clients.copy()
        endpoint = SimpleNamespace(listener=listener, is_listed=True)
        async with open_supervisor() as tree:
            await tree.start("listener", listen, endpoint, accept, pytest.fail, SpareDescriptor())
            await trio.testing.wait_all_tasks_blocked()
            yield call
        for client in clients:
            client.close()


@pytest.mark.parametrize("first", [HELLO, b"not json\n", b"half a line"])
async def test_clients_are_told_why_until_the_shortage_ends(autojump_clock, runtime_dir, first):
    async with listening(runtime_dir) as call:
        with descriptors_all_taken():
            await call(first)
            answer = jsonrpc.parse(await (await call()).recv(4096))
        assert await (await call()).recv(4096) == b"welcome"
    refusal = Refusal.from_error(answer.error)
    assert (answer.id, refusal.code, refusal.reason) == ("7", "unavailable", "busy")
    assert str(refusal) == "the host cannot take a client: too many open files"


async def test_a_short_shortage_only_keeps_a_client_waiting(autojump_clock, runtime_dir):
    async with listening(runtime_dir) as call:
        with descriptors_all_taken():
            client = await call()
            await trio.sleep(0.9)
        assert await client.recv(4096) == b"welcome"
