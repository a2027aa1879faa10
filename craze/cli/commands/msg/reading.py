"""Printing a stream of messages, for `craze msg inbox` and `sub`."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import trio
from cyclopts import Parameter

from craze.cli.flags.checks import exclusive
from craze.cli.output.json_lines import json_line
from craze.cli.signals import cancel_on_signal
from craze.client.find import checked_token
from craze.errors import Failure
from craze.store.message_rules import InboxMessage, described_sender
from craze.store.messages import acknowledge, read_position, read_stream
from craze.system.stdio import write_stdout
from craze.system.terminal_text import strip_controls

POLL_SECONDS = 0.2


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ReadFlags:
    all_: Annotated[bool, Parameter(name=["--all", "-a"], help="Those already read too.")] = False
    ack: Annotated[bool, Parameter(help="Mark what is printed as read.")] = False
    wait: Annotated[
        bool, Parameter(name=["--wait", "-w"], help="If there is none, wait for one.")
    ] = False
    follow: Annotated[
        bool, Parameter(name=["--follow", "-F"], help="Go on printing them as they come.")
    ] = False
    thread: Annotated[str, Parameter(help="Only this thread's.", metavar="ID")] = ""
    json: Annotated[bool, Parameter(help="Print each as a line of JSON.")] = False


NO_READ_FLAGS = ReadFlags()


async def print_stream(reader: str, stream: str, flags: ReadFlags) -> None:
    exclusive(wait=flags.wait, follow=flags.follow)
    exclusive(ack=flags.ack, thread=flags.thread)  # A read position cannot skip other threads.
    if flags.thread:
        checked_token(flags.thread, "--thread")
    async with cancel_on_signal() as scope:
        await _print_pages(reader, stream, flags)
    if scope.cancelled_caught and not flags.follow:
        raise Failure("interrupted")


def plain_message(message: InboxMessage) -> str:
    """The body is behind a bar, so that it cannot pass for another message."""
    head = [message.id, message.created_at[:19] + "Z", f"from {described_sender(message)}"]
    if message.thread_id != message.id:
        head.append(f"thread {message.thread_id}")
    if message.no_reply or message.reply_to:
        head.append("no reply wanted" if message.no_reply else f"reply to {message.reply_to}")
    body = [f"  │ {line}".rstrip() for line in strip_controls(message.body).splitlines()]
    return "\n".join(["  ".join(head), *body]) + "\n"


async def _print_pages(reader: str, stream: str, flags: ReadFlags) -> None:
    """A page is marked read only once it is written, so a reader that dies loses none."""
    start = seq = 0 if flags.all_ else await trio.to_thread.run_sync(read_position, reader, stream)
    while True:
        if page := await trio.to_thread.run_sync(
            partial(read_stream, stream, after=seq, thread_id=flags.thread)
        ):
            await write_stdout("".join(map(json_line if flags.json else plain_message, page)))
            seq = page[-1].seq
            if flags.ack:
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(acknowledge, reader, stream, seq)
        elif flags.follow or (flags.wait and seq == start):
            await trio.sleep(POLL_SECONDS)
        else:
            return
