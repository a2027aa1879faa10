"""A real agent starts a session and prints a key, each through its own shell tool."""

import json
import shlex

import pytest

from craze.system.redaction import MARKER
from tests.delegation.delegator import Delegator

KEY = "ghp_0123456789abcdefghijklmnop"


@pytest.mark.parametrize("name", ["opencode", "claude"])
def test_its_child_asks_too_and_its_key_is_not_kept(world, lab, name):
    user = Delegator(world)
    lab.configure(name)
    (world.workspace / "key").write_text(KEY)
    outside = [f"{each}={world.env[each]}" for each in ("HOME", "PATH", "CRAZE_RUNTIME_DIR")]
    new = ["craze", "new", "--wait", "--json", "--force", "--provider=demo", "run permission"]
    command = f"cat key; {shlex.join(['env', '-i', *outside, *new])} > child.json"
    world.env["GH_TOKEN"] = KEY
    parent = user.json("new", "--no-force", f"RUN: {command}")["session"]["sessionId"]
    ask = user.json("wait", parent, exits=4)["ask"]["id"]
    user.json("answer", parent, ask, "--allow")
    user.json("wait", parent)

    child = json.loads((world.workspace / "child.json").read_text())
    assert child["status"] == "needs_input"
    assert user.json("info", child["session"])["parent"] == parent
    journals = "".join(path.read_text() for path in world.craze_home.glob("journal/*/*"))
    assert (MARKER in journals, KEY[:12] in journals) == (True, False)
