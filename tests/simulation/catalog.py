"""Every simulation, and which of them a seed runs."""

import random
from functools import partial

from tests.simulation.forge.ci_watches import simulate_ci_watch
from tests.simulation.forge.pull_requests import simulate_pull_request
from tests.simulation.forge.runner_pulls import simulate_runner_pull
from tests.simulation.forge.runners import simulate_runners
from tests.simulation.gateways.mcp_gateway import simulate_mcp
from tests.simulation.hub.hub_clients import simulate_hub
from tests.simulation.hub.imports import simulate_imports
from tests.simulation.hub.recoveries import simulate_recovery
from tests.simulation.hub.shared_limits import simulate_shared_limit
from tests.simulation.machines.pool_limits import simulate_pool_limits
from tests.simulation.machines.pools import simulate_pool
from tests.simulation.machines.transfers import simulate_transfers
from tests.simulation.native.turns import simulate_native
from tests.simulation.sessions.budgets import simulate_budgets
from tests.simulation.sessions.family import simulate_family
from tests.simulation.sessions.host import simulate
from tests.simulation.sessions.notifications import simulate_notifications
from tests.simulation.sessions.unattended import simulate_unattended
from tests.simulation.store.saved_sessions import simulate_saved_sessions
from tests.simulation.store.trust import simulate_trust
from tests.simulation.tasks.races import simulate_race
from tests.simulation.tasks.routines import simulate_routine
from tests.simulation.tasks.scheduler import simulate_night
from tests.simulation.web.inbox import simulate_inbox
from tests.simulation.web.new_session import simulate_new_session
from tests.simulation.web.pairing import simulate_pairing
from tests.simulation.web.reviews import simulate_review
from tests.simulation.workspace.branch_sync import simulate_branch_sync
from tests.simulation.workspace.landings import simulate_landings
from tests.simulation.workspace.rewinds import simulate_rewind
from tests.simulation.workspace.sandbox_proxy import simulate_proxy
from tests.simulation.workspace.worktrees import simulate_worktrees

SIMULATIONS = {
    "host": (simulate, 80),
    "unattended": (simulate_unattended, 15),
    "family": (simulate_family, 2),
    "budgets": (simulate_budgets, 2),
    "notifications": (simulate_notifications, 5),
    "editor": (partial(simulate, name="editor"), 12),
    "mcp_gateway": (simulate_mcp, 60),
    "native": (simulate_native, 8),
    "hub_clients": (simulate_hub, 3),
    "recoveries": (simulate_recovery, 2),
    "imports": (simulate_imports, 3),
    "shared_limits": (simulate_shared_limit, 1),
    "scheduler": (simulate_night, 200),
    "races": (simulate_race, 342),
    "routines": (simulate_routine, 15),
    "saved_sessions": (simulate_saved_sessions, 10),
    "trust": (simulate_trust, 40),
    "landings": (simulate_landings, 1),
    "worktrees": (simulate_worktrees, 2),
    "rewinds": (simulate_rewind, 2),
    "branch_sync": (simulate_branch_sync, 1),
    "sandbox_proxy": (simulate_proxy, 130),
    "browser": (partial(simulate, name="browser"), 8),
    "inbox": (simulate_inbox, 2),
    "reviews": (simulate_review, 4),
    "new_session": (simulate_new_session, 3),
    "pairing": (simulate_pairing, 10),
    "pull_requests": (simulate_pull_request, 1),
    "ci_watches": (simulate_ci_watch, 8),
    "runners": (simulate_runners, 15),
    "runner_pulls": (simulate_runner_pull, 4),
    "transfers": (simulate_transfers, 1),
    "pools": (simulate_pool, 6),
    "pool_limits": (simulate_pool_limits, 2),
}
"""Each has its share of every thousand seeds. The slow ones have few."""
_NAMES = [name for name, (_, share) in SIMULATIONS.items() for _ in range(share)]
random.Random(0).shuffle(_NAMES)


def name_of(seed):
    return _NAMES[seed % len(_NAMES)]
