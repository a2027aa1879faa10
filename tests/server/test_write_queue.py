"""The write queue over a real socket, where a line may skip the writing task."""

import trio
import trio.testing

from actors import open_tasks
from craze.server.write_queue import WriteQueue
from protocol.text import MIB


def connected_streams():
    return map(trio.SocketStream, trio.socket.socketpair())


async def test_lines_keep_their_order_when_the_socket_takes_only_a_part():
    ours, theirs = connected_streams()
    queue, lines = WriteQueue(), [b"first\n", b"x" * 4 * MIB + b"\n", b"last\n"]
    async with ours, theirs, open_tasks() as tasks:
        tasks.start_soon(queue.write_to, ours)
        await trio.testing.wait_all_tasks_blocked()
        queue.put_now(lines[0])
        assert queue.backlog == 0
        queue.put_now(lines[1])
        received = await theirs.receive_some(MIB)  # The socket has room again.
        queue.put_now(lines[2])
        while len(received) < sum(map(len, lines)):
            received += await theirs.receive_some(MIB)
        await queue.flush()
    assert received == b"".join(lines)


async def test_a_line_for_a_peer_that_is_gone_ends_the_writing():
    ours, theirs = connected_streams()
    queue = WriteQueue()
    async with ours, trio.open_nursery() as writer:
        writer.start_soon(queue.write_to, ours)
        await trio.testing.wait_all_tasks_blocked()
        await theirs.aclose()
        queue.put_now(b"lost\n")
    assert queue.backlog == len(b"lost\n")
