"""The system prompts, and what is read once for them: instructions, skills, the date and git."""

import platform
import subprocess
from contextlib import suppress
from datetime import date

import trio

from actors import fan_out
from craze.agents.native.context.commands import find_entries, named_for_model, skills_listing
from craze.agents.native.context.instructions import InstructionReader, as_blocks
from craze.agents.native.context.personas import Persona, find_personas
from craze.agents.native.parent_dirs import project_dirs
from craze.agents.native.prompts import prompt_text
from craze.agents.native.tools.environment import ToolEnvironment
from craze.agents.slash.catalog import MOST_ROWS
from craze.agents.slash.entries import SlashEntry
from craze.store.config import ClaudeCompat
from craze.system.child import open_group
from craze.system.environment import home_directory
from craze.workspace.repository import find_repository
from protocol.frozen import frozen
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


async def snapshot(env: ToolEnvironment) -> str:
    """Describe the date and the state of the repository, as they are when the session starts."""
    rows = [f"Date: {date.today().isoformat()}"]
    if find_repository(env.workspace):
        answers = await fan_out(lambda words: _git(words, env), _QUESTIONS.values(), limit=4)
        for question, answer in zip(_QUESTIONS, answers, strict=True):
            rows += [f"{question}:\n{answer}"] if answer else []
    return "\n\n".join(rows)


async def _git(words: str, env: ToolEnvironment) -> str:
    """What a git command prints within a few seconds. Empty if git is missing or fails."""
    said = bytearray()
    with trio.move_on_after(_SECONDS), suppress(OSError):
        async with open_group(
            env.confine([*_GIT, *words.split()]),
            cwd=env.workspace,
            env=env.variables(),
            stdout=subprocess.PIPE,
            watcher=env.groups,
        ) as git:
            assert git.stdout
            while len(said) < 32 * KIB and (data := await git.stdout.receive_some()):
                said += data
    return truncate_bytes(env.redactor.text(said.decode(errors="replace").rstrip()), _ANSWER_BYTES)


@frozen
class SystemContext:
    surroundings: str
    """The text after the role in every system prompt. What changes most is last, for the cache."""
    entries: list[SlashEntry]
    personas: dict[str, Persona]
    problems: list[str]

    def system_prompt(self, persona: Persona | None = None) -> str:
        """The system prompt of the main conversation, or with `persona` of a sub-agent."""
        role = prompt_text("subagent", role=persona.role) if persona else prompt_text("system")
        return f"{role}\n\n{self.surroundings}"


async def read_system_context(env: ToolEnvironment, compat: ClaudeCompat) -> SystemContext:
    at_start = await snapshot(env)
    return await trio.to_thread.run_sync(_read, env, compat, at_start, abandon_on_cancel=True)


def _read(env: ToolEnvironment, compat: ClaudeCompat, at_start: str) -> SystemContext:
    dirs, home = project_dirs(env.workspace), home_directory()
    reader = InstructionReader(home, compat, env.redactor.text, env.read_unless_hidden)
    files = as_blocks(reader.read(dirs))
    problems = reader.problems
    entries = find_entries(dirs, home, compat, problems, env.read_unless_hidden)
    rows = skills_listing(named_for_model(entries), problems)
    if len(entries) > MOST_ROWS:
        problems.append(f"the menu shows {MOST_ROWS} commands; the rest work if you type them")
    sections = (
        prompt_text("workspace", workspace=env.workspace, system=platform.system()),
        prompt_text("instructions", files=files) if files else "",
        prompt_text("skills", rows=rows) if rows else "",
        prompt_text("snapshot", facts=at_start),
    )
    surroundings = "\n\n".join(filter(None, sections))
    personas = find_personas(dirs, home, compat, problems, env.read_unless_hidden)
    return SystemContext(surroundings, entries, personas, list(dict.fromkeys(problems)))
