"""A session's state. Only the session's own task ever touches it."""

from dataclasses import dataclass

from actors import Reply
from craze.session.agent_link import AgentLink
from craze.session.asks import Asks
from craze.session.checkpoints import Checkpoints
from craze.session.conductor import Conductor
from craze.session.facts import Facts
from craze.session.identity import Identity
from craze.session.limits import Limits
from craze.session.log import EventLog
from craze.session.plan import SessionPlan
from craze.session.results import Results
from craze.session.settings import SettingChanges
from craze.session.subagents import Subagents
from craze.session.subscription import StartOutcome
from craze.session.unsent import Unsent


@dataclass(kw_only=True)
class Parts:
    plan: SessionPlan
    log: EventLog
    agent: AgentLink
    asks: Asks
    conductor: Conductor
    checkpoints: Checkpoints
    settings: SettingChanges
    limits: Limits
    identity: Identity
    subagents: Subagents
    facts: Facts
    results: Results
    unsent: Unsent
    start: Reply[StartOutcome]
    asides: int = 0
