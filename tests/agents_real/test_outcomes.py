"""Checks, results and unknown models, with real agents."""

import json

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
