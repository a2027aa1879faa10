"""The parts that make up a session's state, and `assemble`, which starts its children."""

from dataclasses import dataclass

from actors import Latest, Ref, Reply, Supervisor
from craze.session.agent_manager import AgentManager
from craze.session.asks import AskRegistry
from craze.session.budget_account import BudgetAccount, LedgerWriter
from craze.session.budget_guard import BudgetGuard
from craze.session.check_runner import CheckRunner
from craze.session.checkpoints import Checkpoints, CheckpointWorker
from craze.session.config import SessionConfig
from craze.session.event_log import EventLog, StartOutcome
from craze.session.index_entry import IndexEntry, IndexWriter
from craze.session.messages import SessionMessage
from craze.session.permission_limits import Limits
from craze.session.queue import run_queue
from craze.session.recovery import Recovery
from craze.session.row_summary import RowSummary
from craze.session.settings import SettingChanges
from craze.session.subagents import Subagents
from craze.session.timer import Timer
from craze.session.turn_results import Results, ResultStorage
from craze.session.turn_runner import TurnRunner
from craze.session.unsent import UnsentPrompts
from craze.session.usage_limit_guard import UsageLimitGuard
from protocol.control.session_info import Hold


@dataclass(kw_only=True, eq=False)
class SessionActorState:
    """Only the session's own task touches this, or any of its parts."""

    config: SessionConfig
    log: EventLog
    agent: AgentManager
    asks: AskRegistry
    turns: TurnRunner
    checkpoints: Checkpoints
    settings: SettingChanges
    limits: Limits
    budget: BudgetGuard
    usage_limit: UsageLimitGuard
    recovery: Recovery
    index_entry: IndexEntry
    subagents: Subagents
    summary: RowSummary
    results: Results
    unsent: UnsentPrompts
    start: Reply[StartOutcome]
    limited: Latest[Hold | None]
    ready_agent: Latest[tuple[str, str]]


async def assemble(
    config: SessionConfig, children: Supervisor, itself: Ref[SessionMessage]
) -> SessionActorState:
    """Start the children that last as long as the session, and build the parts that use them.

    The agent's runs, the checks and the sub-agent actors are started later, as they are needed.
    """
    log = EventLog(config.info.incarnation, config.journal, config.clock, config.redactor)
    log.journals_replay = not config.earlier.runs
    storage = ResultStorage(config.results, log)
    cancel_timer, pause_timer = Timer(itself), Timer(itself)
    index_writer = IndexWriter(config.save, itself) if config.save else None
    checkpoint_worker = (
        CheckpointWorker(config.checkpointer, itself) if config.checkpointer else None
    )

    if config.launch.sandbox:
        await children.start("sandbox proxy", config.launch.sandbox.serve)
    queue = await children.start("queue", run_queue)
    await children.start("cancel timer", cancel_timer.run)
    await children.start("pause timer", pause_timer.run)
    limit_timer = Timer(itself)
    if config.usage_limits:
        await children.start("usage limit timer", limit_timer.run)
    if index_writer:
        await children.start("index writer", index_writer.run)
    if checkpoint_worker:
        await children.start("checkpoint worker", checkpoint_worker.run)
    ledger_writer = LedgerWriter(config.ledger, config, itself) if config.ledger else None
    ledger_timer, budget_timer = Timer(itself), Timer(itself)
    if ledger_writer:
        await children.start("ledger writer", ledger_writer.run)
        await children.start("ledger timer", ledger_timer.run)
        await children.start("budget timer", budget_timer.run)
    if storage.store:
        await children.start("results sync", storage.keep_synced)

    agent = AgentManager(config, log.model, children, itself)
    asks = AskRegistry(log)
    checkpoints = Checkpoints(checkpoint_worker, log)
    checks = CheckRunner(config.checks, children, itself)
    unsent = UnsentPrompts(config, log, storage)
    turns = TurnRunner(
        config, log, queue.value, agent, asks, checkpoints, checks, unsent, cancel_timer
    )
    index_entry = IndexEntry(config.title, log, agent, index_writer)
    limits = Limits(config, log, agent, asks, turns, index_entry, pause_timer)
    account = BudgetAccount(agent, log, ledger_writer, ledger_timer)
    return SessionActorState(
        config=config,
        log=log,
        agent=agent,
        asks=asks,
        turns=turns,
        checkpoints=checkpoints,
        settings=SettingChanges(log.model, agent, limits),
        limits=limits,
        budget=BudgetGuard(config, log, agent, asks, turns, account, budget_timer),
        usage_limit=UsageLimitGuard(config, log, agent, turns, limit_timer, children, itself),
        recovery=Recovery(storage.state.open_turn, config.info.incarnation, turns, unsent),
        index_entry=index_entry,
        subagents=Subagents(log, children),
        summary=RowSummary(log.model, log.now),
        results=Results(config, storage),
        unsent=unsent,
        start=Reply(),
        limited=Latest(None),
        ready_agent=Latest(("", "")),
    )
