"""A session's state. Only the session's own task ever touches it."""

from dataclasses import dataclass

from actors import Reply
from craze.session.agent_manager import AgentManager
from craze.session.asks import Asks
from craze.session.checkpoint_results import Checkpoints
from craze.session.config import SessionConfig
from craze.session.event_log import EventLog
from craze.session.limits import Limits
from craze.session.results import Results
from craze.session.row_summary import RowSummary
from craze.session.settings import SettingChanges
from craze.session.subagents import Subagents
from craze.session.subscription import StartOutcome
from craze.session.title import SessionTitle
from craze.session.turn_runner import TurnRunner
from craze.session.unsent import Unsent


@dataclass(kw_only=True)
class SessionActorState:
    plan: SessionConfig
    log: EventLog
    agent: AgentManager
    asks: Asks
    conductor: TurnRunner
    checkpoints: Checkpoints
    settings: SettingChanges
    limits: Limits
    identity: SessionTitle
    subagents: Subagents
    facts: RowSummary
    results: Results
    unsent: Unsent
    start: Reply[StartOutcome]
    asides: int = 0
