"""Printing the stream of `craze events`. It is apart so that the sub-commands start without it."""

import time
from functools import partial

from craze.cli.output.json_lines import json_line
from craze.cli.signals import cancel_on_signal
from craze.cli.stderr import say
from craze.fleet.events.stream import open_events
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from craze.system.units import counted

_say = partial(say, prefix="craze events")


async def print_events(*, json: bool) -> None:
    async with cancel_on_signal(), open_events(_say) as stream:
        _say(f"watching {counted(stream.sessions, 'running session')}")
        async for told in stream.events:
            plain = f"{time.strftime('%H:%M:%S')} {row_text(told.line, 300)}\n"
            await write_stdout(json_line(told.event) if json else plain)
