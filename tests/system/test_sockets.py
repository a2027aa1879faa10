import os

import pytest
import trio

from craze.errors import Failure
from craze.system.sockets import bind_listener, dial, peer_uid


@pytest.fixture
def path(runtime_dir):
    return runtime_dir / "a.sock"


async def test_a_private_socket_carries_bytes_and_goes_with_its_listener(path):
    with bind_listener(path) as listener:
        assert path.stat().st_mode & 0o777 == 0o600
        async with await dial(path) as client, await listener.accept() as server:
            await client.send_all(b"hi")
            assert await server.receive_some() == b"hi"
            assert peer_uid(server.socket) == os.geteuid()
    with pytest.raises(FileNotFoundError):
        await dial(path)


async def test_a_successor_keeps_its_file(path):
    first = bind_listener(path)
    with pytest.raises(Failure, match="address already in use"):
        bind_listener(path)
    assert first.is_still_bound()
    path.unlink()
    with bind_listener(path) as second:
        assert not first.is_still_bound()
        first.close()
        assert second.is_still_bound()


async def test_a_long_path_is_refused_by_name(runtime_dir):
    with pytest.raises(Failure, match="limit of 100: set CRAZE_RUNTIME_DIR"):
        bind_listener(runtime_dir / ("x" * 100))


async def test_both_ends_hang_up_on_another_user(path, monkeypatch):
    with bind_listener(path) as listener:
        async with await dial(path) as stranger, trio.open_nursery() as nursery:
            monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
            nursery.start_soon(listener.accept)
            assert await stranger.receive_some() == b""
            nursery.cancel_scope.cancel()
        with pytest.raises(PermissionError, match="another user"):
            await dial(path)
