"""Adds to the usage ledger the runs whose hosts kept none, from their journals. It blocks.

Each such journal is read once, and again only if it has grown.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from craze.agents.providers import all_providers
from craze.agents.usage import CarriedTotals, carried_totals
from craze.errors import Failure
from craze.fleet.journal_scan import RunSpend, daily_spends, is_in_ledger
from craze.fleet.spending import cost_of, tokens_of
from craze.store.config import load_config
from craze.store.runs import Run, journal_root, read_runs
from craze.store.usage_ledger import (
    DaySpend,
    Spender,
    day_of,
    known_journals,
    save_journal_spending,
)
from craze.system.units import instant
from craze.workspace.repository import project_of
from craze.workspace.worktrees.record import main_checkout, worktree_of
from protocol.control.settings import PICO_PER_USD, Spend


def import_journals() -> None:
    """Bring the ledger up to date with every journal. Raises `Failure`."""
    known, changed = known_journals(), list[Path]()
    older = []
    for folder in journal_root().glob("*"):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.endswith(".jsonl") and known.get(entry.name, 0) is not None:
                    older.append(entry.path)
                    if known.get(entry.name) != _size(entry.path):
                        changed.append(Path(entry.path))
    sizes = _sizes(changed)
    # A session's runs are counted together, so a grown journal needs those beside it too.
    folders = {str(path.parent) for path, size in sizes.items() if size is not None}
    beside = [Path(each) for each in older if each.rpartition("/")[0] in folders]
    _import({**_sizes([path for path in beside if path not in sizes]), **sizes})


def import_runs(runs: Sequence[Run]) -> None:
    """As `import_journals`, for all the runs of some sessions."""
    sizes = _sizes([run.path for run in runs])
    _import({path: size for path, size in sizes.items() if size is not None})


def _sizes(paths: Sequence[Path]) -> dict[Path, int | None]:
    """Each journal's size, or None for one whose host writes to the ledger itself."""
    return {path: None if is_in_ledger(path) else _size(path) for path in paths}


def _size(path: str | Path) -> int:
    with suppress(OSError):
        return os.stat(path).st_size  # noqa: PTH116 - a `Path` costs more than the call
    return 0


def _import(sizes: dict[Path, int | None]) -> None:
    if not sizes:
        return
    day_at = cache(lambda minute: day_of(instant(f"{minute}:00Z")))
    spends = {path: daily_spends(path, day_at) for path, size in sizes.items() if size}
    by_session: dict[str, list[Run]] = {}
    for run in read_runs(path for path, days in spends.items() if days):
        by_session.setdefault(run.session_id, []).append(run)
    kinds = {provider.id: provider.kind for provider in all_providers(load_config())}
    project, rows = cache(project_of), []
    for session_id, runs in by_session.items():
        spender = Spender(session_id, runs[-1].provider, _repository(runs[-1], project))
        counting = carried_totals(kinds.get(spender.provider, "acp"))
        increases = _increases([spends[run.path] for run in runs], counting)
        rows += [DaySpend(day, spender, spend) for day, spend in increases]
    save_journal_spending(rows, {path.name: size for path, size in sizes.items()})


def _repository(run: Run, project: Callable[[str], str]) -> str:
    with suppress(Failure):  # Only the record still knows the repository of a removed worktree.
        if worktree := worktree_of(run.session_id):
            return str(main_checkout(worktree))
    return project(run.workspace)


def _increases(
    runs: Sequence[dict[str, RunSpend]], counting: CarriedTotals
) -> Iterator[tuple[str, Spend]]:
    """By how much the totals of `craze ps --tokens` rose on each day of each run."""
    earlier: list[RunSpend] = []
    before = [0] * 5
    for days in runs:
        for day, so_far in days.items():
            history = [*earlier, so_far]
            used, cost = tokens_of(history, counting), cost_of(history, counting)
            counts = (used.input, used.output, used.cache_read, used.cache_creation) if used else ()
            now = [round(cost.usd * PICO_PER_USD) if cost else 0, *(counts or [0] * 4)]
            more = [max(0, new - old) for new, old in zip(now, before, strict=True)]
            before = [*map(max, now, before)]
            if any(more):
                price, sent, received, read, written = more
                yield day, Spend(sent, received, 0, read, written, price, so_far.last.unpriced)
        earlier.append(so_far)
