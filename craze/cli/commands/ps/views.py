"""The tables of `craze ps` that show more than the roster has."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

from craze.cli.output import detail_cells as words
from craze.cli.output.table import aligned, fitted
from craze.client.follow.text import brief_result
from craze.client.roster.list_state import moment
from craze.fleet.details import Details
from craze.fleet.spending import Cost, Tokens
from craze.store.paths import display_path
from craze.system.ids import short_id
from craze.system.terminal_text import cells, cut_cells, row_text
from craze.system.units import age_since
from protocol.frozen import frozen
from protocol.transcript.notes import short_count

SUMMARY_CELLS = 40
_WHOLE = 5000
_TITLE_CELLS, _LEAST_TITLE_CELLS, _CELLS_BEFORE_TITLE = 40, 12, 42
_COUNTS = ("INPUT", "OUTPUT", "CACHE-R", "CACHE-W", "TOTAL")
_PLAIN = ("SESSION", "STATE", "PROVIDER", "MODEL", "DIR", "SINCE", "TITLE")
_WITH_RESULTS = (*_PLAIN[:-1], "RESULT", "TITLE")
_TREE = ("SESSION", "STATE", "PROVIDER", "SINCE", "TITLE", "SUMMARY")
_WORK = ("BRANCH", "GIT", "PR", "TOKENS", "LABELS")
_WIDE = (*_PLAIN[:-1], *_WORK, "PERMISSIONS", "TITLE", "SUMMARY", "COLLISIONS")
_TOKENS = ("SESSION", "PROVIDER", "REPO", *_COUNTS, "COST", "COUNTED", "TITLE")


@frozen
class View:
    listed: Sequence[Details]
    branches: Mapping[str, str]
    """For a tree, the lines that lead to each session."""
    now: float
    width: int | None
    summary_cells: int | None
    """None unless it was asked for, and then the terminal's width does not cut it."""

    def plain(self, *, results: bool = False) -> str:
        return fitted(
            self._rows(_WITH_RESULTS if results else _PLAIN, _WHOLE),
            self.width,
            paths=_PLAIN.index("DIR"),
        )

    def tree(self) -> str:
        if self.width is None or self.summary_cells is not None:
            return aligned(self._rows(_TREE, _TITLE_CELLS))
        half = (self.width - _CELLS_BEFORE_TITLE) // 2
        table = aligned(self._rows(_TREE, max(_LEAST_TITLE_CELLS, min(half, _TITLE_CELLS))))
        return "".join(f"{cut_cells(line, self.width)}\n" for line in table.splitlines())

    def wide(self) -> str:
        return aligned(self._rows(_WIDE, _TITLE_CELLS))

    def tokens(self) -> str:
        """The total says how many of the sessions it covers."""
        counted = [each.tokens for each in self.listed if each.tokens]
        costs = [each.cost for each in self.listed if each.cost]
        sums = [f"{sum(column):,}" for column in zip(*map(_counts, counted), strict=True)]
        is_partial = len(costs) < len(self.listed) or any(cost.partial for cost in costs)
        cost = words.cost_text(Cost(sum(c.usd for c in costs), is_partial) if costs else None)
        of_all = f"/{len(self.listed)}"
        coverage = f"{len(counted)}{of_all} known", f"{len(costs)}{of_all} priced"
        total = ["TOTAL", "", "", *(sums or _unknown_counts()), cost, *coverage]
        rows = [*self._rows(_TOKENS, _TITLE_CELLS), total]
        for column in map(_TOKENS.index, (*_COUNTS, "COST")):
            widest = max(cells(row[column]) for row in rows)
            for row in rows:
                row[column] = row[column].rjust(widest)
        return aligned(rows)

    def _rows(self, headings: Sequence[str], title_cells: int) -> list[list[str]]:
        rows = (self._cells(details, title_cells) for details in self.listed)
        return [list(headings), *([row[heading] or "-" for heading in headings] for row in rows)]

    def _cells(self, details: Details, title_cells: int) -> dict[str, str]:
        tokens, star = details.tokens, "★ " * details.starred
        counts = [f"{count:,}" for count in _counts(tokens)] if tokens else _unknown_counts()
        summary = details.summary or details.doing
        return {
            "SESSION": self.branches.get(details.id, "") + row_text(short_id(details.id)),
            "STATE": details.state,
            "PROVIDER": row_text(details.provider, 64),
            "MODEL": row_text(details.model, 32),
            "PERMISSIONS": row_text(words.permissions_text(details)),
            "DIR": row_text(display_path(details.cwd), _WHOLE),
            "REPO": row_text(PurePath(details.repo_path).name, 32),
            "RESULT": row_text(brief_result(details.result), 32) if details.result else "",
            "SINCE": age_since(moment(details.since or ""), self.now),
            "BRANCH": row_text(words.branch_text(details), 40),
            "GIT": words.git_text(details),
            "PR": row_text(words.pull_text(details)),
            "TOKENS": short_count(tokens.total) if tokens else words.UNKNOWN,
            "LABELS": row_text(",".join(details.labels), 40),
            "TITLE": row_text(star + details.name, title_cells),
            "SUMMARY": row_text(summary, self.summary_cells or SUMMARY_CELLS),
            "COLLISIONS": row_text(words.collisions_text(details)),
            **dict(zip(_COUNTS, counts, strict=True)),
            "COST": words.cost_text(details.cost),
            "COUNTED": f"{age_since(moment(tokens.counted_at), self.now)} ago" if tokens else "",
        }


def _counts(tokens: Tokens) -> tuple[int, ...]:
    return tokens.input, tokens.output, tokens.cache_read, tokens.cache_creation, tokens.total


def _unknown_counts() -> list[str]:
    return [*"-" * (len(_COUNTS) - 1), words.UNKNOWN]
