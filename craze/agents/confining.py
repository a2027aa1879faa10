"""Confining an agent that may change nothing, where it would not keep to that by itself."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from glob import escape, iglob
from pathlib import Path

import trio

from craze.agents.interface import AgentFailed, AgentLaunch
from craze.agents.permission_levels import ApprovalModes, cannot_keep, limit_flag, only_reads
from craze.agents.provider import Provider
from craze.errors import Failure
from craze.store.config import Config
from craze.store.paths import display_path
from craze.system.environment import home_directory
from craze.system.files import read_text
from protocol.text import MIB


async def confined_launch(
    provider: Provider, launch: AgentLaunch, config: Config, guard: ApprovalModes | None
) -> AgentLaunch | None:
    """`launch` in a read-only sandbox, or None if the agent's own approvals are to keep the limit.

    `guard` is None for an agent that was never checked. Raises `AgentFailed` if the agent needs
    the sandbox and none can be set up.
    """
    if not only_reads(launch.spec) or (provider.asks and guard is None):
        return None
    return await trio.to_thread.run_sync(_confined, provider, launch, config, guard)


def _confined(
    provider: Provider, launch: AgentLaunch, config: Config, guard: ApprovalModes | None
) -> AgentLaunch | None:
    rules = next(_allow_rules(provider, launch, guard), None) if guard else None
    if guard and guard.asks and (guard.holds or provider.asks) and not rules:
        return None
    from craze.agents.sandboxing import read_only_sandbox

    try:
        return replace(launch, sandbox=read_only_sandbox(provider, launch, config))
    except Failure as failure:
        if guard is None:
            why = "which is not known to ask before a change"
        elif rules:
            why = f"which does what {display_path(rules)} allows without asking"
        elif not guard.asks:
            why = "which never asks for permission"
        else:
            return None
        flag = limit_flag(launch.spec)
        raise AgentFailed(f"{cannot_keep(provider, flag, why)}, and {failure}") from None


def _allow_rules(provider: Provider, launch: AgentLaunch, guard: ApprovalModes) -> Iterator[Path]:
    """The agent's settings files that let it do something without asking."""
    if (where := guard.allow_rules) is None:
        return
    environ = {**(launch.environ or os.environ), **provider.env}
    own = environ.get(where.variable) or str(home_directory() / where.home)
    folders = (launch.workspace, *launch.workspace.parents) if where.project else ()
    for folder in (own, *(str(each / where.project) for each in folders)):
        for name in iglob(f"{escape(folder)}/{where.files}"):  # noqa: PTH207 - It never raises.
            with suppress(OSError):  # Then the agent cannot read it either.
                if re.search(where.pattern, read_text(Path(name), 16 * MIB)):
                    yield Path(name)
