"""Whose environment a session has: its caller's, or the login shell's, and never a stranger's."""

import json
import os
import shutil
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from craze.hub.hosts import session_environment
from craze.store.hub_record import read_hub_record
from craze.store.paths import cache_path
from craze.store.registry import live_hosts
from craze.system import login_shell
from protocol.control.hub import Create, GetCreateOptions, Reopen
from tests.support.stored_files import files_with
from tests.support.waiting import wait_until
from tests.support.world import command_line


def agent_environment(session_id):
    (entry,) = (each for each in live_hosts() if each.craze_session_id == session_id)
    children = psutil.Process(entry.pid).children()
    (agent,) = (each for each in children if "craze-fake-agent" in command_line(each))
    return agent.environ()


def test_a_session_has_its_callers_environment_and_nothing_records_it(craze, inline, world):
    craze("ps", env={"DATABASE_URL": "value-of-the-starter"})
    assert "DATABASE_URL" not in psutil.Process(craze.hub_pid).environ()
    mine = {"MINE": "value-of-the-caller", "LATIN": os.fsdecode(b"caf\xe9")}
    session = inline.new("hi", env=mine | {"CLAUDECODE": "1"})["sessionId"]
    has = agent_environment(session)
    assert mine.items() <= has.items()
    assert not has.keys() & {"DATABASE_URL", "CLAUDECODE", "SSH_AUTH_SOCK"}

    inline("wait", session)
    inline("stop", session)
    inline("new", "--load", session, env={"MINE": "value-of-the-loader"})
    assert agent_environment(session)["MINE"] == "value-of-the-loader"
    assert not world.processes("value-of-the")
    assert files_with("value-of-the", world.home) == []


def test_a_wake_and_a_phone_get_the_login_shells_environment(craze, inline, world):
    of_a_project = {"LD_LIBRARY_PATH": "/project/lib", "PYTHONUSERBASE": "/project/python"}
    craze("ps", env=of_a_project)
    session = inline.json("new", "--wait", "hi", env={"SECRET": "the creator's"})["session"]
    inline("stop", session)
    world.env["FROM_PROFILE"] = "yes"
    third_party = {"SECRET": "the sender's", "FROM_PROFILE": None}
    craze("msg", "send", session, "wake up", env=third_party)

    hello = {"protocols": [1], "client": {"kind": "shed"}}
    calls = [("hello", hello), ("session.create", {"cwd": str(world.workspace)})]
    phone = world.start("craze", "bridge", "--hub", stdin=None, env=third_party)
    for method, params in calls:
        request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        phone.write(json.dumps(request) + "\n")
    phone.wait_for('"prompt":"none"')
    assert len(live_hosts()) == 2
    for entry in live_hosts():
        has = agent_environment(entry.craze_session_id)
        assert (has["FROM_PROFILE"], has.get("SECRET")) == ("yes", None)
        assert has["PATH"] == world.env["PATH"]
        assert not has.keys() & of_a_project.keys()


async def test_what_python_cannot_start_without_is_passed_on(world, monkeypatch):
    script = f'#!/bin/sh\n[ -n "$PYTHONUSERBASE" ] && exec {sys.executable} "$@"\n'
    monkeypatch.setattr(sys, "executable", str(world.program("python", script)))
    monkeypatch.setenv("SHELL", world.env["SHELL"])
    monkeypatch.setenv("PYTHONUSERBASE", "/python")
    assert (await session_environment(None))["PYTHONUSERBASE"] == "/python"


def test_a_hub_that_would_pass_on_its_starters_environment_is_replaced(inline, world):
    outdated = (
        "import dataclasses, craze.hub.requests as r, craze.cli.main as m\n"
        "r.CAPABILITIES = dataclasses.replace(r.CAPABILITIES, caller_environment=False); m.main()"
    )
    old = world.start(sys.executable, "-c", outdated, "hub")
    wait_until(read_hub_record, "the old hub")
    session = inline.new(env={"MINE": "yes"})["sessionId"]
    assert agent_environment(session)["MINE"] == "yes"
    assert old.process.poll() is not None


def test_the_hub_judges_providers_for_the_one_who_asks(inline, world):
    def ready(**env):
        listed = inline.json("providers", "--hub", env=env)["providers"]
        return {each["id"] for each in listed if each["state"] == "ready"}

    (tools := world.root / "tools").mkdir()
    world.program("grok", "").rename(tools / "grok")
    equipped = {"PATH": f"{tools}:{world.env['PATH']}", "ANTHROPIC_API_KEY": "key-of-the-caller"}
    inline("ps", env=equipped)
    assert ready() == {"fake"}
    assert ready(**equipped) == {"fake", "grok", "native"}


def test_an_ssh_link_leads_to_its_callers_agent_until_that_dies(inline, world):
    with ExitStack() as stack:
        agents = {name: stack.enter_context(socket.socket(socket.AF_UNIX)) for name in "abc"}
        logins = {name: {"SSH_AUTH_SOCK": world.runtime_dir / name} for name in agents}
        for name, agent in agents.items():
            agent.bind(str(world.runtime_dir / name))
            agent.listen(1024)
        sessions = [inline.new(env=logins[name])["sessionId"] for name in "ab"]
        links = [Path(agent_environment(each)["SSH_AUTH_SOCK"]) for each in sessions]

        def targets_after_ps(env):
            inline("ps", env=env)
            return "".join(link.resolve().name for link in links)

        assert targets_after_ps(logins["c"]) == "ab"
        agents["b"].close()  # Its socket file stays, as after a kill.
        assert targets_after_ps(logins["c"]) == "ac"
        (world.runtime_dir / "a").unlink()
        assert targets_after_ps(logins["b"]) == "ac"
        assert targets_after_ps({"SSH_AUTH_SOCK": links[1]}) == "cc"
    inline("stop", sessions[1])
    wait_until(lambda: list(cache_path("ssh").iterdir()) == links[:1], "the host's link to go")


@pytest.mark.parametrize(
    ("shell", "file", "profile", "key"),
    [
        ("bash", ".profile", "printf 'no newline'; sleep 600 & export KEY='a\nb'", "a\nb"),
        ("bash", ".profile", "if then fi (", None),
        ("bash", ".profile", "export KEY=k; case $- in *i*) exec true;; esac", "k"),
        ("bash", ".profile", "read answer; head -c 5000000 /dev/zero; export KEY=k", "k"),
        ("zsh", ".zshrc", "echo hello; export KEY=k", "k"),
        ("fish", ".config/fish/config.fish", "echo hello; set -x KEY k", "k"),
    ],
)
async def test_a_noisy_or_broken_profile(home, monkeypatch, shell, file, profile, key):
    monkeypatch.setattr(login_shell, "SHELL_SECONDS", 60)
    (home / file).parent.mkdir(parents=True, exist_ok=True)
    (home / file).write_text(profile + "\n")
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)  # Or fish makes them.
    program = shutil.which(shell) or pytest.skip(f"{shell} is not installed")
    found = await login_shell.login_environment({"HOME": str(home), "SHELL": program})
    assert (found["HOME"], found.get("KEY")) == (str(home), key)


@pytest.mark.parametrize("script", ["#!/bin/sh\nexec sleep 600", "not a program"])
async def test_a_shell_that_hangs_or_cannot_run_changes_nothing(world, monkeypatch, script):
    monkeypatch.setattr(login_shell, "SHELL_SECONDS", 0.1)
    (shell := world.program("shell", "")).write_text(script)
    base = world.environment({"SHELL": shell})
    assert await login_shell.login_environment(base) == base
    assert not world.processes()


@pytest.mark.parametrize("bad", [{"A=B": "secret"}, {"A": "secret\0"}])
def test_an_impossible_environment_is_refused_and_never_quoted(bad):
    for call in (Create(cwd="/", environment=bad), Reopen("id", bad), GetCreateOptions(bad)):
        assert call.fault().startswith("environment must")
        assert "secret" not in call.fault() + repr(call)
