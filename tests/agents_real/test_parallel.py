"""Three real agents at once in worktrees of one repository: rewound, checked and confined."""

from pathlib import Path

import tomlkit

from tests.lab.agents import CACHE
from tests.workspace.parallel import work_in_parallel

# Not Codex, which answers without waiting for a command that takes over ten seconds.
NAMES = REWOUND, _, CONFINED = "claude", "gemini", "opencode"


def test_three_agents_at_once(world, lab):
    agents = {name: {"command": lab.command(name), "env": lab.env(name)} for name in NAMES}
    # The sandbox gives it the empty network that the lab would make, and no right to make another.
    confined = agents[CONFINED]
    confined["command"][-2] = "inside-namespace"
    confined["state"] = [confined["env"]["REAL_AGENT_HOME"] + "/"]
    sandbox = {"network": False, "read": [str(CACHE), str(Path(__file__).parents[1])]}
    world.config(tomlkit.dumps({"sandbox": sandbox, "agents": agents}))

    rewound = work_in_parallel(world, NAMES, "RUN:")
    assert world.run("craze", "send", rewound["short"], "--wait", "Go on.").returncode == 0
    assert "the user has rewound these files" in str(lab.model_requests(REWOUND))
