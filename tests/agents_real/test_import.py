"""Conversations that the agents' own programs began, and the optional parts of ACP."""

import json

import pytest

from protocol.control.commands import CancelSubagent
from tests.agents_real.hosted import Hosted
from tests.lab import grok_recording
from tests.support.waiting import wait_until

PROMPT = "SAY: marmalade"
PLAIN = {
    "claude": ("claude-cli", "-p"),
    "pi": ("pi-cli", "-p"),
    "grok": ("grok", "--no-auto-update", "-p"),
}


def craze(world, *words):
    done = world.run("craze", *words)
    assert done.returncode == 0, done.stderr
    return done


def listed(world, name):
    lines = craze(world, "import", "--json", "--provider", name).stdout.splitlines()
    return [json.loads(line) for line in lines]


def begin_outside(world, lab, name):
    lab.configure(name, stock_permissions=True)
    if name == "opencode":  # The lab runs only its ACP server, whose history is the same.
        craze(world, "prompt", PROMPT)
        return
    program, *flags = PLAIN[name]
    done = world.run(*lab.command(program), *flags, PROMPT, env=lab.env(name), stdin="")
    assert "marmalade" in done.stdout, done.stderr


@pytest.mark.parametrize("name", [*PLAIN, "opencode"])
def test_a_conversation_is_imported_once_searched_continued_and_left_by_a_purge(world, lab, name):
    begin_outside(world, lab, name)
    [found] = listed(world, name)
    own_id, session = found["providerSessionId"], Hosted(world)
    session.id = json.loads(craze(world, "import", "--json", own_id[-12:]).stdout)["session"]
    assert json.loads(craze(world, "import", "--json", own_id).stdout)["session"] == session.id
    assert session.id[-8:] in craze(world, "search", "marmalade").stdout
    assert own_id in craze(world, "info", session.id).stdout.partition("outside craze")[2]
    assert PROMPT in session.send("RECALL:")["message"]
    said = [each.text for each in session.snapshot.main.entries if each.kind == "user"]
    assert said == [PROMPT, "RECALL:"]
    craze(world, "purge", session.id)
    assert [each["providerSessionId"] for each in listed(world, name)] == [own_id]


def test_what_codex_exec_began_is_imported_by_its_id(world, lab):
    lab.configure("codex")
    words = ("exec", "--json", "--skip-git-repo-check", PROMPT)
    done = world.run(*lab.command("codex-cli"), *words, env=lab.env("codex"), stdin="")
    own_id, session = json.loads(done.stdout.splitlines()[0])["thread_id"], Hosted(world)
    said = craze(world, "import", "--provider", "codex", own_id).stdout
    session.id, outcome, title = said.strip().split("  ")
    assert (outcome, title) == ("imported", PROMPT)
    assert craze(world, "import", own_id).stdout.startswith(f"{session.id}  already here")
    assert session.id in craze(world, "search", "marmalade").stdout
    assert PROMPT in session.send("RECALL:")["message"]


def test_an_import_is_forked(world, lab):
    begin_outside(world, lab, "claude")
    [found] = listed(world, "claude")
    session = craze(world, "import", found["providerSessionId"]).stdout.split()[0]
    craze(world, "fork", session, "--in-place", "--wait", "go on")
    assert "marmalade" in json.dumps([r for r in lab.model_requests("claude") if "go on" in str(r)])


def test_resume_offers_a_conversation_and_shows_it(world, lab, tmux):
    begin_outside(world, lab, "claude")
    craze(world, "new", "--wait", "SAY: ours")
    terminal = tmux.start("craze", "--resume")
    terminal.wait_for("import")
    terminal.keys("Down", "Enter")
    terminal.wait_for_no("esc quit")
    terminal.wait_until(lambda screen: screen.count("marmalade") >= 2, "the prompt and its reply")
    assert listed(world, "claude") == []


@pytest.mark.parametrize("name", ["claude", "codex", "pi"])
def test_a_purge_deletes_the_agents_own_copy(world, lab, name):
    lab.configure(name)
    (session := Hosted(world)).new(PROMPT)
    purged = craze(world, "purge", session.id)
    assert (f"{name}'s own copy" in purged.stdout, purged.stderr) == (True, "")
    assert listed(world, name) == []


def test_claudes_subagent_has_a_row_and_a_transcript_and_can_be_stopped(world, lab):
    def delegating(prompt):
        job = {"description": "Look around", "prompt": prompt, "run_in_background": False}
        return f"TOOL: Agent {json.dumps(job)}"

    lab.configure("claude")
    session = Hosted(world)
    assert session.new(delegating("RUN: echo $((6 * 7))"))["status"] == "completed"
    [child], [call] = session.snapshot.agents, session.tools
    assert (child.info.status, child.info.output) == ("completed", "Output: 42")
    assert (call.status, call.task.agent_id) == ("completed", child.info.id)

    session.command("send", delegating("SLOW: 600"))
    wait_until(lambda: len(session.snapshot.agents) == 2, "the second sub-agent")
    [running] = [each.info for each in session.snapshot.agents if each.info.status == "running"]
    session.call(CancelSubagent(running.id))
    assert session.wait()["status"] == "completed"
    assert {each.info.status for each in session.snapshot.agents} == {"completed", "cancelled"}


@pytest.mark.parametrize("name", ["codex-cli", "pi-cli"])
def test_the_highest_effort_is_taken(world, lab, name):
    lab.configure(name)
    done = craze(world, "prompt", "--effort=max", "SAY: hi")
    assert (done.stdout.strip(), done.stderr) == ("hi", "")


def test_the_reply_after_a_background_command_stands_apart(world, lab):
    lab.configure("claude-cli")
    job = {"command": "sleep 1", "run_in_background": True}
    said = craze(world, "prompt", f"TOOL: Bash {json.dumps(job)}").stdout
    assert said.count("Output: ") == said.count("\n\nOutput: ") + 1 > 1


def test_the_recording_of_grok_is_current(world, lab):
    lab.command("grok")
    env = world.environment(lab.env("grok"))
    real = grok_recording.record(
        grok_recording.REAL, grok_recording.REAL_PROMPTS, world.workspace, env
    )
    recorded = json.loads(grok_recording.RECORDING.read_text())
    assert (real["turn"], grok_recording.beyond(real, recorded)) == (recorded["turn"], {})
