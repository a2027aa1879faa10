"""All that is read once as a session opens, and the system prompts that are made of it."""

import platform

import trio

from craze.agents.native.context.commands import find_entries, listing
from craze.agents.native.context.instructions import InstructionReader
from craze.agents.native.context.parent_dirs import chain_of
from craze.agents.native.context.personas import Persona, find_personas
from craze.agents.native.context.snapshot import snapshot
from craze.agents.native.prompts import wording
from craze.agents.native.tools.environment import ToolEnvironment
from craze.agents.slash.entries import SlashEntry
from craze.store.config import ClaudeCompat
from craze.system.environment import home_directory
from protocol.frozen import frozen


@frozen
class SystemContext:
    surroundings: str
    """What follows the role in every system prompt. The parts that change most come last."""
    entries: list[SlashEntry]
    personas: dict[str, Persona]
    problems: list[str]

    def system_prompt(self, persona: Persona | None = None) -> str:
        role = wording("subagent", role=persona.role) if persona else wording("system")
        return f"{role}\n\n{self.surroundings}"


async def read_briefing(place: ToolEnvironment, compat: ClaudeCompat) -> SystemContext:
    at_start = await snapshot(place)
    return await trio.to_thread.run_sync(_read, place, compat, at_start, abandon_on_cancel=True)


def _read(place: ToolEnvironment, compat: ClaudeCompat, at_start: str) -> SystemContext:
    chain, home = chain_of(place.workspace), home_directory()
    reader = InstructionReader(home, compat, place.redactor.text)
    files = "\n\n".join(f'<file path="{i.path}">\n{i.text}\n</file>' for i in reader.read(chain))
    entries = find_entries(chain, home, compat)
    sections = (
        wording("workspace", workspace=place.workspace, system=platform.system()),
        files and wording("instructions", files=files),
        (rows := listing(entries)) and wording("skills", rows=rows),
        wording("snapshot", facts=at_start),
    )
    surroundings = "\n\n".join(filter(None, sections))
    personas = find_personas(chain, home, compat)
    read: list[SlashEntry | Persona] = [*entries, *personas.values()]
    garbled = [
        f"{e.path} is not UTF-8 text, so some characters are lost" for e in read if e.garbled
    ]
    return SystemContext(surroundings, entries, personas, [*reader.problems, *garbled])
