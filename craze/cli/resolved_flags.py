"""Combines a session's flags with the environment and the config, before anything starts."""

from dataclasses import replace

from craze.agents.providers import (
    ProviderSelection,
    all_providers,
    chosen_agent_bin,
    find_provider,
    refuse_launch,
    resolve_provider,
)
from craze.cli.flags.checks import workspace_path
from craze.cli.flags.launch import SessionFlags
from craze.cli.stderr import say
from craze.store.config import Config, load_config
from craze.store.index import read_index, read_row_to_load
from craze.store.index_rules import IndexRow
from craze.store.index_selection import row_to_continue, rows_to_resume
from craze.system import ids
from protocol.control.launch import LaunchSpec
from protocol.control.spawn import HostRequest
from protocol.frozen import frozen


@frozen
class ResolvedFlags:
    flags: SessionFlags
    config: Config
    choice: ProviderSelection
    spec: LaunchSpec
    """The spec from the flags, with the chosen provider filled in."""
    workspace: str
    agent_bin: str

    def warn(self, prefix: str, *, loading: bool = False) -> None:
        """Print what the user should fix.

        A load ignores the default provider, so it gets no warning about that.
        """
        for line in (*self.config.problems, "" if loading else self.choice.warning):
            if line:
                say(line, prefix)

    def check_provider(self, name: str) -> None:
        """Raise `UsageError` if the flags rule this provider out."""
        if provider := find_provider(name, self.config):
            refuse_launch(provider, self.spec, self.flags.agent_bin)

    def remembers(self, name: str) -> bool:
        """Say whether starting this provider should make it the default."""
        if self.config.broken or (provider := find_provider(name, self.config)) is None:
            return False
        return self.choice.save if name == self.spec.provider else provider.remembered

    def new_request(self) -> HostRequest:
        self.check_provider(self.spec.provider)
        return HostRequest(
            host_id=ids.host_id(),
            workspace=self.workspace,
            spec=self.spec,
            agent_bin=self.agent_bin,
        )

    def row_to_continue(self) -> IndexRow:
        return row_to_continue(read_index(), self.workspace, *self._filters())

    def rows_to_resume(self) -> list[IndexRow]:
        return rows_to_resume(read_index(), self.workspace, *self._filters())

    def row_to_load(self, wanted: str) -> IndexRow:
        return read_row_to_load(wanted, *self._filters())

    def _filters(self) -> tuple[str, set[str]]:
        """Return the provider to look for among saved sessions, and all known providers.

        The first is "" unless `--provider` named one.
        """
        known = {provider.id for provider in all_providers(self.config)}
        return self.spec.provider if self.choice.explicit else "", known


def resolve_flags(flags: SessionFlags, config: Config | None = None) -> ResolvedFlags:
    """Check the flags, and choose the provider and the workspace. Raises `UsageError`."""
    spec, workspace = flags.spec(), workspace_path(flags.workspace)
    config = config or load_config()
    choice = resolve_provider(spec.provider, config)
    spec = replace(spec, provider=choice.provider.id)
    return ResolvedFlags(flags, config, choice, spec, workspace, chosen_agent_bin(flags.agent_bin))
