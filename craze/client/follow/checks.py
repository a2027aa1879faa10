"""A command that must pass before a prompt counts as done, and what its runs mean. No I/O."""

import shlex
from dataclasses import replace

from craze.client.follow.results import CheckReport, Result
from protocol.control.workspace import Checked
from protocol.frozen import frozen

ROUNDS = 3


@frozen
class Check:
    command: str
    rounds: int = ROUNDS
    """How many more times it may run."""

    @property
    def flags(self) -> str:
        """What a command line needs to go on with it."""
        return f" --check {shlex.quote(self.command)} --check-rounds {self.rounds}"


def unchecked(result: Result, check: Check) -> Result:
    return replace(result, check=CheckReport(check.command, passed=False, rounds=0))


def judged(result: Result, check: Check, ran: Checked) -> Result:
    report = CheckReport(check.command, not ran.exit_code, 1, ran.exit_code)
    if report.passed:
        return replace(result, check=report)
    report = replace(report, output=ran.output)
    return replace(result, status="failed", error="the check did not pass", check=report)


def complaint(report: CheckReport) -> str:
    """The agent's next prompt."""
    output = f"Its output:\n\n{report.output}" if report.output else "It printed nothing."
    return (
        f"The work is not done yet. This check failed with exit status {report.exit_code}:\n\n"
        f"    {report.command}\n\n"
        f"Fix the cause, and do not weaken the check. It runs again when you finish. {output}"
    )


def together(earlier: Result, latest: Result) -> Result:
    """The result of all rounds: the words of the latest, and the counts of both."""
    assert earlier.check
    report = earlier.check
    if latest.check and latest.check.rounds:
        report = replace(latest.check, rounds=report.rounds + latest.check.rounds)
    return replace(
        latest,
        check=report,
        tool_calls=(earlier.tool_calls or 0) + (latest.tool_calls or 0),
        duration_ms=(earlier.duration_ms or 0) + (latest.duration_ms or 0),
        files=(*dict.fromkeys((*(earlier.files or ()), *(latest.files or ()))),),
        more_files=max(earlier.more_files, latest.more_files),
        checkpoint=earlier.checkpoint or latest.checkpoint,
        auto_answered=earlier.auto_answered + latest.auto_answered,
        notes=(*dict.fromkeys(earlier.notes + latest.notes),),
        partial=earlier.partial or latest.partial,
    )
