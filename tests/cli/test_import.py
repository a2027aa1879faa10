"""`craze import`, the agent's own copy in a purge, and an agent's login."""

import json
import signal

import pytest
import tomlkit
import trio

from craze.agents.providers import find_provider
from craze.client.importing import ConversationFinder, add_import
from craze.errors import Failure
from craze.store.config import load_config
from craze.store.index import add_row, read_index
from craze.workspace.trust import read_decisions
from tests.agents.acp.canned import canned, chunk
from tests.support.waiting import wait_until

CAN = {"loadSession": True, "sessionCapabilities": {"list": {}, "delete": {}}}
REPLAY = [chunk("about marmalade", "user_message_chunk"), chunk("it is orange"), {"result": {}}]


def install(world, ids=("s",), *, can=CAN, load=REPLAY, **greeting):
    """Make `claude` an agent that lists these ids. Returns a function that gives its calls."""
    sessions = [
        {"sessionId": each, "cwd": str(world.workspace), "title": "Jam\x1b[2J"} for each in ids
    ]
    sessions += [{"sessionId": "far", "cwd": "/"}, {"sessionId": "odd", "cwd": "."}, 7]
    replies = {"session/list": [{"result": {"sessions": sessions}}], "session/load": load}
    row = canned(greeting={"agentCapabilities": can, **greeting}, replies=replies)
    (dump := world.root / "calls").touch()
    agent = {
        "command": [*row.programs, *row.arguments],
        "env": {"CRAZE_FAKE_DUMP_CALLS": str(dump)},
    }
    world.config(tomlkit.dumps({"provider": "claude", "agents": {"claude": agent}}))
    return lambda: [json.loads(line).get("method") for line in dump.read_text().splitlines()]


async def test_what_is_offered_and_how_an_id_is_matched(world):
    install(world, ("abc-1", "abc-2"))
    here, config = str(world.workspace), load_config()
    finder = ConversationFinder(config, find_provider("claude", config), print)
    first = await finder.find("-1", here)
    added, is_new = add_row(first)
    assert (is_new, add_row(first)) == (True, (added, False))
    assert "\x1b" not in added.title
    assert [row.session_id for row in await finder.new_in(here)] == ["abc-2"]
    assert (await finder.find("far", here)).cwd == "/"
    with pytest.raises(Failure, match="2 conversations match abc"):
        await finder.find("abc", here)


@pytest.mark.long
def test_an_import_is_searched_and_a_purge_leaves_the_agents_copy(world):
    calls = install(world)
    assert world.run("craze", "import").stdout.splitlines()[1].split()[:2] == ["s", "claude"]
    short, outcome, *_ = world.run("craze", "import", "s").stdout.split()
    assert outcome == "imported"
    assert not read_decisions()  # The first row of a new home is no session from before trust.
    assert world.run("craze", "import", "s").stdout.startswith(f"{short}  already here")
    assert short in world.run("craze", "search", "marmalade").stdout
    assert (
        f"cd {world.workspace} && claude --resume s\n" in world.run("craze", "info", short).stdout
    )
    assert world.run("craze", "delete", short).returncode == 0
    assert "craze restore" in world.run("craze", "import", "s").stderr
    assert world.run("craze", "purge", short).returncode == 0
    assert (read_index(), "session/delete" in calls()) == ([], False)


@pytest.mark.long
def test_a_purge_deletes_the_copy_of_a_session_that_craze_began(world):
    calls = install(world)
    short = json.loads(world.run("craze", "new", "--wait", "--json", "hi").stdout)["short"]
    assert "claude's own copy" in world.run("craze", "purge", short).stdout
    assert calls().count("session/delete") == 1


@pytest.mark.long
def test_a_load_that_fails_leaves_no_session(world):
    install(world, can={"loadSession": True}, load=[{"error": {"code": -1, "message": "unknown"}}])
    done = world.run("craze", "import", "--provider", "claude", "typo")
    assert (done.returncode, read_index()) == (1, [])
    assert "claude did not load it: acp: session/load: unknown" in done.stderr


@pytest.mark.long
def test_an_interrupted_import_leaves_no_session(world):
    calls = install(world, load=REPLAY[:1])
    importing = world.start("craze", "import", "s")
    wait_until(lambda: "session/load" in calls(), "the load")
    importing.signal(signal.SIGINT)
    assert "interrupted" in importing.finish().stderr
    assert (read_index(), list(world.craze_home.glob("journal/*/*.jsonl"))) == ([], [])
    assert world.processes("serve") == []


@pytest.mark.long
def test_an_import_that_was_killed_is_finished_by_the_next(world):
    install(world)
    config = load_config()
    finder = ConversationFinder(config, find_provider("claude", config), print)
    row, _ = add_import(trio.run(finder.find, "s", str(world.workspace)))
    assert "already here" in world.run("craze", "import", "s").stdout
    assert row.id[-8:] in world.run("craze", "search", "marmalade").stdout


@pytest.mark.long
def test_a_terminal_login_runs_the_agent_with_its_arguments_and_variables(world):
    login = {"id": "t", "type": "terminal", "args": ["--login"], "env": {"HOW": "typed"}}
    greeting = {"id": 1, "result": {"protocolVersion": 1, "authMethods": [login]}}
    world.program(
        "helper",
        '#!/bin/sh\nif [ "$2" = --login ]; then echo "$1 $HOW"; exit 7; fi\n'
        f"read line; echo '{json.dumps({'jsonrpc': '2.0', **greeting})}'; read line",
    )
    world.config('[agents.helper]\ncommand = "helper acp"\n')
    done = world.run("craze", "auth", "login", "--agent", "helper")
    assert (done.returncode, done.stdout) == (7, "acp typed\n")
