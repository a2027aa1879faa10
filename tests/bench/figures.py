"""A measured figure with its baseline and aim, and the table that shows them."""

from dataclasses import KW_ONLY, dataclass

HEADINGS = ("Figure", "Measured", "Baseline", "Ratio", "Aim", "Met")


@dataclass(frozen=True)
class Figure:
    """`baseline` is in the same unit and from the same run, and `against` says what it is.

    The aim is `under` for the value, `ratio_under` for value / baseline, both or neither.
    """

    name: str
    value: float
    unit: str
    _: KW_ONLY
    baseline: float | None = None
    against: str = ""
    under: float | None = None
    ratio_under: float | None = None

    def __post_init__(self):
        if self.ratio_under is not None and not self.baseline:
            raise ValueError(f"{self.name}: an aim for the ratio needs a baseline")

    @property
    def ratio(self):
        return self.value / self.baseline if self.baseline else None

    @property
    def met(self):
        """Whether each aim is met, or None if there is no aim."""
        aims = ((self.value, self.under), (self.ratio, self.ratio_under))
        verdicts = [figure < limit for figure, limit in aims if limit is not None]
        return all(verdicts) if verdicts else None


def amount(value, unit):
    if unit == "s" and abs(value) < 1:
        value, unit = value * 1000, "ms"
    return f"{value:,.0f} {unit}" if abs(value) >= 100 else f"{value:.3g} {unit}"


def cells(figure):
    aims = [] if figure.under is None else [amount(figure.under, figure.unit)]
    aims += [] if figure.ratio_under is None else [f"{figure.ratio_under:g}x"]
    baseline = "" if figure.baseline is None else amount(figure.baseline, figure.unit)
    return (
        figure.name,
        amount(figure.value, figure.unit),
        f"{baseline} ({figure.against})" if figure.against else baseline,
        "" if figure.ratio is None else f"{figure.ratio:.2f}x",
        ", ".join(f"under {aim}" for aim in aims),
        {True: "yes", False: "NO", None: ""}[figure.met],
    )


def table(figures):
    """Aligned for a terminal, and valid Markdown for the docs."""
    rows = [HEADINGS, *map(cells, figures)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
