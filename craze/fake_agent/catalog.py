"""Find a script by name, importing no more families of scripts than it takes."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module

TYPE_CHECKING = False  # importing `typing` would slow the start
if TYPE_CHECKING:
    from craze.fake_agent.script import Script

FAMILIES = (
    "replies",
    "demo",
    "tools",
    "asks",
    "lifecycle",
    "loads",
    "streams",
    "options",
    "standard",
    "cursor",
    "grok_turns",
    "grok_subagents",
)


def everything() -> Iterator[tuple[str, Script]]:
    for family in FAMILIES:
        yield from import_module(f"craze.fake_agent.scripts.{family}").SCRIPTS.items()


def find(name: str) -> Script | None:
    return next((script for known, script in everything() if known == name), None)
