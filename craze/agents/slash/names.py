"""The names under which commands and skills are offered."""

from collections import Counter
from collections.abc import Iterable, Sequence

from craze.agents.slash.catalog import BUILTIN_NAMES
from craze.agents.slash.entries import SlashEntry
from protocol.control.settings import PluginCommand, PluginsSection
from protocol.frozen import frozen


@frozen
class SlashName:
    entry: SlashEntry
    display: str
    """The bare name if it is free, and else `plugin:name`."""

    @property
    def command(self) -> PluginCommand:
        entry = self.entry
        return PluginCommand(
            entry.plugin, entry.name, self.display, entry.qualified, entry.description, entry.kind
        )

    def answers_to(self, name: str) -> bool:
        return name.lower() in (self.display.lower(), self.entry.qualified.lower())


def make_offers(entries: Iterable[SlashEntry], taken: Iterable[str] | None = ()) -> list[SlashName]:
    """What the user can invoke. The first entry of each `plugin:name` wins.

    `taken` holds the agent's own commands. While those are unknown (`None`), no bare name is safe.
    """
    first: dict[str, SlashEntry] = {}
    for entry in entries:
        first.setdefault(entry.qualified.lower(), entry)
    invocable = [entry for entry in first.values() if entry.user_invocable]
    claims = Counter(
        name.lower() for name in (*BUILTIN_NAMES, *(taken or ()), *(e.name for e in invocable))
    )
    return [
        SlashName(e, e.name if taken is not None and claims[e.name.lower()] == 1 else e.qualified)
        for e in invocable
    ]


def plugins_section(offers: Sequence[SlashName]) -> PluginsSection:
    return PluginsSection(tuple(offer.command for offer in offers))
