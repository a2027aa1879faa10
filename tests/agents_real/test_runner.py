"""A real agent does an assignment in the default sandbox, against the mock of GitHub."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import tomlkit

from tests.agents_real.conftest import INSTALLER_ENV
from tests.forge.github import GitHub
from tests.lab.agents import CACHE
from tests.lab.isolation import raise_loopback
from tests.runner.machine import RunnerMachine, pushed_in


@pytest.mark.parametrize("name", ["opencode", "claude"])
def test_an_issue_becomes_a_pull_request_and_a_comment_finds_its_context(
    world, lab, tmp_path, request, name
):
    command, env = lab.command(name), lab.env(name)
    if [interface for _, interface in socket.if_nameindex()] != ["lo"]:
        return run_again_with_only_loopback(request)
    raise_loopback()
    command[-2] = "inside-namespace"
    env["REAL_AGENT_PASS"] += ",CRAZE_PROXY_URL,CRAZE_PROXY_BEARER,CRAZE_SANDBOXED"
    agent = {"command": command, "env": env, "state": [env["REAL_AGENT_HOME"] + "/"]}
    del env["REAL_AGENT_LOG"]  # The sandbox could not write it.
    the_lab = {"read": [str(CACHE), str(Path(__file__).parents[1])]}
    world.config(tomlkit.dumps({"agents": {name: agent}, "sandbox": the_lab}))
    craze = shutil.which("craze", path=world.env["PATH"])

    with GitHub(tmp_path) as github:
        machine = RunnerMachine(world, github)
        machine.connect("--provider", name)
        number = machine.assign(f"RUN: (echo in-$CRAZE_SANDBOXED; {craze} task list) > answer 2>&1")
        assert machine.start("--once").process.wait() == 0, machine.runner.stderr
        answer = github.read(pushed_in(github.posts(number)[-1]), "answer")
        assert answer.startswith("in-1\n")
        assert "Do a thing" in answer

        (session,) = world.craze_home.glob("worktrees/sessions/*.json")
        assert machine.craze("stop", session.stem).returncode == 0
        github.comment("member", number, "@bot RECALL:")
        assert machine.start("--once").process.wait() == 0, machine.runner.stderr
        assert "You are assigned issue" in github.posts(number)[-1]
        assert machine.files_with(github.token) == ["profile.json"]


def run_again_with_only_loopback(request):
    """The lab allows an agent no other network, and this agent must share the runner's."""
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    test = [sys.executable, "-m", "pytest", "-q", "--timeout=840", request.node.nodeid]
    subprocess.run([*unshare, *test], env=INSTALLER_ENV, cwd=request.config.rootpath, check=True)
