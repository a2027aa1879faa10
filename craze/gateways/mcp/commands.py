"""Runs a `craze` command for a tool, and turns what it prints into the tool's result."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import trio
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent

from craze.system.files import os_error_text
from craze.system.interpreter import module_command
from protocol import json_text
from protocol.frozen import frozen

_RESULT_EXITS = (0, 3, 4, 5)
"""A turn that failed, asks or still runs is a result like any other, with its `status`."""


@frozen
class CommandOutput:
    stdout: bytes
    notes: str
    """What the command said on stderr, such as that a new session's rights were tightened."""


def flags(**values: str | int | bool | None) -> list[str]:
    """Make a flag of each value that is given. The `=` keeps a value from being read as a flag."""
    named = {f"--{name.strip('_').replace('_', '-')}": value for name, value in values.items()}
    return [
        flag if value is True else f"{flag}={value}"
        for flag, value in named.items()
        if value is not None and value is not False and value != ""
    ]


async def run_command(words: Sequence[str], prompt: str = "") -> CommandOutput:
    """Run `craze` with a prompt on its stdin. Raises `ToolError` with the line of a failure."""
    if any("\0" in word for word in words):
        raise ToolError("an argument holds a NUL character")
    # A signal that `wait --from` can catch cancels its turn. A caller that gives up or exits must
    # leave the turn running, so that command is killed, and is outside the caller's process group.
    is_wait = words[0] == "wait"
    try:
        done = await trio.run_process(
            [*module_command("craze"), *words],
            stdin=prompt.encode(errors="replace"),
            capture_stdout=True,
            capture_stderr=True,
            check=False,
            start_new_session=is_wait,
            deliver_cancel=_kill if is_wait else None,
        )
    except OSError as error:
        raise ToolError(f"cannot run craze: {os_error_text(error)}") from None
    return _output_of(done)


async def _kill(process: trio.Process) -> None:
    with suppress(OSError):
        process.kill()


def _output_of(done: subprocess.CompletedProcess[bytes]) -> CommandOutput:
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode not in _RESULT_EXITS:
        raise ToolError(said or f"craze ended with status {done.returncode}")
    return CommandOutput(done.stdout, said)


async def json_command(words: Sequence[str], prompt: str = "") -> CallToolResult:
    """Run a command with `--json`, and give its object as the result."""
    output = await run_command([words[0], "--json", *words[1:]], prompt)
    return json_result(json_text.loads(output.stdout), output.notes)


def json_result(document: dict[str, Any], notes: str) -> CallToolResult:
    """The object goes as text too, because many clients show their model nothing else."""
    result = text_result(json_text.dumps(document).decode(), notes)
    result.structured_content = document
    return result


def text_result(*texts: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=text) for text in texts if text])
