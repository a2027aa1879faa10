"""The rules that decide what each run of a turn's check means. No I/O.

A check is part of its turn. It runs when the agent has finished, and after a failure the agent is
prompted again within that turn. So the queue, a cancel, the idle watcher and a handle treat a
check as they treat the rest of a turn.
"""

from dataclasses import replace

from craze.workspace.checks import was_not_found
from protocol.control.results import Check, CheckReport
from protocol.control.workspace import Checked
from protocol.frozen import frozen

NOT_PASSED = "the check did not pass"
NOT_FOUND = "the check's command was not found"


@frozen
class CheckDecision:
    report: CheckReport
    error: str = ""
    """Why the turn fails now. With neither this nor a pass, the agent gets another round."""

    @property
    def line(self) -> str:
        """The notice that the transcript shows."""
        report = self.report
        said = "passed" if report.passed else f"failed with exit status {report.exit_code}"
        if self.error not in ("", NOT_PASSED, NOT_FOUND):
            return self.error
        changed = ", ".join(report.changed_scripts)
        whole = f"the check {said}" + (changed and f"; the turn changed its script {changed}")
        return f"{whole}\n{report.output}" if self.error and report.output else whole


def judge(
    check: Check, before: CheckReport, ran: Checked, changed: tuple[str, ...]
) -> CheckDecision:
    """Decide on one run. `before` reports the earlier ones, and `changed` names edited scripts."""
    report = CheckReport(
        check.command, not ran.exit_code, before.rounds + 1, ran.exit_code, "", changed
    )
    if report.passed:
        return CheckDecision(report)
    report = replace(report, output=ran.output)
    if was_not_found(check.command, ran):
        return CheckDecision(report, NOT_FOUND)
    return CheckDecision(report, NOT_PASSED if report.rounds >= check.rounds else "")


def retry_prompt(report: CheckReport) -> str:
    """The prompt that sends the agent back to work after a failed check."""
    output = f"Its output:\n\n{report.output}" if report.output else "It printed nothing."
    return (
        f"The work is not done yet. This check failed with exit status {report.exit_code}:\n\n"
        f"    {report.command}\n\n"
        f"Fix the cause, and do not weaken the check. It runs again when you finish. {output}"
    )
