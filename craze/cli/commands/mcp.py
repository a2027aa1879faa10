"""`craze mcp`: serve craze's tools to another agent, by MCP on stdin and stdout."""

import os
import signal

from craze.cli.stderr import say


async def mcp() -> None:
    from craze.gateways.mcp.server import build_server  # `--help` does without the SDK.

    if os.isatty(0):
        say("waiting for an MCP client on stdin; an agent's settings start this", "craze mcp")
    # The SDK reads stdin in a thread that no cancel reaches, and there is nothing to clean up.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    await build_server().run_stdio_async()
