"""`craze serve`, run by hand."""

import signal

import pytest

from craze.cli.parser import parse
from craze.errors import Failure, UsageError
from craze.store.config import load_config
from craze.store.host_logs import log_path
from craze.store.registry import live_hosts
from tests.cli.hosts import fake_cursor, saved  # noqa: F401
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("fake_cursor")


def ready_host():
    return wait_until(lambda: next((e for e in live_hosts() if e.ready), None), "a ready host")


def test_it_loads_in_the_rows_directory_holds_the_session_and_stops_on_term(world):
    row, log = saved(world), world.root / "host.log"
    env = {"CRAZE_FAKE_STDERR": "agent's words"}
    words = ("--load", f"cursor:{row.session_id}", "--log", log)
    host = world.start("craze", "serve", *words, cwd=world.root, env=env)
    entry = ready_host()
    assert (entry.craze_session_id, entry.workspace) == (row.craze_id, row.cwd)

    host.signal(signal.SIGHUP)
    second = world.run("craze", "serve", "-c")
    held = f"craze serve: that session is already running (pid {host.pid})\n"
    assert (second.returncode, second.stderr) == (1, held)

    wait_until(lambda: "agent's words" in log.read_text(), "the agent's stderr in the log")
    host.signal(signal.SIGTERM)
    done = host.finish()
    assert (done.returncode, done.stderr, live_hosts(), world.processes()) == (0, "", [], [])


def test_a_new_session_makes_its_provider_the_default(world):
    world.start("craze", "serve", "--provider", "cursor")
    wait_until(lambda: load_config().provider == "cursor", "the provider to be saved")


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ("-c --load abcd", 2, "--continue and --load are mutually exclusive"),
        ("--load ../x", 2, "--load must be"),
        ("--load=", 2, "--load must be"),
        ("--load nobody", 1, "no saved session nobody"),
        ("--load {id} --provider grok", 1, "no saved session"),
        ("--load {id} --workspace /", 2, "--workspace does not apply"),
        ("--provider nobody", 2, "unknown provider"),
        ("--provider native --agent-bin x", 2, "--agent-bin cannot be used with provider native"),
        ("--host-id ../x", 2, "a host id is"),
        ("--log /no/such/log", 1, "cannot open the log"),
        ("--log {logs}/mine.log", 2, "--log must be outside"),
    ],
)
async def test_refusals(world, words, code, cause):
    words = words.format(id=saved(world).craze_id, logs=log_path("x").parent)
    with pytest.raises(Failure, match=cause) as caught:
        await parse(["serve", *words.split()])[0]()
    assert caught.value.exit_code == code


async def test_a_spawners_malformed_request_is_refused():
    with pytest.raises(UsageError, match="--request is malformed"):
        await parse(["serve", "--request", "[]"])[0]()


async def test_a_host_needs_its_socket(monkeypatch):
    monkeypatch.setenv("CRAZE_CONTROL_SOCKET", "0")
    with pytest.raises(Failure, match="control socket") as caught:
        await parse(["serve"])[0]()
    assert caught.value.exit_code == 2
