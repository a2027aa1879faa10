"""Usage limits, budgets and recovery together, over random nights."""

import pytest

from craze.session import usage_limit_rules
from craze.session.budget_guard import BudgetGuard
from craze.session.event_log import EventLog
from craze.session.unsent import UnsentPrompts
from tests.simulation.sessions.unattended import simulate_unattended


@pytest.mark.parametrize("seeds", [range(15), pytest.param(range(15, 100), marks=pytest.mark.long)])
def test_each_task_is_done_once_within_the_limits_however_often_its_host_dies(seeds):
    states = set().union(*map(simulate_unattended, seeds))
    assert {"limited", "interrupted", "needs you"} <= states


@pytest.mark.long
@pytest.mark.parametrize(
    ("owner", "name", "fault", "complaint"),
    [
        (usage_limit_rules, "after_refusal", lambda *_, **__: None, "before the reset"),
        (BudgetGuard, "_reached", lambda guard: None, "past its budget"),
        (UnsentPrompts, "take_back", lambda *_, **__: (), "was lost"),
        (EventLog, "fold_history", lambda *_: None, "lost some of the transcript"),
    ],
    ids=["no wait", "no budget", "no queue", "no history"],
)
def test_a_fault_that_is_put_in_is_caught(owner, name, fault, complaint, monkeypatch):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match=complaint):
        list(map(simulate_unattended, range(300)))
