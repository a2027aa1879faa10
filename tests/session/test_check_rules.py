"""What a check's command names, and what each run of it means."""

import pytest

from craze.client.follow.results import FollowedSession, result_from_stored
from craze.client.follow.wait_cancel_stop import needs_check
from craze.session.check_rules import NOT_FOUND, NOT_PASSED, judge
from craze.workspace.checks import first_program, scripts_of
from protocol.control.results import Check, CheckReport, TurnResult
from protocol.control.workspace import Checked


@pytest.mark.parametrize(
    ("command", "program", "scripts"),
    [
        ("./check.sh --all", "", ["check.sh"]),
        ("bash -e ci/run && grep -q ok out.txt", "bash", ["ci/run"]),
        ("cd web && CI=1 npm test", "", ["web/package.json"]),
        ("make -C lib -f rules.mk test", "make", ["lib/rules.mk"]),
        ("uv run pytest -q tests/test_a.py::test_b", "uv", ["tests/test_a.py"]),
        ("python3 -m unittest", "python3", []),
        ("sh -c 'exit 1'", "sh", []),
        ("test -e done", "", []),
        ("PATH=bin tool", "", []),
        ("missing || true", "", []),
        ("$TOOL 'unclosed", "", []),
    ],
)
def test_what_a_command_names(command, program, scripts):
    assert (first_program(command), scripts_of(command)) == (program, scripts)


@pytest.mark.parametrize(
    ("command", "rounds_before", "code", "output", "error"),
    [
        ("make", 2, 0, "", ""),
        ("make", 1, 2, "1 failed", ""),
        ("make", 2, 2, "1 failed", NOT_PASSED),
        ("./t.sh", 0, 127, "/bin/sh: 1: ./t.sh: not found", NOT_FOUND),
        ("./t.sh", 0, 127, "/bin/sh: ./t.sh: No such file or directory", NOT_FOUND),
        ("true; mkae", 0, 127, "/bin/sh: line 1: mkae: command not found", NOT_FOUND),
        ("sh t.sh", 0, 2, "sh: 0: cannot open t.sh: No such file", NOT_FOUND),
        (
            "python t.py",
            0,
            2,
            "can't open file '/w/t.py': [Errno 2] No such file or directory",
            NOT_FOUND,
        ),
        ("./t.sh", 0, 127, "./t.sh: 3: jest: not found", ""),
    ],
)
def test_a_failure_ends_the_turn_only_if_no_round_could_help(
    command, rounds_before, code, output, error
):
    before = CheckReport(command, False, rounds_before)
    verdict = judge(Check(command), before, Checked(code, output), ())
    assert (verdict.error, verdict.report.passed) == (error, code == 0)
    assert verdict.report.rounds == rounds_before + 1


@pytest.mark.parametrize(
    ("status", "report", "by_handle", "runs"),
    [
        ("completed", None, True, True),
        ("cancelled", CheckReport("make", False, 0), False, False),
        ("failed", CheckReport("make", False, 3), True, False),
        ("failed", CheckReport("make", False, 3), False, True),
        ("completed", CheckReport("make", True, 1), True, False),
        ("completed", CheckReport("other", True, 1), True, True),
        ("failed", CheckReport("other", False, 3), False, False),
    ],
)
def test_when_a_wait_checks_a_turn_that_has_ended(status, report, by_handle, runs):
    result = result_from_stored(
        FollowedSession(), TurnResult(status=status, stop_reason="end_turn", check=report)
    )
    assert needs_check(result, Check("make"), by_handle) == runs
