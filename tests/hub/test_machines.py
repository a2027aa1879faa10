import json
import shutil
import socket
import subprocess
from contextlib import closing

import pytest

from craze.client.machines.link import bridge_script, link_command
from craze.client.machines.machine import LOCAL, find_machine
from craze.client.transport import Unreachable
from craze.errors import UsageError
from craze.store.config import Config
from craze.store.config_tables import MachineConfig
from craze.store.registry import live_hosts
from tests.forge.github import GitHub
from tests.hub.conftest import CONFIG
from tests.hub.sshd import start_sshd
from tests.runner.machine import RunnerMachine
from tests.support.waiting import wait_until
from tests.tasks.landing_shop import IDENTITY

BOX = ("--machine", "box")


@pytest.fixture
def sshd(craze, world):
    with closing(start_sshd(world)) as sshd:
        world.config(CONFIG + sshd.machine("box"))
        yield sshd


@pytest.mark.long
def test_a_session_on_another_machine_from_start_to_reload(inline, world, sshd):
    started = inline("new", *BOX, "-C", "~/project", "run", "hang", env={"LOCAL_KEY": "k"})
    (agent,) = world.processes("craze-fake-agent")
    assert "LOCAL_KEY" not in agent.environ()
    short = started.split()[1]
    assert started == f"started {short} in {sshd.home}/project on box\n"
    assert (live_hosts(), inline("cancel", short, *BOX)) == ([], "cancelled turn-1\n")
    assert inline.outcome("wait", short, *BOX)[0] == 3
    assert inline("stop", "run hang", *BOX) == f"stopped {short}\n"
    newer = {"provider": "demo", "cwd": "/w", "updatedAt": "2099-01-01T00:00:00Z"}
    with (sshd.home / ".craze/sessions.jsonl").open("a") as index:  # More than its hub lists.
        index.writelines(json.dumps(newer | {"sessionId": f"n{n}"}) + "\n" for n in range(200))
    result = inline.json("send", "run hang", *BOX, "--wait", "again")
    assert (result["message"], result["attach"]) == (
        "echo: again",
        f"craze attach --session {short} --machine box",
    )
    check = ("--check", 'echo run >> "$HOME/runs"; test -e done || { : > done; false; }')
    checked = inline.json("send", short, *BOX, "--wait", *check, "once more")["check"]
    assert (checked["passed"], checked["rounds"]) == (True, 2)
    assert [(sshd.home / name).read_text() for name in ("runs", "project/done")] == [
        "run\n" * 2,
        "",
    ]
    assert "mode=plan" in inline("new", *BOX, "--wait", "--plan", "run settings")
    assert f"recent: {sshd.home}\n" in inline("providers", *BOX)
    assert len(sshd.connections) == 1


@pytest.mark.long
def test_a_turn_survives_a_killed_connection(inline, world, sshd, tmux):
    def is_followed_by_both():
        row = inline.json("ps", *BOX)["sessions"][0]["row"]
        return (row["activity"], row.get("attached")) == ("working", 2)

    session, gate = inline.new(*BOX)["sessionId"], world.fifo()
    terminal = tmux.start("craze", "attach", *BOX)
    waiting = world.start("craze", "send", session, *BOX, "--wait", "--json", f"hold {gate}")
    wait_until(is_followed_by_both, "the turn to start")
    sshd.drop_connections()
    world.release(gate)
    result = json.loads(waiting.finish().stdout)
    assert (result["status"], result["message"]) == ("completed", f"echo: hold {gate}")
    assert "partial" not in result
    terminal.wait_for("echo: hold")
    terminal.type("typed here")
    terminal.keys("Enter")
    terminal.wait_for("echo: typed here")


@pytest.mark.long
def test_work_from_a_machine_with_no_clone_and_no_token_becomes_a_pull_request(
    inline, world, sshd, tmp_path
):
    (sshd.home / "system/git").symlink_to(shutil.which("git"))
    (world.home / ".gitconfig").write_text(IDENTITY)
    with GitHub(tmp_path) as github:
        RunnerMachine(world, github).connect("--ci-interval", "100ms")
        with (sshd.home / ".craze/config.toml").open("a") as config:
            config.write('[agents.fake.env]\nFAR_KEY = "k-0123456789abcdef"\n')
        prompt = "Add a\nsh echo x > a; echo $FAR_KEY > b"
        short = inline.json("new", *BOX, "--worktree", "--wait", prompt)["short"]
        assert json.loads(inline.outcome("pr", short, "--json")[1])["reason"] == "secret"
        inline("send", short, "--wait", "sh : > b")
        opened = inline.json("pr", short)
        assert opened["branch"] == "craze/add"
        (pull,) = github.pulls()
        github.set_status(opened["commit"], "failure")
        wait_until(lambda: "CI is failing" in inline("result", short), "the agent to hear of CI")
    assert all(each in pull["body"] for each in ("sh echo x > a", "a (added)"))


def test_a_machine_that_fails_is_one_line_and_hides_no_other(inline, world, sshd):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        broken = sshd.machine("off", closed.getsockname()[1]) + sshd.machine(
            "bare", craze="~/no such"
        )
        world.config(CONFIG + broken + sshd.machine("box"))
        assert inline.outcome("providers", "--hub", *BOX) == (
            1,
            "",
            "craze providers: machine box: no hub is running\n",
        )
        inline.new("--title", "near")
        inline.new(*BOX, "--title", "far")
        code, stdout, stderr = inline.outcome("ps", "--all-machines")
        assert inline.outcome("send", "abcd", "--machine", "off", "hi")[0] == 1
    ends = sorted((line.split()[0], line.split()[-1]) for line in stdout.splitlines())
    assert (code, ends) == (0, [("MACHINE", "TITLE"), ("box", "far"), ("local", "near")])
    off, bare = stderr.splitlines()
    assert off.startswith("craze ps: machine off: ssh: connect to host 127.0.0.1 port ")
    assert bare.startswith("craze ps: machine bare: craze was not found there")


@pytest.mark.parametrize(
    "name",
    ["box", "me@box.example", "me@corp@box", "ssh://me@[::1]:2222", "fe80::1%eth0", "10.0.0.1"],
)
def test_a_destination_comes_after_every_option(name):
    assert link_command(find_machine(name, Config()).route, "true")[-3:-1] == ["--", name]


@pytest.mark.parametrize(
    "name", ["", "-V", "me@-V", "ssh://-V", "a b", "a;b", "$(a)", "`a`@b", "a\n", "a'b", "a*"]
)
def test_what_could_be_an_option_or_a_shell_word_is_no_destination(name):
    with pytest.raises(UsageError):
        find_machine(name, Config())
    with pytest.raises(Unreachable):
        link_command(MachineConfig(ssh=name), "true")


def test_local_is_this_machine_unless_the_config_says_otherwise():
    assert find_machine("local", Config()) is LOCAL
    assert not find_machine("local", Config(machines={"local": MachineConfig(ssh="box")})).is_local


def test_the_path_of_craze_is_one_word_over_there(home):
    (program := home / "it's $here; now").write_text('#!/bin/sh\necho "$@"\n')
    program.chmod(0o755)
    command = link_command(
        MachineConfig(ssh="box"), bridge_script(f"~/{program.name}", start=False)
    )[-1]
    assert subprocess.check_output(["sh", "-c", command]) == b"bridge --hub --no-start\n"


def test_a_name_whose_table_is_broken_is_not_tried_as_a_host(inline, world):
    world.config("[machines.box]\nargs = 1\n")
    code, _, stderr = inline.outcome("ps", *BOX)
    assert (code, stderr.startswith("craze ps: config.toml: machines.box is ignored")) == (1, True)
