"""Start-up is imports, so what each command may import is pinned here."""

import json
import sys

import pytest

from craze.cli.command_table import COMMANDS, DEFAULT

HEAVY = {
    *("PIL", "cattrs", "cryptography", "cyclopts", "httpx2", "markdown_it", "psutil", "pygments"),
    *("rich", "sqlite3", "tomlkit", "trio", "urwid", "wcmatch", "wcwidth"),
}
PARSER = {"cyclopts"}
CLIENT = {*PARSER, "cattrs", "trio", *(() if sys.platform == "linux" else ("psutil",))}
MAY_IMPORT = {
    name: packages
    for names, packages in (
        ("version completion help craze", PARSER),
        (
            "prompt new send wait result cancel stop ps ls type sessions attach asks answer notify",
            CLIENT,
        ),
        ("list mcp", CLIENT),
        ("diff rewind sandbox trust serve providers bridge hub auth frame web", CLIENT),
        (
            "events info logs search usage status update delete restore purge msg doctor land sync",
            {*CLIENT, "sqlite3"},
        ),
        (
            "acp routine service race transfer job review fork open recover import",
            {*CLIENT, "sqlite3"},
        ),
        # httpx2 brings in its own command line, where click happens to be installed.
        (
            "runner forge pr task doc memory integration",
            {*CLIENT, "httpx2", "psutil", "pygments", "rich", "sqlite3"},
        ),
    )
    for name in names.split()
}
NOT_FOR_PROMPT = (
    *("craze.hub", "craze.server", "craze.tasks", "craze.fleet", "craze.llm", "html", "http"),
    *("craze.agents.native", "craze.agents.adapters"),
    "craze.store.deferred",
    "craze.cli.commands.prompt.json_output",
)
LOAD_EACH = """
import cyclopts, json, os, sys
for name, module in json.loads(sys.argv[1]).items():
    if not os.fork():
        __import__(module)
        print(name, *sys.modules, flush=True)
        os._exit(0)
    os.wait()
"""
RUN = "import sys; from craze.cli.main import main; main(); print('\\n', *sys.modules)"
RUN_IN_STARTER = """
import sys
sys.addaudithook(lambda event, what: event == "import" and print(what[0], file=sys.stderr))
from craze.cli.main import main
main()
"""


@pytest.mark.long
def test_a_command_loads_with_only_what_it_may_import(world):
    commands = {"craze": DEFAULT, **COMMANDS}
    modules = {name: command.target.partition(":")[0] for name, command in commands.items()}
    lines = world.run(sys.executable, "-P", "-c", LOAD_EACH, json.dumps(modules)).stdout
    excess = {
        name: (HEAVY & set(imported)) - MAY_IMPORT[name]
        for name, *imported in map(str.split, lines.splitlines())
    }
    assert excess == {name: set() for name in commands}


def imported_by(world, *words):
    world.env["CRAZE_STARTER"] = "0"
    *said, modules = world.run(sys.executable, "-P", "-c", RUN, *words).stdout.splitlines()
    return "\n".join(said), HEAVY & set(modules.split())


def test_the_everyday_commands_import_no_more_as_they_run(world):
    world.config('provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent"]\n')
    said, imported = imported_by(world, "new", "--wait", "--json", "hi")
    assert imported == CLIENT
    session = json.loads(said)["short"]
    for words, expected in (
        (("send", session, "--wait", "again"), "echo: again"),
        (("ps",), session),
        (("prompt", "once"), "echo: once"),
    ):
        said, imported = imported_by(world, *words)
        assert expected in said
        assert imported == CLIENT


def test_a_plain_prompt_loads_nothing_for_what_it_does_not_do(world):
    world.config('provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent"]\n')
    done = world.run(sys.executable, "-P", "-c", RUN, "prompt", "once")
    assert "echo: once" in done.stdout
    assert [each for each in done.stdout.split() if each.startswith(NOT_FOR_PROMPT)] == []


@pytest.mark.parametrize(
    ("words", "heavy"),
    [
        (["version"], PARSER),
        (["attach"], CLIENT),
        (["--continue"], CLIENT),
        (["serve", "--request", "[]"], CLIENT),
    ],
)
def test_a_command_that_ends_early_has_imported_little(world, words, heavy):
    assert imported_by(world, *words)[1] == heavy


def test_a_command_that_the_starter_runs_imports_next_to_nothing(world, shared_starter):
    if not shared_starter:
        pytest.skip("there is no starter")
    done = world.run(sys.executable, "-P", "-c", RUN_IN_STARTER, "status", "--help")
    imported = set(done.stderr.split())
    assert "craze.client.starter" in imported
    assert not imported & {*HEAVY, "enum", "json", "pathlib", "socket", "typing"}
