"""How things stood as the session started: the date, and the state of the repository."""

import subprocess
from contextlib import suppress
from datetime import date

import trio

from actors import fan_out
from craze.agents.native.context.parent_dirs import repository_root
from craze.agents.native.tools.environment import ToolEnvironment
from craze.system.child import open_group
from protocol.text import KIB, truncate_bytes

_SECONDS = 5
_ANSWER_BYTES = 2 * KIB
_GIT = ("git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "color.ui=never")
_QUESTIONS = {
    "Branch": "branch --show-current",
    "Default branch": "symbolic-ref --short refs/remotes/origin/HEAD",
    "Uncommitted changes": "status --short --no-branch",
    "Recent commits": "log --oneline --no-show-signature -5",
}


async def snapshot(place: ToolEnvironment) -> str:
    rows = [f"Date: {date.today().isoformat()}"]
    if repository_root(place.workspace):
        answers = await fan_out(lambda words: _git(words, place), _QUESTIONS.values(), limit=4)
        for question, answer in zip(_QUESTIONS, answers, strict=True):
            rows += [f"{question}:\n{answer}"] if answer else []
    return "\n\n".join(rows)


async def _git(words: str, place: ToolEnvironment) -> str:
    """What it prints in time. Nothing, if git is missing or has no answer."""
    said = bytearray()
    with trio.move_on_after(_SECONDS), suppress(OSError):
        async with open_group(
            place.confine([*_GIT, *words.split()]),
            cwd=place.workspace,
            env=place.environment(),
            stdout=subprocess.PIPE,
            watcher=place.groups,
        ) as git:
            assert git.stdout
            while len(said) < 32 * KIB and (data := await git.stdout.receive_some()):
                said += data
    return truncate_bytes(
        place.redactor.text(said.decode(errors="replace").rstrip()), _ANSWER_BYTES
    )
