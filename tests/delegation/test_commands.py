"""The commands as a script uses them."""

import json
import re
import signal
from pathlib import Path

from craze.store.registry import live_hosts
from protocol.control.asks import Answer
from protocol.control.commands import AnswerAsk, Prompt
from tests.cli.hosts import saved
from tests.delegation.delegator import read
from tests.support.waiting import wait_until


def test_a_session_from_its_first_task_to_its_stop(user, world):
    task = world.root / "task.md"
    task.write_bytes("\ufeffcafé\r\nau lait\r\n\r\n".encode())
    first = world.run("craze", "new", "--wait", "--prompt-file", task, "--remove-prompt-file")
    short = user.short = user.entry.craze_session_id[-8:]
    footer = rf"completed · \S+ · 0 tool calls\ndirectory: {re.escape(str(world.workspace))}\n"
    footer += rf"session {short} · craze attach --session {short}\n"
    assert re.fullmatch(f"echo: café\nau lait\n---\n{footer}", first.stdout)
    assert (first.returncode, first.stderr, task.exists()) == (0, "", False)

    failed = user.send(stdin="run turnfail\n", exits=3)
    assert (failed["status"], failed["turn"]) == ("failed", "turn-2")
    assert "the turn failed" in failed["error"]

    assert world.run("craze", "cancel", short).stdout == "nothing to cancel\n"
    assert world.run("craze", "stop", short).stdout == f"stopped {short}\n"
    world.wait_for_no_processes()
    ended = world.run("craze", "wait", short, "--json")
    message = f"the session has ended (craze send {short} <prompt> reloads it)"
    assert read(ended, 1) == {"error": {"message": message}}
    assert ended.stderr == f"craze wait: {message}\n"


def test_a_queued_prompt_is_followed_by_its_handle_after_the_turn_ahead(user, world):
    first = user.start_new("run hang-ack")
    queued = world.run("craze", "send", user.short, "second").stdout.splitlines()
    assert queued[0] == "queued q-1 (position 1)"
    follow = queued[1].removeprefix("next: ").split()
    user.call(Prompt("queue", "third"))

    assert world.run("craze", "cancel", user.short).stdout == "cancelled turn-1\n"
    assert read(first.finish(), 3)["status"] == "cancelled"
    user.wait_for_text("echo: third")
    second = user.json(*follow[1:])
    assert (second["message"], second["turn"], second["row"]) == ("echo: second", "turn-2", "q-1")
    assert "partial" not in second


def test_a_timeout_leaves_the_turn_running(user, world):
    fifo = world.fifo()
    user.start_new(f"hold {fifo}")
    # A slow machine may use the time up before the session answers, which is exit 1.
    tries = (
        world.run("craze", "wait", user.short, "--json", f"--timeout={2**n}s") for n in range(6)
    )
    running = read(next(done for done in tries if done.returncode != 1), 5)
    world.release(fifo)
    done = user.json("wait", user.short, "--from", running["handle"], "--max-message", "6")
    assert (running["status"], done["status"], done["message"]) == (
        "running",
        "completed",
        "echo: ",
    )
    assert Path(done["messageFile"]).read_text().startswith(f"echo: hold {fifo}")


def test_a_permission_needs_input_and_holds_up_the_queue(user):
    asked = user.new("--no-force", "run permission", exits=4)
    behind = user.send("second", exits=4)
    assert (
        asked["ask"]["answer"] == f"craze answer {user.short} {asked['ask']['id']} --allow|--reject"
    )
    assert (behind["ask"], behind["blockedBy"]) == (asked["ask"], "turn-1")
    again = user.json("wait", user.short, "--from", behind["handle"], exits=4)
    assert (again["ask"], again["blockedBy"]) == (asked["ask"], "turn-1")

    allow = user.snapshot.asks[0].body.permission.option_of_kind("allow_once")
    user.call(AnswerAsk("perm-1", Answer(option_id=allow.option_id)))
    done = user.json("wait", user.short, "--from", asked["handle"])
    assert done["message"] == f"permission: {allow.option_id}"


def test_a_plan_is_returned_and_not_carried_out(user):
    result, later = user.new("run plan"), user.json("wait", user.short)
    for each in (result, later):
        assert (each["status"], each["plan"][:11]) == ("completed", "# Fake plan")
        assert [auto["choice"] for auto in each["autoAnswered"]] == ["returned"]
    assert (result["stopReason"], later) == ("cancelled", result)


def test_a_last_chunk_that_trails_its_turn_is_kept_for_a_later_wait(user, world):
    gate = world.fifo()
    assert user.new("run late-chunk", env={"CRAZE_FAKE_GATE": gate})["message"] == "early "
    world.release(gate)
    wait_until(lambda: user.snapshot.main.entries[-1].text == "late", "the late chunk")
    assert user.json("wait", user.short)["message"] == "early late"
    assert '"text":"late"' in user.journal.read_text()


def test_a_signal_ends_the_commands_own_prompt_and_no_other(user):
    owner = user.start_new("run hang-ack")
    assert owner.pid not in [parent.pid for parent in user.host.parents()]
    onlooker, behind = (
        user.start("wait", user.short),
        user.start("send", user.short, "--wait", "b"),
    )
    user.wait_for_clients(3)
    wait_until(lambda: user.snapshot.queue, "the second prompt to be queued")

    onlooker.signal(signal.SIGINT)
    assert read(onlooker.finish(), 1)["error"]["message"].startswith("interrupted")
    behind.signal(signal.SIGHUP)
    assert read(behind.finish(), 3)["status"] == "dropped"
    assert (user.snapshot.turn.id, user.snapshot.queue) == ("turn-1", ())
    owner.signal(signal.SIGTERM)
    assert read(owner.finish(), 3)["status"] == "cancelled"
    assert (user.snapshot.turn.id, user.prompts) == ("", ["run hang-ack"])


def test_a_cancel_that_the_agent_ignores_is_not_confirmed(user):
    owner = user.start_new("run ignore-cancel")
    owner.signal(signal.SIGTERM)
    error = read(owner.finish(), 1)["error"]
    way_back = f"craze wait {user.short} --from {error['handle']} follows it"
    assert error["message"] == f"cancel sent, not confirmed; {way_back}"


def test_a_signal_before_the_prompt_stops_the_new_session(user, world):
    user.configure("silent-init")
    command = user.start("new", "--wait", "task")
    wait_until(live_hosts, "the host")
    user.wait_for_clients(1)
    command.signal(signal.SIGTERM)
    result = read(command.finish(), 3)
    assert result["status"] == "cancelled"
    assert result["error"].startswith("interrupted before the prompt was sent; the session it st")
    world.wait_for_no_processes()


def test_a_send_that_gives_up_on_a_reload_leaves_its_host_to_the_next(user, world):
    user.short, gate = saved(world, "fake").craze_id, world.fifo()
    user.configure("slow-init")
    command = user.start("send", user.short, "--wait", "first", env={"CRAZE_FAKE_GATE": gate})
    [host] = wait_until(live_hosts, "the host")
    command.signal(signal.SIGTERM)
    assert read(command.finish(), 3)["error"] == "interrupted before the prompt was sent"
    world.release(gate)
    assert user.send("second")["turn"] == "turn-1"
    assert (user.entry.pid, user.prompts) == (host.pid, ["second"])


def test_an_agent_that_cannot_start_is_named_and_its_session_stopped(user, world):
    done = world.run("craze", "new", "--wait", "--provider", "cursor", "task")
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(
        r"craze new: session \w{8} did not start: agent binary not found: .*"
        r"; the session it started was stopped\n",
        done.stderr,
    )
    world.wait_for_no_processes()


def test_a_prompt_that_never_ends_is_timed_out(user):
    command = user.start("new", "--wait", "--timeout", "1ms", stdin=None)
    command.wait_for("craze new: timed out reading the prompt from stdin")
    assert json.loads(command.stdout).keys() == {"error"}
    assert (command.finish().returncode, live_hosts()) == (1, [])


def test_a_terminal_shows_one_live_line_and_loses_it_at_the_end(user, world, tmux):
    fifo = world.fifo()
    terminal = tmux.start("sh", "-c", f"craze new --wait hold {fifo}; sleep 60")
    terminal.wait_for("s · Thinking")
    world.release(fifo)
    terminal.wait_for("craze attach --session")
    assert str(terminal.screen()).startswith("echo: hold")
    assert "Thinking" not in str(terminal.screen())
