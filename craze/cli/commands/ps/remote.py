"""The listings that `craze ps` gets by running itself on other machines."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import trio

from actors import fan_out
from craze.cli.output.json_lines import json_line
from craze.cli.stderr import say
from craze.client.machines.link import run_craze
from craze.client.machines.machine import Machine
from craze.client.transport import Unreachable
from craze.errors import Failure
from craze.system.terminal_text import strip_controls
from protocol import json_text

_REMOTE_DETAILS_SECONDS = 60  # `--wide` runs git for every session.


async def list_remote(
    machine: Machine, words: Sequence[str], *, json: bool, command: str = "ps"
) -> str:
    """Run `craze ps` or `ls` on another machine, and return its output without control codes.

    A listing with details needs that machine's own records, so its hub alone cannot answer. Raises
    `Failure`.
    """
    assert machine.route
    with machine.named_in_errors():
        with trio.move_on_after(_REMOTE_DETAILS_SECONDS):
            output = await run_craze(machine.route, [command, *words])
            return (
                json_line(_document(output))
                if json
                else strip_controls(output.decode(errors="replace"))
            )
        raise Unreachable(f"no answer in {_REMOTE_DETAILS_SECONDS} s")


async def list_everywhere(
    machines: Sequence[Machine], ask: Callable[[Machine], Awaitable[str]], *, json: bool
) -> str:
    """Join the listings of several machines. A machine that fails costs one line on stderr."""

    async def attempt(machine: Machine) -> tuple[str, str | Failure]:
        try:
            return machine.name, await ask(machine)
        except Failure as failure:
            say(str(failure), "craze ps")
            return machine.name, failure

    answers = await fan_out(attempt, machines, limit=len(machines))
    if json:
        return json_line({"machines": [{"machine": name, **_body(got)} for name, got in answers]})
    return "\n".join(f"{name}:\n{got}" for name, got in answers if isinstance(got, str))


def _body(answer: str | Failure) -> dict[str, Any]:
    if isinstance(answer, Failure):
        return {"error": {"message": str(answer)}}
    return _document(answer.encode())


def _document(output: bytes) -> dict[str, Any]:
    try:
        document = json_text.loads(output)
        return {**document, "sessions": list(document["sessions"])}
    except (ValueError, TypeError, KeyError):
        raise Unreachable("its answer is no list of sessions") from None
