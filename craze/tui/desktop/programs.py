"""Running a small program for what it prints."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress

import trio

from craze.system.child import open_group
from protocol.text import MIB


async def output_of(
    argv: Sequence[str], *, cwd: str | None = None, seconds: float = 3, limit: int = 32 * MIB
) -> bytes | None:
    """Its output, cut soon after `limit`. None if it is missing, fails or takes too long."""
    with trio.move_on_after(seconds), suppress(OSError):
        async with open_group(argv, cwd=cwd, stdout=subprocess.PIPE, grace=0.2) as process:
            assert process.stdout
            output = bytearray()
            async for data in process.stdout:
                output += data
                if len(output) > limit:
                    return bytes(output)
            return bytes(output) if await process.wait() == 0 else None
    return None
