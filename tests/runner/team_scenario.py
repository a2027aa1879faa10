"""A runner that joins with a code, and an agent that uses the team's tools, on either forge."""

import shutil
import sys
from pathlib import Path

from tests.support.repository import git

_KEY = "xoxb-1234-chat-token"
_CONFIG = f"""
[integrations.chat]
command = "{sys.executable}"
args = ["{Path(__file__).with_name("search_server.py")}"]
env = {{ CHAT_TOKEN = "{_KEY}" }}
"""
_TASK = (
    "sh craze integration list; craze integration search chat 'release blocker'; "
    "craze task checkpoint propose 1 --summary Halfway --next-step Test --next-step '- Ship'; "
    "craze task update 1 --status done; craze task list --assigned-to-me; "
    "env | grep -c CHAT_TOKEN; cat ~/.craze/config.toml; echo finished"
)


def join_and_use_the_tools(machine):
    forge, world = machine.forge, machine.world
    machine.connect("--no-push", "--integrations", "chat,drive", "--trust", "member,bot")
    code = machine.craze("runner", "invite").stdout
    shutil.rmtree(world.craze_home / "runners")
    with (world.craze_home / "config.toml").open("a") as config:
        config.write(_CONFIG)
    git(world.workspace, "config", "remote.team.url", f"{forge.url}/{forge.repo}.git")
    machine.assign(_TASK)

    joined = machine.craze("runner", "start", "--once", "--join", code, stdin=forge.token)
    assert joined.returncode == 0, joined.stderr
    assert "trusted: member, bot" in joined.stdout
    assert "no usable [integrations.drive]" in joined.stdout
    said = "\n".join(forge.posts(1))
    assert "finished" in said
    assert _KEY not in said
    assert "found release blocker with [craze:redacted-credential]" in said, said
    assert "#1 done" in said
    assert machine.files_with(_KEY) == ["config.toml"]
    (checkpoint,) = machine.json("task", "checkpoint", "list", "1")["checkpoints"]
    assert (checkpoint["summary"], checkpoint["nextSteps"]) == ("Halfway", ["Test", "- Ship"])
    (task,) = machine.json("task", "list", "--assigned-to-me")["tasks"]
    assert (task["status"], sorted(task["labels"])) == ("done", ["craze", "craze:done"])
