"""Every command that reports has `--json`, and prints what its published schema says."""

import json

import pytest

from craze.cli.command_table import COMMANDS
from craze.cli.parser import build_app
from tests.delegation.delegator import Delegator
from tests.schemas.checking import output_faults
from tests.schemas.commands import NO_REPORT, OUTPUTS
from tests.support.repository import repository


def commands_below(name, app):
    """Yield each command's whole name, and whether it takes `--json`."""
    if app.default_command:
        yield name, any("--json" in each.names for each in app.assemble_argument_collection())
    for word in (word for word in app if not word.startswith("-")):
        yield from commands_below(f"{name} {word}", app[word])


def test_each_command_has_json_and_a_schema_or_a_reason_not_to():
    app = build_app()
    takes_json = dict(each for name in COMMANDS for each in commands_below(name, app[name]))
    excused = {name for names in NO_REPORT.values() for name in names}
    hint = "give it a row in tests/schemas/commands.py, and run `make schemas`"
    assert {name for name, takes in takes_json.items() if takes} == OUTPUTS.keys(), hint
    assert {name for name, takes in takes_json.items() if not takes} <= excused, hint


@pytest.mark.parametrize(
    "line", [{"version": 1}, {}, {"version": "1", "colour": "red"}, [{"version": "1"}]]
)
def test_a_wrong_line_fails(line):
    assert output_faults("version", line)


@pytest.mark.long
def test_what_commands_print_fits_their_schemas(world):
    Delegator(world)
    repository(world.workspace, {"a": "one\n"})
    faults = []

    def craze(command, *words):
        done = world.run("craze", *command.split(), "--json", *words)
        lines = [json.loads(line) for line in done.stdout.splitlines()]
        assert lines, done.stderr
        faults.extend(fault for line in lines for fault in output_faults(command, line))
        return lines[0]

    # These are the commands that add members to a class's, and so could drift from the table.
    session = craze("new", "--wait", "--no-force", "sh echo two > a")["session"]
    craze("send", session, "--wait", "run permission")
    [ask] = craze("asks")["asks"]
    craze("answer", session, ask["id"], "--allow")
    for command in ("wait", "info", "logs", "status", "diff"):
        craze(command, session)
    assert craze("cancel", session)["status"] == "idle"
    for command in ("ls", "usage", "doctor", "providers", "version", "auth list", "msg topics"):
        craze(command)
    craze("msg send", session, "--quiet", "hello")
    craze("sandbox explain")
    assert craze("trust")["folders"][0]["trusted"]
    craze("routine add", "night", "--cron", "0 3 * * *", "hi")
    assert craze("stop", session) == {
        "status": "stopped",
        "session": session,
        "short": session[-8:],
    }
    craze("purge", session)
    assert not faults, "\n".join(faults)
