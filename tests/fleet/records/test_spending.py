"""Tokens and cost over a session's runs, and being honest about what is unknown."""

import time

import pytest

from craze.agents.usage import CarriedTotals
from craze.cli.output.detail_cells import cost_text
from craze.fleet.journal_scan import RunSpend
from craze.fleet.spending import cost_of, tokens_of
from craze.store.budget_rules import LedgerEntry
from craze.store.usage_ledger import Spender, settle
from protocol.control.events import MetaEvent
from protocol.control.settings import Delta, Spend, Usage
from tests.fleet.journals import WrittenRun

CENT = 10**10


def spent(tokens=0, cents=None):
    return Spend(input=tokens, cost_pico_usd=(cents or 0) * CENT, unpriced=cents is None)


def reported(spend):
    return MetaEvent(Delta(usage=Usage(0, 0, Spend(), spend)))


@pytest.mark.parametrize(
    ("runs", "tokens", "cost"),
    [
        ([], None, "unknown"),
        ([(None, spent())], None, "unknown"),
        ([(None, spent(5))], 5, "unknown"),
        ([(None, spent(5, 0))], 5, "$0.00"),
        ([(None, spent(0, 3))], None, "$0.0300"),
        ([(None, spent(5, 10)), (None, spent(7, 20))], 12, "$0.30"),
        ([(None, spent(5, 10)), (None, spent(7))], 12, "$0.10+"),
        ([(None, spent(5, 10)), (spent(), spent())], 5, "$0.10"),
        ([(None, spent(5, 10)), (spent(5, 10), spent(7, 20))], 7, "$0.20"),
        ([(None, spent(5, 10)), (spent(0, 10), spent(7, 20))], 12, "$0.20"),
        ([(None, spent(5)), (spent(5), spent(7))], 7, "unknown"),
    ],
)
def test_runs_add_up_unless_the_agent_kept_count(runs, tokens, cost):
    spends = [RunSpend(opening, last, "") for opening, last in runs]
    counted = tokens_of(spends, CarriedTotals())
    assert (counted and counted.total, cost_text(cost_of(spends, CarriedTotals()))) == (
        tokens,
        cost,
    )


@pytest.mark.parametrize(
    ("provider", "after_load", "usd", "tokens"),
    [
        ("claude", (30, 40), 0.4, 4),
        ("claude", (5, 40), 0.6, 4),
        ("claude-cli", (30, 40), 0.4, 4),
        ("codex-cli", (30, 40), 0.6, 3),
        ("pi-cli", (30, 40), 0.6, 4),
    ],
)
def test_some_agents_totals_cover_their_earlier_runs(craze, provider, after_load, usd, tokens):
    WrittenRun("shop", provider=provider).turn("a", reported(spent(1, 20)))
    reports = [reported(spent(3, cents)) for cents in (None, *after_load)]
    WrittenRun("shop", provider=provider).turn("b", *reports)
    shown = craze.json("info", "shop")
    assert (shown["cost"]["usd"], shown["tokens"]["total"]) == (usd, tokens)
    total = craze.json("usage")["total"]
    assert (total["cost"]["usd"], total["tokens"]["total"]) == (usd, tokens)


def test_what_was_used_before_a_fallback_still_counts(craze):
    WrittenRun("shop").turn("a", *map(reported, (spent(5, 20), spent(), spent(3))))
    session = craze.json("info", "shop")["id"]
    for provider, spend in (("claude", spent(5, 20)), ("codex", spent(3))):
        settle(Spender(session, provider, "/"), LedgerEntry(spend=spend), time.time())
    shown = craze.json("info", "shop")
    assert (shown["tokens"]["total"], shown["cost"]) == (8, {"usd": 0.2, "partial": True})


def test_usage_follows_a_journal_that_grows_and_a_purge_lowers_nothing(craze):
    assert craze("usage") == "no usage recorded\n"
    run = WrittenRun("shop", provider="codex")
    run.turn("a", reported(spent(5)))
    assert ["codex", "5", "unknown"] in [line.split() for line in craze("usage").splitlines()]
    run.turn("b", reported(spent(7)))
    WrittenRun("other", provider="claude").turn("c", reported(spent(1, 20)))
    craze("purge", "other")
    assert craze("usage").splitlines()[-1].split() == ["total", "8", "$0.20+"]
    craze("purge", "shop")
    assert craze.json("usage")["total"]["tokens"]["total"] == 8


def test_the_table_says_what_its_total_covers(craze):
    first = Spend(1000, 200, 50, 30_000, 4, cost_pico_usd=25 * CENT)
    WrittenRun("kept").turn("a", reported(spent(1, 1)), reported(first)).saved("Kept count")
    WrittenRun("kept").add(reported(first))
    WrittenRun("free").turn("a", reported(spent(6)))
    WrittenRun("free").turn('"usage":{"contextTokens"', reported(spent(7))).saved("No price")
    WrittenRun("mute").turn("a").saved("Says nothing")
    rows = [line.split() for line in craze("ps", "--saved", "--tokens").splitlines()]
    assert [row[3:9] for row in rows[:-1]] == [
        ["INPUT", "OUTPUT", "CACHE-R", "CACHE-W", "TOTAL", "COST"],
        ["-", "-", "-", "-", "unknown", "unknown"],
        ["13", "0", "0", "0", "13", "unknown"],
        ["1,000", "200", "30,000", "4", "31,204", "$0.25"],
    ]
    assert " ".join(rows[-1]) == "TOTAL 1,013 200 30,000 4 31,217 $0.25+ 2/3 known 1/3 priced"
    mute, _, kept = craze.json("ps", "--saved", "--tokens")["sessions"]
    assert (mute["tokens"], mute["cost"], mute["labels"]) == (None, None, [])
    assert (kept["tokens"]["cache_read"], kept["cost"]) == (30_000, {"usd": 0.25, "partial": False})
