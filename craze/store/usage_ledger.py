"""`usage.db`: what all sessions have used, by day, and their budgets. Everything here blocks.

A session's use is added, as it happens, to the account of each of its payers: itself, and every
session that it was started or forked from. Its payers are fixed when it starts. So nothing that
later happens to it, such as a new parent or a purge, gives any of a budget back.
"""

import os
import sqlite3
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from craze.errors import Failure
from craze.store.budget_rules import PURGED, TODAY, Allowance, LedgerEntry, Measure, limits_in
from craze.store.config import load_config
from craze.store.database import Database
from craze.store.paths import daily_cap_path
from craze.store.private_records import read_rebuildable, write_private
from protocol.control.settings import Spend
from protocol.transfer import BudgetUse, DailyCap, DayUse, SessionUse

USAGE = Database(
    "usage.db",
    (
        (
            # A purged session's rows stay, with an empty `session`.
            """CREATE TABLE spending (
                day TEXT NOT NULL, session TEXT NOT NULL, provider TEXT NOT NULL,
                repository TEXT NOT NULL, from_journal INTEGER NOT NULL,
                input INTEGER NOT NULL, output INTEGER NOT NULL, cache_read INTEGER NOT NULL,
                cache_creation INTEGER NOT NULL, cost INTEGER NOT NULL, unpriced INTEGER NOT NULL,
                budget_tokens INTEGER NOT NULL
            )""",
            """CREATE UNIQUE INDEX spending_of ON spending (session, day, provider, from_journal)
                WHERE session != ''""",
            "CREATE INDEX spending_on ON spending (day)",
            # The owner is a session, or a day whose cap was raised.
            """CREATE TABLE accounts (
                owner TEXT NOT NULL, measure TEXT NOT NULL, used REAL NOT NULL DEFAULT 0,
                cap REAL, given REAL, charged_at REAL NOT NULL DEFAULT 0,
                PRIMARY KEY (owner, measure)
            ) WITHOUT ROWID""",
            """CREATE TABLE payers (
                session TEXT NOT NULL, payer TEXT NOT NULL, PRIMARY KEY (session, payer)
            ) WITHOUT ROWID""",
            # The journals that have been looked at. `size` is null if the host kept this ledger.
            "CREATE TABLE journals (name TEXT PRIMARY KEY, size INTEGER) WITHOUT ROWID",
        ),
    ),
)
_AMOUNTS = ("input", "output", "cache_read", "cache_creation", "cost", "budget_tokens")
_PAYERS = "SELECT :session AS payer UNION SELECT payer FROM payers WHERE session = :session"


class Spender(NamedTuple):
    session: str
    provider: str
    repository: str


class DaySpend(NamedTuple):
    day: str
    spender: Spender
    spend: Spend


def day_of(now: float) -> str:
    """The local date, as `2026-01-31`."""
    return time.strftime("%Y-%m-%d", time.localtime(now))


# What hosts write and read.


def open_account(
    session: str,
    *,
    sources: Sequence[str],
    saved: Mapping[Measure, float],
    given: Mapping[Measure, float],
) -> None:
    """Make a session draw on the budgets of `sources`, and give it limits of its own.

    The `given` limits replace the ledger's. The `saved` ones only stand in for those it has lost.
    """
    with USAGE.writing() as db:
        for source in sources:
            db.execute(
                f"INSERT OR IGNORE INTO payers SELECT :new, payer FROM ({_PAYERS})",
                {"new": session, "session": source},
            )
        db.executemany(
            """INSERT INTO accounts (owner, measure, cap, given) VALUES (?, ?, ?, ?)
            ON CONFLICT (owner, measure) DO UPDATE SET cap = excluded.cap, given = excluded.given
            WHERE ? OR cap IS NULL""",
            [(session, m, cap, cap, m in given) for m, cap in {**saved, **given}.items()],
        )


def settle(spender: Spender, entry: LedgerEntry, now: float) -> tuple[Allowance, ...]:
    """Write `entry`, and return all that limits the session. With `spender`, it is a `Ledger`."""
    daily, day = limits_in(load_config().daily_budget), day_of(now)
    with USAGE.reading() if entry == LedgerEntry() else USAGE.writing() as db:
        if entry.tokens or entry.spend != Spend():
            _add_spending(db, DaySpend(day, spender, entry.spend), entry.tokens, from_journal=False)
        for measure, amount in entry.amounts.items():
            if amount:
                _charge(db, spender.session, measure, amount, now)
        db.executemany(
            """INSERT INTO accounts (owner, measure, cap) VALUES (?, ?, ?)
            ON CONFLICT (owner, measure) DO UPDATE SET cap = max(coalesce(cap, 0), excluded.cap)""",
            [(day if a.owner == TODAY else a.owner, a.measure, a.limit) for a in entry.raised],
        )
        return (*_allowances(db, spender.session), *_of_day(db, day, daily))


def allowances_of(session: str) -> list[Allowance]:
    """The limits of the budgets that a session draws on, apart from the daily cap."""
    with USAGE.reading() as db:
        return _allowances(db, session)


def daily_allowances(now: float) -> list[Allowance]:
    with USAGE.reading() as db:
        return _of_day(db, day_of(now), limits_in(load_config().daily_budget))


def _charge(db: sqlite3.Connection, session: str, measure: str, amount: float, now: float) -> None:
    # Time in which several sessions worked counts once, so no more is added than has passed.
    db.execute(
        f"""INSERT INTO accounts (owner, measure, used, charged_at)
        SELECT payer, :measure, :amount, :now FROM ({_PAYERS}) WHERE true
        ON CONFLICT (owner, measure) DO UPDATE SET charged_at = :now, used = used +
        CASE measure WHEN 'time' THEN min(:amount, abs(:now - charged_at)) ELSE :amount END""",
        {"session": session, "measure": measure, "amount": amount, "now": now},
    )


def _allowances(db: sqlite3.Connection, session: str) -> list[Allowance]:
    query = f"""SELECT owner, measure, used, cap, coalesce(given, cap) FROM accounts
        WHERE owner IN ({_PAYERS}) AND cap IS NOT NULL"""
    return [Allowance(*row) for row in db.execute(query, {"session": session})]


def _of_day(db: sqlite3.Connection, day: str, limits: Mapping[Measure, float]) -> list[Allowance]:
    """In a job, a measure may have two caps: its config's, and that of the submitting machine."""
    sent = read_rebuildable(DailyCap, daily_cap_path()) or DailyCap()
    if not (limits or sent.limits):
        return []
    totals = "SELECT total(cost), total(budget_tokens) FROM spending WHERE day = ?"
    used = dict(zip(("cost", "tokens"), db.execute(totals, (day,)).fetchone(), strict=True))
    raised = dict(db.execute("SELECT measure, cap FROM accounts WHERE owner = ?", (day,)))
    found = {
        measure: Allowance(TODAY, measure, used[measure], max(limit, raised.get(measure, 0)), limit)
        for measure, limit in limits.items()
    }
    for each in sent.limits:
        measure, given = cast(Measure, each.measure), each.given or 0
        by_others, limit = (each.used, each.limit or 0) if sent.day == day else (0, given)
        limit = max(limit, raised.get(measure, 0))
        shared = Allowance(TODAY, measure, used[measure] + by_others, limit, given)
        found[measure] = min(shared, found.get(measure, shared), key=lambda a: a.limit - a.used)
    return list(found.values())


def _add_spending(
    db: sqlite3.Connection,
    row: DaySpend,
    budget_tokens: int,
    *,
    from_journal: bool,
    is_total: bool = False,
) -> None:
    """With `is_total`, the amounts include those that the ledger has already."""
    spend = row.spend
    change = "{0} = max({0}, excluded.{0})" if is_total else "{0} = {0} + excluded.{0}"
    counts = (spend.input, spend.output, spend.cache_read, spend.cache_creation)
    amounts = (*counts, spend.cost_pico_usd, spend.unpriced, budget_tokens)
    db.execute(
        f"""INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT (session, day, provider, from_journal) WHERE session != '' DO UPDATE SET
        unpriced = unpriced OR excluded.unpriced, {", ".join(map(change.format, _AMOUNTS))}""",
        # As floats, the amounts cannot overflow, whatever an agent has reported.
        (row.day, *row.spender, from_journal, *(max(float(each), 0) for each in amounts)),
    )


def _spend(unpriced: int, amounts: Iterable[float]) -> Spend:
    cost, sent, received, read, written = map(round, amounts)
    spend = Spend(sent, received, cache_read=read, cache_creation=written)
    return replace(spend, cost_pico_usd=cost, unpriced=bool(unpriced))


# What goes from a pool's job to this ledger, and on to the session's next job.


def use_of(session: str) -> SessionUse:
    accounts = "SELECT measure, used, cap, given FROM accounts WHERE owner = ?"
    spending = """SELECT day, provider, unpriced, budget_tokens, cost, input, output, cache_read,
        cache_creation FROM spending WHERE session = ? AND session != '' AND NOT from_journal"""
    days = []
    with USAGE.reading() as db:
        for day, provider, unpriced, tokens, *amounts in db.execute(spending, (session,)):
            days.append(DayUse(day, provider, _spend(unpriced, amounts), round(tokens)))
        budget = tuple(BudgetUse(*row) for row in db.execute(accounts, (session,)))
    return SessionUse(budget, tuple(days))


def daily_cap_without(session: str, now: float) -> DailyCap:
    """The daily cap for the session's job, whose own ledger has what the session used."""
    allowances, day = daily_allowances(now), day_of(now)
    days = [each for each in use_of(session).days if each.day == day]
    own = {
        "cost": sum(each.spend.cost_pico_usd for each in days),
        "tokens": sum(each.budget_tokens for each in days),
    }
    limits = (BudgetUse(a.measure, a.used - own[a.measure], a.limit, a.given) for a in allowances)
    return DailyCap(day, tuple(limits))


def save_daily_cap(cap: DailyCap) -> None:
    """In a job: make the submitting machine's cap count here. Raises `Failure`."""
    if any(each.measure not in ("cost", "tokens") for each in cap.limits):
        raise Failure("a daily cap counts only cost and tokens")
    write_private(daily_cap_path(), cap)


def adopt_use(session: str, repository: str, use: SessionUse) -> None:
    """Raise the session's totals to those of another ledger. None is ever lowered."""
    if use == SessionUse():
        return
    with USAGE.writing() as db:
        db.executemany(
            """INSERT INTO accounts (owner, measure, used, cap, given) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT (owner, measure) DO UPDATE SET used = max(used, excluded.used),
            cap = coalesce(excluded.cap, cap), given = coalesce(excluded.given, given)""",
            [(session, each.measure, each.used, each.limit, each.given) for each in use.budget],
        )
        for each in use.days:
            row = DaySpend(each.day, Spender(session, each.provider, repository), each.spend)
            _add_spending(db, row, each.budget_tokens, from_journal=False, is_total=True)


# What `craze usage` and a purge need.


def spending_by(column: str, since: str) -> dict[str, Spend]:
    """The totals from the day `since` on, for each `day`, `provider` or `repository`."""
    query = f"""SELECT {column}, max(unpriced), total(cost), total(input), total(output),
        total(cache_read), total(cache_creation) FROM spending WHERE day >= ? GROUP BY 1"""
    with USAGE.reading() as db:
        rows = db.execute(query, (since,))
        return {name: _spend(unpriced, amounts) for name, unpriced, *amounts in rows}


def known_journals() -> dict[str, int | None]:
    with USAGE.reading() as db:
        return dict(db.execute("SELECT name, size FROM journals"))


def save_journal_spending(rows: Sequence[DaySpend], sizes: Mapping[str, int | None]) -> None:
    """Replace what the journals of the rows' sessions say, and note the journals as read."""
    with USAGE.writing() as db:
        db.executemany(
            "DELETE FROM spending WHERE session = ? AND session != '' AND from_journal",
            {(row.spender.session,) for row in rows},
        )
        for row in rows:
            _add_spending(db, row, row.spend.tokens, from_journal=True)
        db.executemany("REPLACE INTO journals VALUES (?, ?)", sizes.items())


def forget_spenders(sessions: Collection[str], journal_names: Iterable[str]) -> None:
    """Take purged sessions' ids out of the ledger. What they used stays in every total.

    A budget stays, under another name, for as long as a session that was not purged draws on it.
    """
    if not USAGE.path.exists():
        return
    ids = [(each,) for each in sessions]
    with USAGE.writing() as db:
        db.executemany("UPDATE spending SET session = '' WHERE session = ? AND session != ''", ids)
        db.executemany("DELETE FROM journals WHERE name = ?", [(each,) for each in journal_names])
        db.executemany("DELETE FROM payers WHERE session = ?", ids)
        db.executemany("DELETE FROM accounts WHERE owner = ? AND cap IS NULL", ids)
        db.executemany(
            """DELETE FROM payers WHERE payer = ?
            AND NOT EXISTS (SELECT 1 FROM accounts WHERE owner = payer)""",
            ids,
        )
        renamed = [(PURGED + os.urandom(8).hex(), each) for each in sessions]
        db.executemany("UPDATE accounts SET owner = ? WHERE owner = ?", renamed)
        db.executemany("UPDATE payers SET payer = ? WHERE payer = ?", renamed)
        db.execute(
            "DELETE FROM accounts WHERE owner GLOB ? AND owner NOT IN (SELECT payer FROM payers)",
            (f"{PURGED}*",),
        )
