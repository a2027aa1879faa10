"""The manual's tables of keys. `python -m tests.tui.key_reference` rewrites them."""

import re
from pathlib import Path

from craze.tui.key_table import TABLE, TITLES

MANUAL = Path(__file__).parents[2] / "docs" / "tui.md"
_TABLES = re.compile(r"(?<=key_table\.py\. -->\n).*(?=<!-- end of the tables)", re.DOTALL)


def current_manual():
    manual, count = _TABLES.subn(lambda _: f"\n{_tables()}\n", MANUAL.read_text("utf-8"))
    assert count == 1, "the manual has lost the marks around its tables"
    return manual


def _tables():
    lines = []
    for scope, rows in TABLE.items():
        lines += [f"| {TITLES[scope]} | Keys | Name in `[keys]` |", "|---|---|---|"]
        for action, keys, meaning in rows:
            lines.append(f"| {meaning} | `{'` `'.join(keys.split())}` | `{action}` |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    MANUAL.write_text(current_manual(), "utf-8")
