"""What a session is started with. All of its access to the outside world comes from here."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import field
from typing import TypeAlias

from actors import Fence
from craze.agents.interface import AgentLaunch, MakeAgent
from craze.store.budget_rules import Allowance, Ledger
from craze.store.earlier_runs import EarlierRuns
from craze.store.journal import Journal
from craze.store.session_rights import RightsFile
from craze.store.turn_results import ResultStore
from craze.store.usage_limits import UsageLimitStore
from craze.system.redaction import NO_KEYS, Redactor
from craze.workspace.checkpoints.interface import Checkpointer
from craze.workspace.checks import Checks
from protocol.control.events import Event
from protocol.control.launch import LaunchSpec
from protocol.control.session_info import SessionInfo
from protocol.control.settings import Spend
from protocol.control.snapshot import Entry
from protocol.frozen import frozen


@frozen
class Title:
    text: str = ""
    pinned: bool = False
    """The user chose it, so the agent cannot replace it."""


@frozen
class SessionRecord:
    """What the index must keep, so that the session can be loaded later."""

    provider_session_id: str
    spec: LaunchSpec
    title: Title
    first_prompt: str
    provider: str = ""
    spent: Spend | None = field(default=None, compare=False)
    """It is left out of comparisons, or the record would be saved all through a turn."""


SaveRecord: TypeAlias = Callable[[SessionRecord], Awaitable[None]]
"""Raises `Failure` if the record could not be saved."""


@frozen(kw_only=True)
class SessionConfig:
    info: SessionInfo
    """The info before the agent starts, with only the capabilities that the host provides."""
    launch: AgentLaunch
    make_agent: MakeAgent
    needs_restart: Callable[[LaunchSpec, LaunchSpec], bool] = lambda launched, wanted: False
    """Whether the agent must be started again to be held to other limits."""
    obstacle: Callable[[LaunchSpec], str | None] = lambda wanted: ""
    """Why the agent cannot be held to some limits, where that is known beforehand."""
    journal: Journal
    sync_journal: Callable[[], None] = lambda: None
    """Asks for the journal to be put on disk, and does not wait for that."""
    earlier: EarlierRuns = field(default_factory=EarlierRuns)
    """The journals that give a loaded session its transcript, unless the agent replays it."""
    save: SaveRecord | None = None
    rights: RightsFile | None = None
    """Tells other processes what the session may do, for as long as it runs."""
    redactor: Redactor = NO_KEYS
    checkpointer: Checkpointer | None = None
    checks: Checks | None = None
    results: ResultStore | None = None
    """Without a store, results and unsent prompts last only as long as the session runs."""
    ledger: Ledger | None = None
    allowances: tuple[Allowance, ...] = ()
    """The limits of its budgets, as the ledger had them at the start."""
    usage_limits: UsageLimitStore | None = None
    """Without a store, a usage limit fails its turn like any other error."""
    limits_by_model: bool = False
    """Each of the agent's models may belong to another account."""
    fallbacks: tuple[str, ...] = ()
    for_fallback: Callable[["SessionConfig", LaunchSpec], "SessionConfig"] = lambda old, _: old
    """Makes the config for another provider. It blocks, and raises `Failure`."""
    brief: Callable[[Sequence[Entry], str], str] = lambda _, task: task
    """Puts the conversation so far before a fallback's first prompt."""
    branch: Callable[[], str] = lambda: ""
    """The branch that the workspace is on now."""
    title: Title = field(default_factory=Title)
    preface: tuple[Event, ...] = ()
    """Events to log once the start has succeeded, and so after any history."""
    one_shot: bool = False
    """For `craze prompt`: nobody answers questions, and a turn cut short empties the queue."""
    pace: Callable[[], Awaitable[None]] | None = None
    """Awaited before each of the agent's batches, for a reader that must miss none."""
    wakes: Fence = field(default_factory=Fence)
    """The host's fence, which admits the turns that the agent starts by itself."""
    clock: Callable[[], float] = time.time
