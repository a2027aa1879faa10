"""A starting session's budgets: recording its own, and refusing one that cannot be kept."""

import time
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from craze.agents.provider import Provider
from craze.agents.usage import budget_obstacle, never_reported
from craze.errors import Failure
from craze.host.index_row import RequestRefused
from craze.store.budget_rules import TODAY, Allowance, Ledger, LedgerEntry, budget_name, limits_in
from craze.store.callers import own_session_id
from craze.store.config import Config
from craze.store.index_rules import IndexRow
from craze.store.paths import daily_cap_path
from craze.workspace.repository import project_of
from protocol.control.events import Notice, NoticeEvent
from protocol.control.launch import LaunchSpec
from protocol.control.session_info import SessionInfo
from protocol.control.spawn import HostRequest


class BudgetSetup(NamedTuple):
    ledger: Ledger
    allowances: tuple[Allowance, ...] = ()
    notices: tuple[NoticeEvent, ...] = ()

    @property
    def needs_price(self) -> bool:
        return any(each.measure == "cost" and each.owner != TODAY for each in self.allowances)


def set_up_budgets(
    request: HostRequest,
    config: Config,
    session_id: str,
    spec: LaunchSpec,
    provider: Provider,
    row: IndexRow | None,
) -> BudgetSetup:
    """`spec` is the session's final launch. Raises `Failure`."""
    ledger = partial(_settle, session_id, provider.id, row.cwd if row else request.workspace)
    sources = [each for each in (spec.parent, spec.forked_from) if each]
    if not (sources or spec.budget or config.daily_budget or daily_cap_path().exists()):
        return BudgetSetup(ledger)
    from craze.store.usage_ledger import allowances_of, open_account  # It brings in SQLite.

    given, unreported = limits_in(request.spec.budget), never_reported(provider, request.agent_bin)
    if obstacle := budget_obstacle(provider, request.spec.budget, request.agent_bin):
        raise RequestRefused(obstacle)
    try:
        for source in () if row else sources:
            _require_reports(provider, unreported, allowances_of(source))
        if row and given and (own_session_id() or request.spec.parent):
            raise RequestRefused("only a person can change a session's budget")
        if spec.budget or (sources and not row):
            saved = limits_in(spec.budget)
            open_account(session_id, sources=() if row else sources, saved=saved, given=given)
        allowances = ledger(LedgerEntry(), time.time())
    except Failure as failure:
        raise RequestRefused(str(failure)) from None
    notices = (
        Notice(f"{provider.id} reports no {name}, so max_daily_{name} does not count it", "budget")
        for name in sorted(limits_in(config.daily_budget).keys() & unreported)
    )
    return BudgetSetup(ledger, allowances, tuple(map(NoticeEvent, notices)))


def fallback_ledger(info: SessionInfo, provider: Provider) -> Ledger:
    """The ledger for a provider that takes over. Raises `Failure` if a budget cannot cover it."""
    from craze.store.usage_ledger import allowances_of

    _require_reports(provider, never_reported(provider), allowances_of(info.session_id))
    return partial(_settle, info.session_id, provider.id, info.workspace)


def _require_reports(provider: Provider, unreported: set[str], limits: Iterable[Allowance]) -> None:
    for each in limits:
        if each.measure in unreported:
            raise RequestRefused(
                f"{provider.id} reports no {each.measure}, so "
                f"{budget_name(each.owner)} cannot cover it"
            )


def _settle(
    session_id: str, provider: str, workspace: str, entry: LedgerEntry, now: float
) -> tuple[Allowance, ...]:
    from craze.store.usage_ledger import Spender, settle

    return settle(Spender(session_id, provider, project_of(workspace)), entry, now)
