"""Folding a settings delta into the settings."""

from dataclasses import fields, replace
from typing import Any

from protocol.control.settings import (
    CommandsSection,
    ConfigSection,
    PluginsSection,
    Sections,
    SendNowSection,
    SlashSection,
    UnsentSection,
)
from protocol.control.snapshot import Settings, TruncatedSections

_EMPTY = (
    "",
    ConfigSection(),
    CommandsSection(),
    PluginsSection(),
    SlashSection(),
    SendNowSection(),
    UnsentSection(),
)


def with_sections(settings: Settings, delta: Sections) -> Settings:
    """Replace each section that `delta` has. An empty one becomes absent, as in a snapshot."""
    present = {f.name: new for f in fields(Sections) if (new := getattr(delta, f.name)) is not None}
    if delta.catalog and settings.catalog and delta.catalog.revision < settings.catalog.revision:
        del present["catalog"]
    sections: dict[str, Any] = {k: None if new in _EMPTY else new for k, new in present.items()}
    return flagged(replace(settings, **sections), dict.fromkeys(present, False))


def flagged(settings: Settings, truncated: dict[str, bool]) -> Settings:
    """Set or clear the `truncated` flags of some sections."""
    old = vars(settings.truncated or TruncatedSections())
    flags = {name: truncated.get(name, was) for name, was in old.items()}
    return replace(settings, truncated=TruncatedSections(**flags) if any(flags.values()) else None)
