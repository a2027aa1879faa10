"""Lists the doctor's checks, and runs one with its repairs."""

from functools import partial
from typing import Literal

from craze.errors import Failure
from craze.fleet.doctor import pools, processes, settings, storage
from craze.fleet.doctor.findings import DoctorCheck, DoctorFinding, DoctorReport, Level
from craze.system.files import os_error_text
from protocol.frozen import frozen


@frozen
class FindingOutcome:
    """A finding as it is printed, after any repair."""

    level: Level
    message: str
    fix: str
    fixable: bool
    fixed: bool


@frozen
class CheckOutcome:
    """A check as it is printed, after any repairs."""

    name: str
    status: Literal["ok", "fixed", "warning", "error"]
    summary: str
    findings: tuple[FindingOutcome, ...]


def fleet_checks(*, disk: bool, force: bool) -> dict[str, DoctorCheck]:
    """Return the checks by name, in the order to run them.

    Stale entries and orphans come before any check that would remove them unreported.
    """
    return {
        "config": settings.check_config,
        "directories": settings.check_directories,
        "providers": settings.check_providers,
        "sandbox": settings.check_sandbox,
        "notifications": settings.check_notifications,
        "stale_entries": processes.check_stale_entries,
        "orphans": processes.check_orphans,
        "hub": processes.check_hub,
        "hosts": processes.check_hosts,
        "index": storage.check_index,
        "journals": partial(storage.check_journals, whole=disk),
        "databases": storage.check_databases,
        "search": storage.check_search,
        "workspaces": partial(storage.check_workspaces, force=force),
        "deferred": storage.check_deferred,
        "pools": pools.check_pools,
        "runners": settings.check_runners,
    }


async def run_check(name: str, check: DoctorCheck, *, autofix: bool) -> CheckOutcome:
    """Run a check, and with `autofix` its repairs. An error in either becomes a finding."""
    try:
        checked = await check()
    except (Failure, OSError) as error:
        finding = DoctorFinding(
            _error_text(error), "put that right, and run `craze doctor` again", "error"
        )
        checked = DoctorReport("could not be checked", [finding])
    outcomes = tuple([await _repair(finding, autofix) for finding in checked.findings])
    if left := {each.level for each in outcomes if not each.fixed}:
        return CheckOutcome(
            name, "error" if "error" in left else "warning", checked.summary, outcomes
        )
    return CheckOutcome(name, "fixed" if outcomes else "ok", checked.summary, outcomes)


async def _repair(finding: DoctorFinding, autofix: bool) -> FindingOutcome:
    outcome = partial(FindingOutcome, finding.level, fix=finding.fix)
    if not (autofix and finding.repair):
        return outcome(finding.text, fixable=finding.repair is not None, fixed=False)
    try:
        await finding.repair()
    except (Failure, OSError) as error:
        failed = f"{finding.text}; the repair failed: {_error_text(error)}"
        return outcome(failed, fixable=False, fixed=False)
    return outcome(finding.text, fixable=True, fixed=True)


def _error_text(error: Failure | OSError) -> str:
    if isinstance(error, OSError):
        return (
            f"{error.filename}: {os_error_text(error)}" if error.filename else os_error_text(error)
        )
    return str(error)
