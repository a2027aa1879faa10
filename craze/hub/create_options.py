"""`sessions.createOptions`: the providers and recent directories to offer for a new session."""

import os
from collections.abc import Mapping
from contextlib import suppress

from craze.agents.availability import OUTSIDE_LOGIN, ProviderState, provider_states
from craze.agents.providers import find_provider
from craze.client.roster.saved import as_utc
from craze.errors import Failure
from craze.store.config import load_config
from craze.store.index import read_index
from protocol.control.hub import CreateOptions, ProviderOption, RecentDir

RECENT_DIRS = 20


def create_options(environ: Mapping[str, str]) -> CreateOptions:
    """The options for a session with `environ`. This reads the disk, so run it in a thread."""
    config = load_config()
    default = find_provider(config.provider, config)
    return CreateOptions(
        providers=tuple(map(as_option, provider_states(config, agent_bin="", environ=environ))),
        default_provider=default.id if default else "",
        recent_dirs=_recent_dirs(),
    )


def as_option(state: ProviderState) -> ProviderOption:
    fix = state.fix
    if state.reason == OUTSIDE_LOGIN:  # Hosts inherit the hub's login session, not the caller's.
        fix = f'kill {os.getpid()} (no session ends), then run "craze ps" in a terminal on the Mac'
    return ProviderOption(state.id, state.label, state.state, state.reason, fix)


def _recent_dirs() -> tuple[RecentDir, ...]:
    found: dict[str, RecentDir] = {}
    with suppress(Failure):
        for row in read_index():
            wanted = len(found) < RECENT_DIRS and row.cwd not in found and row.cwd.startswith("/")
            if wanted and os.path.isdir(row.cwd):  # noqa: PTH112 - it must not raise
                found[row.cwd] = RecentDir(row.cwd, as_utc(row.updated_at))
    return tuple(found.values())
