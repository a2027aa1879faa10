"""`craze prompt` as a real process, with the fake agent."""

import json
import signal

import pytest

from tests.support.waiting import wait_until

PROMPT = ("craze", "prompt")


@pytest.fixture(autouse=True)
def _fake_agent(world):
    world.env["CRAZE_AGENT_BIN"] = "craze-fake-agent"
    yield
    assert not world.processes(), "the command left a process behind"


def run(world, *words, script="echo", env=None, **options):
    return world.run(*PROMPT, *words, env={"CRAZE_FAKE_SCRIPT": script, **(env or {})}, **options)


def lines(done, *kinds):
    parsed = [json.loads(line) for line in done.stdout.splitlines()]
    return [line for line in parsed if not kinds or line["type"] in kinds]


def said(done):
    return "".join(line["text"] for line in lines(done, "text") if "agent" not in line)


def only_error(done, code=1):
    assert done.returncode == code
    [line] = done.stderr.splitlines()
    assert line.startswith("craze prompt: ")
    return line.removeprefix("craze prompt: ")


def test_a_reply_and_nothing_else(world):
    done = run(world, "--provider", "grok", "--follow-up", "- two", "one", script="grok-echo")
    assert (done.returncode, done.stdout, done.stderr) == (0, "echo: one\n\necho: - two", "")
    assert (world.craze_home / "config.toml").read_text().strip() == 'provider = "grok"'
    assert not (world.craze_home / "sessions.jsonl").exists()
    assert not list(world.runtime_dir.glob("*/*.sock"))


def test_stdin_as_people_save_it(world):
    assert run(world, stdin="\ufeffone\r\ntwo\r\n").stdout == "echo: one\ntwo"


def test_a_stray_byte_on_stdin_is_sent_and_remarked_on(world):
    done = run(world, stdin=b"caf\xe9")
    assert (done.stdout, "not UTF-8" in done.stderr) == ("echo: caf\ufffd", True)


@pytest.mark.parametrize(
    ("words", "stdin", "code", "cause"),
    [
        ([], " \n", 2, "no prompt"),
        ([], "hi".encode("utf-16-le"), 2, "not UTF-8"),
        ([], "x" * (5 << 20), 1, "4 MiB"),
        (["hi", *["--follow-up", "x"] * 33], None, 1, "at most 32"),
        (["hi", "--follow-up", "é" * 20_000], None, 1, "32 KiB"),
        (["hi", "--provider", "native"], None, 2, "CRAZE_AGENT_BIN cannot be used"),
    ],
    ids=["blank", "binary", "huge", "too many", "too long", "native"],
)
def test_refusals_start_nothing(world, words, stdin, code, cause):
    assert cause in only_error(run(world, *words, stdin=stdin), code)
    assert not world.craze_home.exists()


def test_json_follows_the_queue_and_matches_the_journal(world):
    done = run(world, "--json", "--follow-up", "b", "--follow-up", "c", "a")
    steps = [line.get("event", "done") for line in lines(done, "queue", "done")]
    assert steps == ["queued", "queued", "done", "sent", "done", "sent", "done"]
    assert all(list(line)[:2] == ["type", "seq"] for line in lines(done))
    [journal] = world.craze_home.glob("journal/*/*.jsonl")
    recorded = map(json.loads, journal.read_text().splitlines())
    kinds = {line["seq"]: line["eventType"] for line in recorded if line["type"] == "event"}
    assert all(kinds[line["seq"]] == line["type"] for line in lines(done))


@pytest.mark.parametrize(
    ("script", "cause"),
    [("refusal", "refusal"), ("turnfail", "the turn failed"), ("crash", "exit status 3")],
)
def test_a_bad_turn_ends_the_chain(world, script, cause):
    done = run(world, "--json", "--follow-up", "never", "hi", script=script)
    assert cause in only_error(done)
    assert [line["event"] for line in lines(done, "queue")] == ["queued", "removed"]
    assert len(lines(done, "done", "error")) == 1


@pytest.mark.parametrize(
    ("words", "script", "cause"),
    [
        (["--agent-bin", "/no/such"], "echo", "agent binary not found: /no/such"),
        ([], "exit-two-lines", "exit status 1"),
    ],
)
def test_an_agent_that_cannot_start(world, words, script, cause):
    done = run(world, "--json", *words, "hi", script=script)
    assert cause in only_error(done)
    [line] = lines(done)
    assert list(line) == ["type", "message"]
    assert cause in line["message"]
    assert not (world.craze_home / "config.toml").exists()


def test_noise_is_not_taken_for_a_reply(world):
    done = run(world, "hi", script="noise")
    assert (done.returncode, done.stdout) == (0, "echo: hi")
    assert len(done.stderr.splitlines()) <= 1


def test_a_broken_config_costs_one_line(world):
    path = world.config("provider = ")
    done = run(world, "hi")
    assert "config.toml is not valid TOML" in only_error(done, 0)
    assert (done.stdout, path.read_text()) == ("echo: hi", "provider = ")


def test_an_empty_turn_is_remarked_on(world):
    assert only_error(run(world, "hi", script="empty"), 0).endswith("without any output")


def test_a_setting_that_was_skipped_is_remarked_on(world):
    assert "effort" in only_error(run(world, "--effort", "heroic", "hi", script="effort"), 0)


def test_decisions_are_used_in_order_and_then_all_is_rejected(world):
    decisions = ["--permission-decision", "reject-once", "--permission-decision", "allow-once"]
    more = ["--follow-up", "b", "--follow-up", "c"]
    done = run(world, "--json", "--no-force", *decisions, *more, "a", script="permission")
    answers = [part.strip()[:5] for part in said(done).split("permission: ")[1:]]
    assert answers == ["rejec", "allow", "rejec"]
    assert len(lines(done, "permission")) == 3
    assert "--permission-decision" in only_error(done, 0)


def test_questions_and_plans_answer_themselves(world):
    done = run(world, "--json", "--follow-up", "run plan", "run ask")
    [question], [plan] = lines(done, "question"), lines(done, "plan")
    assert question["auto"]
    assert question["answers"]
    assert (plan["auto"], plan["accepted"], done.returncode) == (True, True, 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_clears_the_queue_and_then_cancels(world, number):
    command = world.start(*PROMPT, "--json", "--follow-up", "never", "run hang-ack")
    command.wait_for("ack")
    command.signal(number)
    done = command.finish()
    assert only_error(done) == "interrupted"
    steps = [line.get("event") or line["stopReason"] for line in lines(done, "queue", "done")]
    assert steps == ["queued", "removed", "cancelled"]


def test_a_second_signal_does_not_wait_for_the_agent(world):
    command = world.start(*PROMPT, "--json", "--follow-up", "never", "run ignore-cancel")
    command.wait_for('"text","seq"')
    command.signal(signal.SIGINT)
    command.wait_for("removed")
    command.signal(signal.SIGINT)
    done = command.finish()
    assert only_error(done) == "interrupted"
    assert '"done"' not in done.stdout


def test_ctrl_c_while_the_agent_starts(world):
    command = world.start(*PROMPT, "hi", env={"CRAZE_FAKE_SCRIPT": "silent-init"})
    wait_until(lambda: world.processes("craze-fake-agent"), "the agent")
    command.signal(signal.SIGINT)
    done = command.finish()
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "craze prompt: interrupted")


def test_a_reader_that_goes_away(world):
    done = world.run("sh", "-c", "craze prompt 'flood 100000' | head -c 1")
    assert done.stderr == "craze prompt: its reader went away (stdout closed)\n"


def test_a_sub_agent_that_never_finishes_is_not_waited_for(world):
    done = run(world, "--json", "--provider", "grok", "go", script="grok-subagent-late-hold")
    assert done.returncode == 0
    assert lines(done, "subagent")[0]["event"] == "spawned"


def test_a_flood_reaches_a_slow_reader_whole_and_in_order(world):
    slow = "import sys, time; sys.stdin.buffer.peek(); time.sleep(0.5); print(sys.stdin.read())"
    world.program("slow-reader", slow)
    done = world.run("sh", "-c", "craze prompt 'flood 100000' | slow-reader")
    numbers = [int(word) for word in done.stdout.split() if word.isdigit()]
    assert (numbers == list(range(100_000)), done.stderr) == (True, "")


def test_a_terminal_is_not_controlled_by_the_agent(world, tmux):
    script = "echo before; craze prompt 'run escapes'; echo after"
    terminal = tmux.start("sh", "-c", script)
    assert terminal.wait_for_exit() == 0
    shown = terminal.tmux("capture-pane", "-p", "-S", "-")
    assert shown.startswith("before\nabcd0;unclosed e\nafter\n")
    assert terminal.tmux("list-buffers") == ""
