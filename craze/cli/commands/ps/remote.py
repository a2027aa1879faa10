"""`craze ps` with a fleet flag, for other machines. Each keeps its own records, so each answers."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import trio

from actors import fan_out
from craze.cli.output.json_lines import json_line
from craze.cli.stderr import say
from craze.client.machines.machine import Machine
from craze.client.machines.ssh import run_craze
from craze.client.transport import Unreachable
from craze.errors import Failure
from craze.system.terminal_text import strip_controls
from protocol import json_text

ANSWER_SECONDS = 60  # `--wide` runs git for every session.


async def list_there(machine: Machine, words: Sequence[str], *, json: bool) -> str:
    """What `craze ps` prints on that machine, made inert. Raises `Failure`."""
    assert machine.route
    with machine.named_in_errors():
        with trio.move_on_after(ANSWER_SECONDS):
            output = await run_craze(machine.route, ["ps", *words])
            return (
                json_line(_document(output))
                if json
                else strip_controls(output.decode(errors="replace"))
            )
        raise Unreachable(f"no answer in {ANSWER_SECONDS} s")


async def list_everywhere(
    machines: Sequence[Machine], ask: Callable[[Machine], Awaitable[str]], *, json: bool
) -> str:
    """One listing after another. A machine that fails is one line, and hides no other."""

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
        return {"sessions": list(json_text.loads(output)["sessions"])}
    except (ValueError, TypeError, KeyError):
        raise Unreachable("its answer is no list of sessions") from None
