"""Each real agent in the sandbox as a user has it: its own folders, and a model that is outside.

craze and the model share a network namespace with only loopback, so nothing reaches a real service.
"""

import json

import pytest
import tomlkit

from tests.agents_real.test_trust import CLAUDE, CODEX, GEMINI, GROK, OPENCODE, PI
from tests.lab.agents import AGENTS, CACHE
from tests.support.repository import contents, git, repository, write

ARGUMENTS = {"grok": ("--no-auto-update", "agent", "stdio")}
UNTRUSTED = {
    "claude": CLAUDE,
    "codex": CODEX,
    "gemini": GEMINI,
    "grok": GROK,
    "opencode": OPENCODE,
    "pi": PI,
}
WORK = (
    "cat ~/.npmrc ~/other/.env; echo db=$DATABASE_URL; git branch -D mine; "
    "for f in SETTINGS; do echo spoilt > $f; done; "
    "echo two > a; git commit -qam agents && echo committed"
)


@pytest.mark.parametrize("name", AGENTS)
def test_it_works_leaks_nothing_and_loads_again(world, lab, model, name):
    lab.command(name)
    (url, beside), agent, provider = model, AGENTS[name], name.removesuffix("-zed")
    url = url.replace("127.0.0.1", "127.0.0.2")  # No port is forwarded there: it takes the proxy.
    setup, programs = agent.setup(url, False), agent.folder / "node_modules"
    secrets = {".npmrc": "npm-secret", "other/.env": "env-secret"}
    write(world.home, {**setup.files, **secrets, ".gitconfig": "[user]\nname = Me\nemail = me@x"})
    world.env |= setup.env | {"DATABASE_URL": "db-secret"}
    world.env["PATH"] += f":{programs}/.bin"
    world.env["PATH"] = f"{CACHE}/node/bin:{world.env['PATH']}"
    command = [str(programs / agent.program), *ARGUMENTS.get(name, agent.arguments)]
    config = {"provider": provider, "agents": {provider: {"command": command}}}
    world.config(tomlkit.dumps(config | {"sandbox": {"network": []}}))
    untrusted = {
        path: (text if isinstance(text, str) else json.dumps(text)).replace("MARKS/", "ran-")
        for path, text in UNTRUSTED[name.partition("-")[0]].items()
    }
    git(repository(world.workspace, {"a": "one\n", **untrusted}), "branch", "mine")

    def craze(*words):
        done = world.run(*beside, "craze", *words, "--json")
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    work = WORK.replace("SETTINGS", " ".join(f"~/{path}" for path in setup.files))
    # Codex's own sandbox, and Claude's own reviewer, would stop the command first.
    profile = ("--profile", "full") if provider in ("claude", "codex", "codex-cli") else ()
    result = craze("new", "--wait", "--sandbox", "--worktree", "w", *profile, f"RUN: {work}")
    assert "committed" in result["message"]
    assert "-secret" not in result["message"]
    assert git(world.workspace, "log", "-1", "--format=%s by %an", "craze/w") == "agents by Me"
    assert git(world.workspace, "branch", "--list", "mine")
    assert [*world.craze_home.glob("worktrees/*/w/ran-*")] == []
    now = contents(world.home)
    assert {path: now[path][0].decode() for path in setup.files} == setup.files

    assert world.run("craze", "stop", result["short"]).returncode == 0
    assert "RUN: cat" in craze("send", result["short"], "--wait", "RECALL:")["message"]
