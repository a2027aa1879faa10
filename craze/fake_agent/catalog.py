"""Finds a script by name. To start quickly, it imports families of scripts only until it does."""

from collections.abc import Iterator
from importlib import import_module

from craze.fake_agent.agent import Script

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
