"""Dialers, which open a stream to a host or a hub. Callers cannot tell a socket from SSH."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import TypeAlias

import trio

from craze.errors import Failure
from craze.store.ssh_agent import repair_ssh_links
from craze.system.sockets import dial

Dialer: TypeAlias = Callable[[], AbstractAsyncContextManager[trio.abc.Stream]]
"""Each call opens a fresh stream to the endpoint, or raises `Unreachable`."""


class Unreachable(Failure):
    """There is no connection, or it has ended. The text is only the reason, and names nobody."""


def socket_dialer(path: str | Path) -> Dialer:
    @asynccontextmanager
    async def connect() -> AsyncIterator[trio.abc.Stream]:
        repair_ssh_links()
        try:
            stream = await dial(Path(path))
        except OSError as error:
            raise Unreachable(error.strerror or str(error)) from None
        async with stream:
            yield stream

    return connect
