import json
import os
import signal

import pytest

from craze.store.paths import cache_path
from craze.store.registry import live_hosts
from tests.cli.hosts import listed, saved
from tests.support.waiting import wait_until


@pytest.mark.long
def test_a_session_is_created_listed_saved_and_reopened(craze, world):
    project = world.home / "project"
    project.mkdir()
    started = craze("new", "-C", project, "--title", " a\x1b[2J  title ", "hello")
    short = started.split()[1]
    assert started == f"started {short} in ~/project\n"
    craze("wait", short)
    through_hub, direct = craze.json("ps"), craze.outcome("ps", "--no-hub", "--json")
    assert direct[2] == "craze ps: --no-hub: reading each session's host directly\n"
    assert json.loads(direct[1]) | {"sessions": 0} == {"epoch": "", "cursor": 0, "sessions": 0}
    assert [row["hostId"] for row in json.loads(direct[1])["sessions"]] == [
        through_hub["sessions"][0]["hostId"]
    ]
    assert through_hub["sessions"][0]["row"]["title"] == "a title"
    assert craze("new", "--load", short) == f"already running {short} in ~/project\n"

    craze("stop", short)
    code, stdout, stderr = craze.outcome("ps", "--saved", "--json", "-C", project)
    assert (code, stderr, json.loads(stdout)["sessions"][0]["title"]) == (0, "", "a title")
    assert craze("ps", "--saved", "--json", "--no-hub") == stdout
    assert craze("providers", "--hub").endswith(f"default: fake\nrecent: {project}\n")

    racers = [world.start("craze", "new", "--load", short) for _ in range(2)]
    assert sorted(racer.finish().stdout for racer in racers) == [
        f"already running {short} in ~/project\n",
        f"reopened {short} in ~/project\n",
    ]
    os.kill(live_hosts()[0].pid, signal.SIGSTOP)
    wait_until(lambda: f"{short}  unreachable" in craze("ps"), "ps to show the stopped host")


def test_a_failed_start_is_the_hubs_error_whole(inline, world):
    code, stdout, stderr = inline.outcome(
        "new", "--json", env={"CRAZE_FAKE_SCRIPT": "exit-two-lines"}
    )
    error = json.loads(stdout)["error"]
    assert (code, stderr) == (1, f"craze new: {error['message']}\n")
    assert error["message"] == f"the session did not start: {error['data']['cause']}"
    assert (error["code"], error["data"]["reason"]) == (-32000, "start_failed")
    assert "agent exited" in error["data"]["cause"]
    assert live_hosts() == []
    world.config("")
    assert inline.outcome("new") == (
        1,
        "",
        "craze new: no default provider yet; pass --provider cursor, grok, gx or native, "
        "or another that `craze providers` lists; --provider demo needs no account\n",
    )


@pytest.mark.parametrize(
    ("words", "code", "stdout", "stderr"),
    [
        (
            "new --json -C /no/such",
            1,
            '{"error":{"message":"/no/such is not a directory"}}\n',
            "/no/such is not a directory",
        ),
        ("new --json --provider nobody", 2, "", "unknown provider"),
        ("new --load nothing", 1, "", "no saved session nothing (craze ps --saved lists them)"),
        ("ps -C .", 2, "", "--dir needs --saved"),
        ("ps --machine=-V", 2, "", "--machine takes a name from [machines], or an SSH"),
        ("providers --hub --json", 1, "", "no hub is running"),
        ("bridge --hub --no-start", 3, "", "no hub is running"),
        ("bridge --no-start", 1, "", "--no-start needs --hub"),
        ("bridge --hub --session x", 1, "", "--hub and --session cannot be used together"),
        ("bridge --session abcd", 1, "", "no session abcd"),
        ("bridge", 1, "", "no session running"),
    ],
)
def test_a_refusal_is_one_line_and_starts_no_hub(inline, world, words, code, stdout, stderr):
    outcome = inline.outcome(*words.split())
    assert outcome[:2] == (code, stdout)
    assert outcome[2].startswith(f"craze {words.split()[0]}: {stderr}")
    assert (outcome[2].count("\n"), world.processes()) == (1, [])


def test_saved_sessions_are_listed_with_no_hub(inline, world):
    row = saved(world, title="kept")
    code, stdout, stderr = inline.outcome("ps", "--saved")
    assert (code, stderr) == (
        0,
        "craze ps: no hub is running; reading the session index directly\n",
    )
    assert stdout.split()[5:8] == [row.craze_id[-8:], "cursor", str(world.workspace)]
    assert world.processes() == []


def test_ps_does_without_a_hub_but_not_without_the_registry(inline, world):
    cache_path("hubs").mkdir(0o755, parents=True)
    cache_path("hubs").parent.chmod(0o700)
    with listed(provider="grok") as entry:
        code, stdout, stderr = inline.outcome("ps")
        assert (code, stdout.split()[7:10]) == (
            0,
            [entry.craze_session_id[-8:], "unreachable", "grok"],
        )
        assert stderr.startswith("craze ps: the hub is not available (cannot use ")
        cache_path("hosts").chmod(0o755)
        code, stdout, stderr = inline.outcome("ps")
        assert (code, stdout, stderr.count("\n")) == (1, "", 1)


def test_providers(inline, world):
    world.program("grok", "")
    lines = inline("providers").splitlines()
    assert [line[:21].rstrip() for line in lines] == [
        "PROVIDER  STATE",
        "cursor    unavailable",
        "grok      ready",
        "native    needs setup",
        "fake      ready",
    ]
    everything = {each["id"]: each for each in inline.json("providers", "--all")["providers"]}
    assert everything["grok"] == {"id": "grok", "label": "grok", "state": "ready"}
    assert everything["gx"]["reason"] == "gx not found on PATH"


def test_json_escapes_what_a_terminal_would_obey(inline, world):
    (project := world.home / "a\x9bb").mkdir()
    assert "a\\u009bb" in inline("new", "-C", project, "--json")
