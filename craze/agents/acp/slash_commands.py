"""The session's slash commands: the agent's own, and the plugins and skills found on disk."""

from collections.abc import Callable, Iterable

import trio

from craze.agents.acp.modes import AcpModes
from craze.agents.report_batch import ReportBatch
from craze.agents.slash.catalog import MOST_ROWS, slash_section
from craze.agents.slash.entries import SlashEntry
from craze.agents.slash.expansion import (
    SlashName,
    assign_names,
    expand,
    invocations,
    plugins_section,
)
from protocol.acp.calls import readable
from protocol.control.events import Expansion, MetaEvent
from protocol.control.settings import AgentCommand, CommandsSection, Delta
from protocol.frozen import frozen
from protocol.text import KIB, truncate_bytes

CATALOG_SECONDS = 5


@frozen
class OnDisk:
    plugins: tuple[SlashEntry, ...] = ()
    """The plugins' commands and skills, which craze expands itself."""
    skills: tuple[SlashEntry, ...] = ()
    """The skills that craze only lists, because the agent expands them."""


class AcpSlashCommands:
    def __init__(self, reports: ReportBatch, modes: AcpModes, tasks: trio.Nursery) -> None:
        self._reports, self._modes, self._tasks = reports, modes, tasks
        self.scan: Callable[[], OnDisk] | None = None
        """Finds what is on disk. A dialect sets it, and it runs in a thread."""
        self._on_disk = OnDisk()
        self._own: tuple[AgentCommand, ...] = ()
        self._own_known, self._waited = trio.Event(), False
        self._scan_is_due = False
        self._scanning = trio.Lock()
        self._reported: Delta | None = None

    def install(self) -> Delta:
        """Return all the commands, for the first report. No change is reported before this."""
        self._reported = self._now()
        return self._reported

    def set_own(self, listed: Iterable[object]) -> None:
        """Record the commands that the agent itself has listed."""
        commands = readable(AgentCommand, listed)[:MOST_ROWS]
        self._own = tuple(
            AgentCommand(c.name, truncate_bytes(c.description, KIB)) for c in commands
        )
        self._own_known.set()
        self._publish()
        self.rescan_soon()

    def rescan_soon(self) -> None:
        if self.scan and not self._scan_is_due:
            self._scan_is_due = True
            self._tasks.start_soon(self.rescan)

    async def rescan(self) -> None:
        if self.scan:
            async with self._scanning:
                self._scan_is_due = False
                self._on_disk = await trio.to_thread.run_sync(self.scan, abandon_on_cancel=True)
            self._publish()
            await self._reports.flush()

    async def expand(self, prompt: str, session_id: str) -> list[Expansion]:
        """Expand the plugin commands that a prompt names.

        A bare name is a plugin's only if the agent has no such command, so the first use of one
        waits a while for the agent's list.
        """
        names = {name.lower() for name, _ in invocations(prompt, anywhere=True)}
        if not names or not self._on_disk.plugins:
            return []
        if not self._waited and any(entry.name.lower() in names for entry in self._on_disk.plugins):
            with trio.move_on_after(CATALOG_SECONDS):
                await self._own_known.wait()
            self._waited = True
            self._publish()
        slash_names = self._slash_names()
        return await trio.to_thread.run_sync(
            lambda: expand(prompt, slash_names, session_id=session_id, anywhere=True),
            abandon_on_cancel=True,
        )

    def _slash_names(self) -> list[SlashName]:
        settled = self._own_known.is_set() or self._waited
        return assign_names(self._on_disk.plugins, [c.name for c in self._own] if settled else None)

    def _now(self) -> Delta:
        plugins = plugins_section(self._slash_names())
        skills = (skill for skill in self._on_disk.skills if skill.user_invocable)
        slash = slash_section(
            modes=self._modes.offered,
            commands=self._own,
            plugins=plugins.plugins,
            skills=(AgentCommand(skill.name, skill.description) for skill in skills),
        )
        return Delta(commands=CommandsSection(self._own), plugins=plugins, slash=slash)

    def _publish(self) -> None:
        if (reported := self._reported) is None or (now := self._now()) == reported:
            return
        self._reported = now
        commands = now.commands if now.commands != reported.commands else None
        plugins = now.plugins if now.plugins != reported.plugins else None
        self._reports.add(MetaEvent(Delta(commands=commands, plugins=plugins, slash=now.slash)))
