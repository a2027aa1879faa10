"""`craze doctor`: check this machine's craze, and say how to mend what is wrong."""

from collections.abc import Sequence
from typing import Annotated

import trio
from cyclopts import Parameter

from craze import __version__
from craze.cli.output.json_lines import Json, json_line
from craze.cli.output.table import aligned
from craze.errors import UsageError
from craze.fleet.doctor.run_checks import CheckOutcome, FindingOutcome, fleet_checks, run_check
from craze.fleet.doctor.storage import DiskUsage, measure_disk
from craze.store.paths import display_path
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from craze.system.units import counted

_LINE_CELLS = 1000
_INDENT = " " * 9
_FORCE_HELP = "With --autofix: remove stray worktrees that hold uncommitted or unmerged work too."


async def doctor(
    *,
    json: Json = False,
    disk: Annotated[
        bool, Parameter(help="Measure the files, and read each journal whole.")
    ] = False,
    autofix: Annotated[bool, Parameter(help="Make the repairs that lose nothing.")] = False,
    force: Annotated[bool, Parameter(help=_FORCE_HELP)] = False,
) -> int:
    if force and not autofix:
        raise UsageError("--force needs --autofix")
    results = []
    for name, check in fleet_checks(disk=disk, force=force).items():
        results.append(await run_check(name, check, autofix=autofix))
        if not json:
            await write_stdout(_plain(results[-1]))
    sizes = await trio.to_thread.run_sync(measure_disk, abandon_on_cancel=True) if disk else []
    is_ok = all(each.status != "error" for each in results)
    if json:
        head = {"ok": is_ok, "version": __version__, "checks": results}
        await write_stdout(json_line({**head, "disk_measured": disk, "disk": sizes}))
    else:
        await write_stdout((_sizes(sizes) if disk else "") + _verdict(results))
    return int(not is_ok)


def _plain(result: CheckOutcome) -> str:
    lines = [f"{result.status:<8} {result.name.replace('_', ' ')}: {_safe_line(result.summary)}"]
    for each in result.findings:
        lines += [_INDENT + _safe_line(each.message), f"{_INDENT}  {_fix(each)}"]
    return "".join(f"{line}\n" for line in lines)


def _fix(outcome: FindingOutcome) -> str:
    label = "done" if outcome.fixed else "fix (--autofix)" if outcome.fixable else "fix"
    return f"{label}: {_safe_line(outcome.fix)}"


def _safe_line(text: str) -> str:
    """Make text into one line that is safe to show on a terminal."""
    return row_text(" ".join(text.splitlines()), _LINE_CELLS)


def _sizes(sizes: Sequence[DiskUsage]) -> str:
    rows = [
        (_amount(each.bytes), _safe_line(display_path(each.path))) for each in sizes if each.bytes
    ]
    return "\n" + aligned([*rows, (_amount(sum(each.bytes for each in sizes)), "in all")])


def _amount(size: int) -> str:
    """Format a size in KiB, MiB or GiB, at a fixed width."""
    power = min(3, max(1, (size.bit_length() - 1) // 10))
    return f"{size / 1024**power:7.1f} {' KMG'[power]}iB"


def _verdict(results: Sequence[CheckOutcome]) -> str:
    """Write the closing line, which counts the problems that are left."""
    left = [each for result in results for each in result.findings if not each.fixed]
    levels = [each.level for each in left]
    counts = [counted(levels.count(level), level) for level in sorted(set(levels))]
    fixable = sum(each.fixable for each in left)
    hint = f"; `craze doctor --autofix` repairs {fixable}" if fixable else ""
    return f"\n{', '.join(counts) or 'no problems'}{hint}\n"
