"""`craze usage`: tokens and cost by day, provider and repository."""

import time
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Annotated

from cyclopts import Parameter

from craze.cli.output.json_lines import Json, json_line
from craze.cli.output.table import aligned, terminal_width
from craze.errors import UsageError
from craze.fleet.journaled_usage import import_journals
from craze.fleet.spending import CostTotal
from craze.store.budget_rules import Allowance, amount_text
from craze.store.paths import display_path
from craze.store.usage_ledger import daily_allowances, day_of, spending_by
from craze.system.stdio import write_stdout
from craze.system.terminal_text import cells, cut_cells_left, row_text
from craze.system.units import dollars, tokens
from protocol.codec import to_json
from protocol.control.settings import PICO_PER_USD, Spend
from protocol.frozen import frozen

_GROUPS = {"day": "days", "provider": "providers", "repository": "repositories"}
_MOST_DAYS = 36500
_BAR_CELLS = 30
_FIGURES_CELLS = 32
"""The room that a terminal keeps for the figures and the least of bars."""
_EIGHTHS = " ▏▎▍▌▋▊▉"


@frozen
class UsageTokens:
    input: int
    output: int
    cache_read: int
    cache_creation: int
    total: int


@frozen
class UsageFigures:
    tokens: UsageTokens
    cost: CostTotal | None


async def usage(
    *,
    days: Annotated[
        int | None, Parameter(help="Only the last N days. 1 is today.", metavar="N")
    ] = None,
    json: Json = False,
) -> None:
    if days is not None and not 1 <= days <= _MOST_DAYS:
        raise UsageError(f"--days must be from 1 to {_MOST_DAYS}")
    now = time.time()
    since = str(date.fromisoformat(day_of(now)) - timedelta(days - 1)) if days else ""
    import_journals()
    groups = {column: _in_order(column, spending_by(column, since)) for column in _GROUPS}
    total, caps = sum(groups["day"].values(), Spend()), daily_allowances(now)
    if json:
        rows = {
            _GROUPS[column]: [
                {column: name, **to_json(_figures(spend))} for name, spend in group.items()
            ]
            for column, group in groups.items()
        }
        daily = {each.measure: _cap_figures(each) for each in caps}
        await write_stdout(json_line({"total": _figures(total), **rows, "dailyCap": daily}))
        return
    lines = _tables(groups, total, terminal_width()) if groups["day"] else "no usage recorded\n"
    for cap in caps:
        used, limit = (amount_text(cap.measure, each) for each in (cap.used, cap.limit))
        lines += f"today: {used} of the daily cap of {limit}\n"
    await write_stdout(lines)


def _in_order(column: str, group: Mapping[str, Spend]) -> dict[str, Spend]:
    """Days go by date, and the rest by cost, highest first."""
    if column == "day":
        return dict(sorted(group.items()))
    return dict(sorted(group.items(), key=lambda row: (-row[1].cost_pico_usd, -row[1].tokens)))


def _figures(spend: Spend) -> UsageFigures:
    counts = spend.input, spend.output, spend.cache_read, spend.cache_creation, spend.tokens
    cost = CostTotal(spend.cost_pico_usd / PICO_PER_USD, spend.unpriced)
    return UsageFigures(UsageTokens(*counts), cost if _is_priced(spend) else None)


def _cap_figures(cap: Allowance) -> dict[str, float]:
    unit = PICO_PER_USD if cap.measure == "cost" else 1
    return {"used": cap.used / unit, "limit": cap.limit / unit}


def _tables(groups: Mapping[str, Mapping[str, Spend]], total: Spend, width: int | None) -> str:
    """One table for each group, in shared columns. A terminal also gets bars."""
    rows: list[tuple[str, str, str]] = []
    shares: list[float] = []
    for column, group in groups.items():
        most = max(spend.tokens for spend in group.values()) or 1
        rows.append((column.upper(), "TOKENS", "COST"))
        rows += [(_name(name, width), *_cells(spend)) for name, spend in group.items()]
        rows.append(("", "", ""))
        shares += [0, *(spend.tokens / most for spend in group.values()), 0]
    rows.append(("total", *_cells(total)))
    if width is None:
        return aligned(rows)
    room = min(_BAR_CELLS, width - max(map(cells, aligned(rows).splitlines())) - 2)
    bars = [*(_bar(share, room) for share in shares), ""]
    return aligned([(*row[:2], bar, row[2]) for row, bar in zip(rows, bars, strict=True)])


def _name(name: str, width: int | None) -> str:
    shown = row_text(display_path(name), 4096)
    return cut_cells_left(shown, max(10, width - _FIGURES_CELLS)) if width else shown


def _cells(spend: Spend) -> tuple[str, str]:
    cost = dollars(spend.cost_pico_usd) + ("+" if spend.unpriced else "")
    return tokens(spend.tokens), cost if _is_priced(spend) else "unknown"


def _is_priced(spend: Spend) -> bool:
    return bool(spend.cost_pico_usd) or not spend.unpriced


def _bar(share: float, room: int) -> str:
    if not share or room < 1:
        return ""
    whole, rest = divmod(max(1, round(share * room * 8)), 8)
    return ("█" * whole + _EIGHTHS[rest]).rstrip()
