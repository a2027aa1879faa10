"""A turn's outcome belongs to its session: it is the same for whoever asks, and whenever."""

import json

import pytest
import trio

from craze.store.config import load_config
from craze.store.paths import craze_dir
from craze.store.registry import live_hosts
from protocol.control.commands import Prompt
from tests.support.waiting import wait_until

LEAVES_AT_ONCE = 'host_idle_exit_unattended = "1ms"'


def test_a_check_runs_with_no_client_and_its_verdict_outlasts_the_host(user, world):
    user.configure(settings=LEAVES_AT_ONCE)
    (world.workspace / "check.sh").write_text("exit 1\n")
    (world.workspace / ".git").mkdir()
    (world.workspace / ".git/HEAD").write_text("ref: refs/heads/topic\n")
    world.config(
        (craze_dir() / "config.toml").read_text().replace("\n", "\ncheckpoints = false\n", 1)
    )
    task = "sh echo 'echo no good; exit 7' > check.sh"
    started = user.json(
        "new", "--unattended", "--check", "sh check.sh", "--check-rounds", "2", task
    )
    short = started["short"]
    world.wait_for_no_processes()

    result = user.json("wait", short, "--from", started["handle"], exits=3)
    assert (result["status"], result["number"], len(user.prompts)) == ("failed", 1, 2)
    assert (result["directory"], result["branch"]) == (str(world.workspace), "topic")
    assert result["check"] == {
        "command": "sh check.sh",
        "passed": False,
        "rounds": 2,
        "exitCode": 7,
        "output": "no good",
        "changedScripts": ["check.sh"],
    }
    assert user.json("send", short, "--wait", "again")["number"] == 2
    assert user.json("result", short, "--turn", "1", exits=3) == result
    missing = user.json("send", short, "--check", "no-such-command --all", "third", exits=1)
    assert missing["error"]["message"].endswith("was not found: no-such-command")
    assert len(user.prompts) == 3


def test_a_refusal_is_a_failure_for_all_who_look(user, world):
    events = world.start("craze", "events", "--json")
    events.wait_for("watching 0 running sessions")
    watched = user.new("run refusal", exits=3)
    assert user.json("wait", user.short, exits=3) == watched
    user.send("run max-tokens", exits=3)
    user.stop()
    assert user.json("result", user.short, exits=3)["stopReason"] == "max_tokens"
    assert "failed (max_tokens)" in world.run("craze", "ps", "--all").stdout

    def told():
        lines = map(json.loads, events.stdout.split("\n")[:-1])
        return [each["result"]["stopReason"] for each in lines if each["type"] == "result"]

    wait_until(lambda: told() == ["refusal", "max_tokens"], "both results")


@pytest.mark.long
def test_a_killed_host_leaves_a_failed_turn_and_its_queue_unsent(user, world):
    user.new("first")
    user.call(Prompt("queue", "run hang-ack"))
    queued = user.json("send", user.short, "behind it")
    running = user.json("result", user.short, exits=5)
    assert (running["number"], running["handle"][-7:]) == (2, ".turn-2")
    user.wait_for_text("ack: ")
    user.kill_host()

    cut_off = user.json("wait", user.short, exits=3)
    assert "host died" in cut_off["error"]
    assert cut_off["message"].startswith("ack: ")
    assert f"{user.short} has ended" in world.run("craze", "attach", "--session", user.short).stderr
    dropped = user.json("wait", user.short, "--from", queued["handle"], exits=3)
    assert dropped["status"] == "dropped"
    line = "never sent, as the session ended: behind it\n"
    assert world.run("craze", "logs", user.short).stdout.endswith(line)
    info = world.run("craze", "info", user.short).stdout
    assert line in info
    assert "turn 2 failed" in info

    assert user.send("next")["number"] == 3
    assert user.json("result", user.short, "--turn", "2", exits=3) == cut_off
    assert "behind it" not in user.prompts
    user.call(Prompt("queue", from_row=user.snapshot.settings.unsent.rows[0].id))
    user.wait_for_text("echo: behind it")
    assert user.snapshot.settings.unsent is None


def test_with_no_journal_the_verdict_is_stored_and_no_words(user, world):
    user.configure(settings=f"journal = false\n{LEAVES_AT_ONCE}")
    check = ("--check", "echo private | rev; false", "--check-rounds", "1")
    assert user.new("--title", "t", *check, "private", exits=3)["message"] == "echo: private"
    world.wait_for_no_processes()
    later = user.json("wait", user.short, exits=3)
    assert (later["message"], later["check"]["exitCode"]) == ("", 1)
    assert "the journal was off" in later["notes"][0]
    stored = "".join(path.read_text() for path in (craze_dir() / "results").rglob("*.json"))
    assert "echo: private" not in stored
    assert "etavirp" not in stored


def test_a_session_that_stored_no_results_has_them_in_its_journal(user, world):
    world.run("craze", "prompt", "once")
    [journal] = (craze_dir() / "journal").rglob("*.jsonl")
    lines = map(json.loads, journal.read_text().splitlines())
    [fields] = (each["fields"] for each in lines if each.get("kind") == "craze_session")
    assert user.json("result", fields["crazeSessionId"])["message"] == "echo: once"


def test_a_model_that_the_agent_lacks_gets_no_prompt(user, world):
    error = user.json("new", "--wait", "--model", "fake-smal", "task", exits=1)["error"]
    assert 'no model "fake-smal"; the nearest names are fake-small' in error["message"]
    assert user.prompts == []


def test_a_fork_leaves_the_default_provider(user, world):
    user.new("first")
    other = '[agents.other]\ncommand = ["craze-fake-agent"]\n'
    world.config((craze_dir() / "config.toml").read_text() + other)
    forked = user.json("fork", user.short, "--in-place", "--provider", "other")
    user.json("wait", forked["session"])
    assert load_config().provider == "fake"


@pytest.mark.long
def test_a_send_starts_afresh_though_a_client_holds_the_failed_start(user, world):
    user.new("first")
    user.stop()
    user.configure("exit-two-lines")
    world.start("craze", "serve", "--load", user.short)

    async def has_failed(session):
        return session.row.start_failed

    async def send_while_attached(session):
        await session.attach(when="now")
        user.configure()
        return await trio.to_thread.run_sync(user.send, "again")

    wait_until(
        lambda: live_hosts() and live_hosts()[0].socket and user.visit(has_failed),
        "the failed start",
    )
    assert user.visit(send_while_attached)["message"] == "echo: again"
