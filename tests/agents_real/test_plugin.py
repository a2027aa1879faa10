"""The Claude Code plugin, in the real Claude Code.

The model is scripted, so these show that the plugin loads and that its steps work, and not that
a real model follows them.
"""

import json
import re
import shlex
from pathlib import Path

import pytest

from craze.cli.parser import parse

ROOT = Path(__file__).parents[2]
PLUGIN = ROOT / "plugin"
STEPS = (PLUGIN / "skills/forwarding/SKILL.md").read_text()
NEW, SEND = re.findall(r"^ *(craze (?:new|send) .*)$", STEPS, re.M)
PRESETS = ("sol", "astra", "grok", "muse", "cursor")


def claude(world, lab, *words):
    done = world.run(*lab.command("claude-cli"), *words, env=lab.env("claude-cli"))
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_repository_installs_as_a_plugin(world, lab):
    for folder in (ROOT, PLUGIN):
        assert "Validation passed\n" in claude(world, lab, "plugin", "validate", folder)
    claude(world, lab, "plugin", "marketplace", "add", ROOT, "--scope", "project")
    claude(world, lab, "plugin", "install", "craze@craze", "--scope", "project")
    lines = claude(world, lab, "-p", "hi", "--output-format", "stream-json", "--verbose")
    offered = {name for line in lines.splitlines() for name in json.loads(line).get("agents", ())}
    assert {f"craze:{name}" for name in ("delegate", *PRESETS)} <= offered


@pytest.mark.parametrize("name", PRESETS)
def test_a_presets_command_is_one_that_craze_takes(name):
    [flags] = re.findall(r"FLAGS: `(.*)`", (PLUGIN / f"agents/{name}.md").read_text())
    call, _ = parse(shlex.split(NEW.replace("FLAGS", flags))[1:])
    assert call.keywords["start"].model == flags.split()[3]


def test_a_forwarder_is_given_the_steps_and_only_the_tools_that_they_need(world, lab):
    errand = {"subagent_type": "craze:sol", "description": "Forward", "prompt": "the task"}
    call = f"TOOL: Agent {json.dumps(errand | {'run_in_background': False})}"
    claude(world, lab, "-p", call, "--plugin-dir", PLUGIN, "--allowedTools", "Agent")
    bodies = [request["body"] for request in lab.model_requests("claude-cli")]
    [forwarder] = [body for body in bodies if NEW in json.dumps(body)]
    assert "haiku" in forwarder["model"]
    assert "--model chatgpt/gpt-6.1-sol" in json.dumps(forwarder["system"])
    assert {tool["name"] for tool in forwarder["tools"]} == {"Bash", "Write"}


def test_the_steps_work_through_claude_codes_tools(world, lab):
    task = world.root / "craze-delegate-task"
    # The lab gives Claude Code an environment of its own, and craze needs the world's.
    ours = shlex.join(["env", *(f"{name}={value}" for name, value in world.env.items())])

    def forward(command, text):
        write = json.dumps({"file_path": str(task), "content": text})
        steps = f"TOOL: Write {write}\nRUN: {ours} {command.replace('FILE', str(task))}"
        tools = ("--add-dir", world.root, "--allowedTools", "Bash", "Write")
        return claude(world, lab, "-p", steps, *tools)

    world.config('[agents.fake]\ncommand = ["craze-fake-agent"]')
    first = forward(NEW.replace("FLAGS", "--provider fake"), "it's `$HOME`")
    assert "echo: it's `$HOME`\n---\ncompleted" in first
    short = re.search(r"session (\w{8})", first)[1]
    assert "echo: more\n---\ncompleted" in forward(SEND.replace(" ID ", f" {short} "), "more")
    assert not task.exists()
