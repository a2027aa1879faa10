"""The usage ledger, and amounts as people type them."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from craze.agents.provider import Provider
from craze.errors import Failure
from craze.host.budget_setup import fallback_ledger
from craze.store.budget_rules import LedgerEntry, budget_name, parse_amount
from craze.store.config import interpret
from craze.store.message_rules import MessageDraft, Sender
from craze.store.messages import deliver
from craze.store.usage_ledger import (
    USAGE,
    Spender,
    allowances_of,
    forget_spenders,
    open_account,
    settle,
    spending_by,
)
from protocol.control.launch import UsageBudget
from protocol.control.settings import Spend
from tests.support.scripted_host import INFO


def use(session, now=1e9, **entry):
    return settle(Spender(session, "stub", "/work"), LedgerEntry(**entry), now)


def family(**limits):
    open_account("elder", sources=(), saved={}, given=limits)
    open_account("middle", sources=["elder"], saved={}, given={})
    open_account("youngest", sources=["middle"], saved={}, given={})


def test_a_purge_gives_nothing_back_and_frees_no_descendant():
    family(tokens=100)
    for session in ("elder", "middle", "youngest"):
        use(session, spend=Spend(input=10), tokens=10)
    forget_spenders(["elder", "middle"], ())
    (budget,) = use("youngest", tokens=5)
    assert (budget_name(budget.owner), budget.used) == ("the budget of a purged session", 35)
    assert [each.tokens for each in spending_by("day", "").values()] == [30]
    assert not re.search(b"elder|middle", USAGE.path.read_bytes())
    forget_spenders(["youngest"], ())
    assert not re.search(b"youngest|purged", USAGE.path.read_bytes())


def test_a_message_wakes_only_sessions_within_its_senders_budgets():
    family(tokens=100)
    draft = MessageDraft(Sender("middle"), "do this for me")
    assert [deliver(each, draft).wakes for each in ("elder", "youngest")] == [True, True]
    outside = deliver("stranger", draft)
    assert not outside.wakes
    assert outside.held == "session stranger is outside the budget of session elder"


def test_a_fallback_is_charged_by_its_own_name_and_must_report_what_is_capped():
    family(cost=100)
    info = replace(INFO, session_id="youngest")
    with pytest.raises(Failure, match="codex reports no cost"):
        fallback_ledger(info, Provider("codex", "codex"))
    ledger = fallback_ledger(info, Provider("opencode", "opencode"))
    assert ledger(LedgerEntry(spend=Spend(cost_pico_usd=7)), 1e9)[0].used == 7
    assert list(spending_by("provider", "")) == ["opencode"]


def test_time_in_which_several_sessions_work_counts_once():
    family(time=60)
    for second in range(1, 4):
        use("middle", 1e9 + second, seconds=1)
        (allowance,) = use("youngest", 1e9 + second + 0.5, seconds=1)
    assert allowance.used == 3.5


def test_a_load_keeps_the_ledgers_limit_unless_it_gives_another():
    family(tokens=100)
    open_account("elder", sources=(), saved={"tokens": 5, "time": 9}, given={})
    assert {a.measure: a.limit for a in allowances_of("elder")} == {"tokens": 100, "time": 9}
    open_account("elder", sources=(), saved={}, given={"tokens": 7})
    assert {a.measure: a.limit for a in allowances_of("middle")} == {"tokens": 7, "time": 9}


@pytest.mark.parametrize(
    ("measure", "text", "amount"),
    [("cost", "$0.50", 5e11), ("tokens", "1.5M", 1.5e6), ("tokens", "80", 80), ("time", "2m", 120)],
)
def test_amounts(measure, text, amount):
    assert parse_amount(measure, text) == amount


@pytest.mark.parametrize("measure", ["cost", "tokens", "time"])
@pytest.mark.parametrize("text", ["", "0", "-1", "nan", "inf", "1,5", "9" * 400])
def test_bad_amounts(measure, text):
    with pytest.raises(ValueError, match="must be"):
        parse_amount(measure, text)


def test_a_daily_cap_that_is_mistyped_or_misplaced_still_holds():
    config = interpret({"max_daily_cost": "lots", "land": {"max_daily_tokens": "2M"}}, {})
    assert config.daily_budget == UsageBudget(cost_pico_usd=0, tokens=2_000_000)
    assert len(config.problems) == 2


def test_version_1_opens():
    USAGE.path.parent.mkdir(exist_ok=True)
    shutil.copy(Path(__file__).parent / "samples" / "usage-1.db", USAGE.path)
    assert [(each.used, each.limit) for each in allowances_of("child")] == [(30, 100)]
    assert spending_by("repository", "") == {"/shop": Spend(input=30, cost_pico_usd=5)}
