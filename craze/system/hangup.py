"""Telling a peer that has only stopped writing from one that is gone."""

import os
import select
import socket
import stat

import trio

_LOOK_SECONDS = 0.5


def can_hang_up(descriptor: int) -> bool:
    """Whether `has_hung_up` means anything for it: not for a file, a terminal or TCP."""
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISSOCK(mode):
        return stat.S_ISFIFO(mode)
    with socket.socket(fileno=os.dup(descriptor)) as copy:
        return (copy.family, copy.type) == (socket.AF_UNIX, socket.SOCK_STREAM)


def has_hung_up(descriptor: int) -> bool:
    """Whether the other end of a pipe or a Unix stream socket is closed altogether."""
    poller = select.poll()
    poller.register(descriptor, select.POLLOUT)  # macOS reports nothing for an empty mask.
    return any(
        events & (select.POLLHUP | select.POLLERR | select.POLLNVAL) for _, events in poller.poll(0)
    )


async def wait_for_hangup(stream: trio.abc.Stream) -> None:
    """For a stream that has reached its end. Reading it further would tell nothing new."""
    if not isinstance(stream, trio.SocketStream):
        await trio.sleep_forever()
    while True:  # Trio has no wait for a hang-up alone: the socket stays readable and writable.
        if (descriptor := stream.socket.fileno()) < 0 or has_hung_up(descriptor):
            return
        await trio.sleep(_LOOK_SECONDS)
