"""Deciding whether an agent that may change nothing needs a read-only sandbox to keep to that."""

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
    provider: Provider, launch: AgentLaunch, config: Config, approvals: ApprovalModes | None
) -> AgentLaunch | None:
    """Return `launch` with a read-only sandbox, if it may change nothing and might not ask.

    None means that the agent's own approvals keep the limit. `approvals` is None for an agent that
    craze does not know. Raises `AgentFailed` if the sandbox is needed and cannot be set up.
    """
    if not only_reads(launch.spec) or (provider.asks and approvals is None):
        return None
    return await trio.to_thread.run_sync(_confined, provider, launch, config, approvals)


def _confined(
    provider: Provider, launch: AgentLaunch, config: Config, approvals: ApprovalModes | None
) -> AgentLaunch | None:
    rules = next(_allow_rules(provider, launch, approvals), None) if approvals else None
    if approvals and approvals.asks and (approvals.holds or provider.asks) and not rules:
        return None
    from craze.agents.sandbox import read_only_sandbox  # It is slow to load, and seldom needed.

    try:
        return replace(launch, sandbox=read_only_sandbox(provider, launch, config))
    except Failure as failure:
        if approvals is None:
            why = "which is not known to ask before a change"
        elif rules:
            why = f"which does what {display_path(rules)} allows without asking"
        elif not approvals.asks:
            why = "which never asks for permission"
        else:
            return None
        flag = limit_flag(launch.spec)
        raise AgentFailed(f"{cannot_keep(provider, flag, why)}, and {failure}") from None


def _allow_rules(
    provider: Provider, launch: AgentLaunch, approvals: ApprovalModes
) -> Iterator[Path]:
    """The agent's settings files that let it do something without asking."""
    if (where := approvals.allow_rules) is None:
        return
    environ = {**(launch.environ or os.environ), **provider.env}
    own = environ.get(where.variable) or str(home_directory() / where.home)
    folders = (launch.workspace, *launch.workspace.parents) if where.project else ()
    for folder in (own, *(str(each / where.project) for each in folders)):
        for name in iglob(f"{escape(folder)}/{where.files}"):  # noqa: PTH207 - It never raises.
            with suppress(OSError):  # Then the agent cannot read it either.
                if re.search(where.pattern, read_text(Path(name), 16 * MIB)):
                    yield Path(name)
