"""`craze purge`: remove sessions and all their records, for good."""

import math
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from craze.cli.commands.delete import Children, JsonLines, choose_sessions, print_outcome
from craze.cli.flags.checks import exclusive
from craze.cli.several_sessions import Ids, Labels, collect_failures
from craze.cli.stderr import say
from craze.errors import Failure, UsageError
from craze.fleet.deletion import deepest_first
from craze.fleet.purge import deleted_for, purge_sessions
from craze.fleet.sessions import read_fleet
from craze.store.callers import require_no_limit
from craze.store.config import load_config

_PREFIX = "craze purge"
_say = partial(say, prefix=_PREFIX)


async def purge(
    *ids: Ids,
    label: Labels = (),
    deleted: Annotated[bool, Parameter(help="Every deleted session, in place of ids.")] = False,
    expired: Annotated[bool, Parameter(help="Those deleted for longer than purge_after.")] = False,
    children: Children = False,
    force: Annotated[bool, Parameter(help="Also lose uncommitted and unmerged work.")] = False,
    json: JsonLines = False,
) -> None:
    if deleted and (ids or children):
        raise UsageError("--deleted takes neither ids nor --children")
    exclusive(expired=expired, force=force)
    if expired and (ids or label or deleted or children):
        raise UsageError("--expired chooses the sessions by itself")
    if not expired:  # The user's own config chose the expired ones, so anyone may purge them.
        require_no_limit("purge")
    fleet = read_fleet()
    with collect_failures(_PREFIX) as failures:
        if ids or label or not (deleted or expired):
            sessions = choose_sessions(
                fleet, ids, label, failures.append, children=children, deleted=deleted or None
            )
        elif not (sessions := deepest_first(fleet, deleted_for(fleet, _age() if expired else 0))):
            _say("no expired sessions" if expired else "no deleted sessions")
            return
        await purge_sessions(
            fleet,
            sessions,
            lambda session, removed: print_outcome(session, "purged", json, removed),
            failures.append,
            _say,
            force=force,
        )


def _age() -> float:
    if math.isinf(seconds := load_config().purge_after):
        raise Failure("config.toml sets no purge_after")
    return seconds
