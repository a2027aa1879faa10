"""Review, land and purge, with real agents and a real Gitea."""

import tomlkit

from tests.forge_real.gitea import running_gitea
from tests.forge_real.project import Project
from tests.lab.agents import AGENTS, CACHE
from tests.support.repository import write
from tests.tui.way_home import bring_five_home


def test_five_sessions_are_reviewed_landed_and_purged(world, tmux, lab, model):
    agents = {}
    for name in ("codex", "opencode"):  # Two sessions at once cannot share a kept HOME.
        env = {key: value for key, value in lab.env(name).items() if key != "REAL_AGENT_HOME"}
        agents[name] = {"command": lab.command(name), "env": env}

    # The lab's wrapper does not run in a sandbox, so Claude runs beside a model of its own.
    lab.command("claude")
    (url, beside), claude = model, AGENTS["claude"]
    setup = claude.setup(url.replace("127.0.0.1", "127.0.0.2"), False)
    write(world.home, setup.files)
    programs = claude.folder / "node_modules"
    world.env |= setup.env | {"PATH": f"{CACHE}/node/bin:{world.env['PATH']}:{programs}/.bin"}
    agents["claude"] = {"command": [str(programs / claude.program), *claude.arguments]}
    world.config(tomlkit.dumps({"provider": "codex", "agents": agents, "sandbox": {"network": []}}))

    with running_gitea() as gitea:
        for user in ("member", "bot"):
            gitea.add_user(user)
        providers = ["opencode", "codex", "opencode", "codex", "claude"]
        bring_five_home(
            world, tmux, Project(gitea), providers=providers, verb="RUN:", beside=beside
        )
