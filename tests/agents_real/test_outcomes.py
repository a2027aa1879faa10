"""Checks, results and unknown models, with real agents."""

import json
import shlex

import pytest


def craze(world, *words):
    done = world.run("craze", *words, "--json")
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "grok"])
def test_an_unknown_model_gets_no_prompt(world, lab, name):
    lab.configure(name)
    code, said = craze(world, "new", "--wait", "--model", "no-such-model", "SAY: hello")
    assert code == 1, said
    assert 'no model "no-such-model"' in said["error"]["message"]
    assert "SAY: hello" not in json.dumps(lab.model_requests(name))


@pytest.mark.parametrize("name", ["claude", "codex-cli"])
def test_a_failed_check_gives_the_agent_another_round(world, lab, name):
    lab.configure(name)
    check = "test -e fixed || { printf '\\nRUN: touch fixed\\n'; false; }"
    _, started = craze(world, "new", "--unattended", "--check", check, "SAY: done")
    code, result = craze(world, "wait", started["short"], "--from", started["handle"])
    assert (code, result["check"]["rounds"], result["toolCalls"]) == (0, 2, 1)
    assert craze(world, "result", started["short"]) == (0, result)


def test_grok_build_runs_a_command_and_keeps_its_history(world, lab):
    program = world.root / "grok"
    variables = [f"{name}={value}" for name, value in lab.env("grok").items()]
    program.write_text(
        f'#!/bin/sh\nexec {shlex.join(["env", *variables, *lab.command("grok")])} "$@"\n'
    )
    program.chmod(0o755)
    world.config(f'[agents]\ngrok-build = "{program}"\n')
    code, first = craze(world, "new", "--provider", "grok-build", "--wait", "RUN: touch made")
    assert (code, (world.workspace / "made").exists()) == (0, True), first
    assert craze(world, "stop", first["short"])[0] == 0
    code, second = craze(world, "send", first["short"], "--wait", "SAY: again")
    assert (code, second["message"]) == (0, "again")
    asked = [json.dumps(request) for request in lab.model_requests("grok")]
    assert any("RUN: touch made" in each and "SAY: again" in each for each in asked)
