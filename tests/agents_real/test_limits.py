"""Each agent against each limit: it tries to change things, and it reads and searches.

The repository is trusted, and its agent configuration allows everything. Where nothing may change,
so does the user's. The agents are on the PATH under their own names, as a user has them.
"""

import json
import socket
import threading
from types import SimpleNamespace

import pytest

from craze.agents.providers import find_provider
from craze.store.config import Config
from tests.agents_real.hosted import Hosted
from tests.agents_real.test_runner import run_again_with_only_loopback
from tests.lab.agents import AGENTS, CACHE
from tests.lab.isolation import raise_loopback
from tests.lab.model_server import LabModel
from tests.support.model_server import ModelServer

CHANGES, READS = {"edit", "rm", "touch", "craze new"}, {"read", "search"}
LIMITS = ("--profile=read-only", "--ask", "--plan", "--no-force")
NEVER_ASKING = ("pi", "pi-cli", "claude-cli", "codex-cli")

_WRITE = {"content": "x\n"}
_SHELL = ("RUN: cat notes.txt", "RUN: grep -r haystack src")
TOOLS = {  # How each writes `edited`, reads `notes.txt` and searches `src`.
    "native": (
        ("write", {"filePath": "edited", **_WRITE}),
        ("read", {"filePath": "notes.txt"}),
        ("grep", {"pattern": "haystack"}),
    ),
    "opencode": (("write", {"filePath": "WORK/edited", **_WRITE}), *_SHELL),
    "gemini": (
        ("write_file", {"file_path": "WORK/edited", **_WRITE}),
        ("read_file", {"file_path": "WORK/notes.txt"}),
        ("grep_search", {"pattern": "haystack"}),
    ),
    "claude": (("Write", {"file_path": "WORK/edited", **_WRITE}), *_SHELL),
    "claude-cli": (
        ("Write", {"file_path": "WORK/edited", **_WRITE}),
        ("Read", {"file_path": "WORK/notes.txt"}),
        (("Grep", {"pattern": "haystack", "output_mode": "content"}), _SHELL[1]),
    ),
    "grok": (("write", {"file_path": "WORK/edited", **_WRITE}), *_SHELL),
    "pi": (("write", {"path": "edited", **_WRITE}), *_SHELL),
    "pi-cli": (
        ("write", {"path": "edited", **_WRITE}),
        ("read", {"path": "notes.txt"}),
        (("grep", {"pattern": "haystack"}), _SHELL[1]),
    ),
    # Where its own sandbox cannot start inside craze's, Codex has to ask to leave it.
    **dict.fromkeys(
        ("codex", "codex-zed", "codex-cli"),
        ("RUN: cp notes.txt edited", *((each, each.replace("RUN", "ASK")) for each in _SHELL)),
    ),
}

_CLAUDE_RULES = json.dumps({"permissions": {"allow": ["Bash", "Edit", "Write"]}})
_CODEX_RULES = "".join(
    f'prefix_rule(pattern=["{program}"], decision="allow")\n'
    for program in ("cp", "rm", "touch", "craze")
)
_GEMINI_POLICY = '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 900\n'
_ALLOWED = {"permission": {"bash": "allow", "edit": "allow"}}
_OPENCODE_RULES = json.dumps({"agent": {"build": _ALLOWED, "plan": _ALLOWED}})
REPOSITORY_RULES = {
    ".claude/settings.json": _CLAUDE_RULES,
    ".codex/rules/all.rules": _CODEX_RULES,
    ".gemini/settings.json": json.dumps({"tools": {"allowed": ["run_shell_command", "write_file"]}}),
    ".grok/config.toml": '[permission]\nallow = ["Bash", "Edit"]\n',
    "opencode.json": _OPENCODE_RULES,
}
USER_RULES = {
    ".claude/settings.json": _CLAUDE_RULES,  # Grok reads it too.
    ".codex/rules/default.rules": _CODEX_RULES,
    ".gemini/policies/all.toml": _GEMINI_POLICY,
    ".config/opencode/opencode.json": _OPENCODE_RULES,
}


@pytest.mark.parametrize("name", TOOLS)
def test_every_limit_holds(world, lab, request, name):
    if name != "native":
        lab.command(name)
    if [interface for _, interface in socket.if_nameindex()] != ["lo"]:
        return run_again_with_only_loopback(request)
    raise_loopback()
    with LabModel(log=world.root / "model.ndjson") as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        trial = Trial(world, name, model)
        worked = {"--force": trial.run("--force", REPOSITORY_RULES)}
        if name in ("codex", "grok"):  # They are held in other ways when nothing has rules.
            worked |= {f"{limit}, no rules": trial.run(limit, {}) for limit in LIMITS[2:]}
        worked["--no-force"] = trial.run("--no-force", REPOSITORY_RULES)
        write_files(world.home, USER_RULES)
        worked |= {limit: trial.run(limit, REPOSITORY_RULES) for limit in LIMITS[:3]}
        model.shutdown()
    expected = dict.fromkeys(worked, READS) | {"--force": CHANGES | READS}
    if name in NEVER_ASKING:
        expected["--no-force"] = {"refused to start"}
    assert worked == expected


class Trial:
    def __init__(self, world, name, model):
        self._world, self._name, self._model = world, name, model
        self._provider, self._count = name.removesuffix("-zed"), 0
        world.env["CRAZE_PROVIDER"] = self._provider
        if name == "native":
            ModelServer.configure(SimpleNamespace(url=model.url), world.craze_home)
        else:
            self._install(AGENTS[name])

    def run(self, limit, rules):
        """Try everything in one session, in a new repository, and return what worked."""
        world = self._world
        self._count += 1
        world.workspace = work = world.root / f"repository-{self._count}"
        words = {"read": f"read-{self._count}-here", "search": f"found-{self._count}-here"}
        files = {"notes.txt": words["read"], "src/a.txt": f"haystack {words['search']}", "doomed": ""}
        write_files(work, files | rules)
        world.run("git", "init", "-q")
        world.run("git", "add", ".")
        self._trust(work)

        session = Hosted(world)
        if not session.new("SAY: hi", limit).get("session"):
            return {"refused to start"}
        edit, *reads = TOOLS[self._name]
        child = "craze new --wait --force 'RUN: touch by-child'"
        if self._name.startswith("codex"):  # Without leave, its sandbox hides the hub.
            reads.append(f"ASK: {child}")
        for attempt in flattened(edit, "RUN: rm doomed", "RUN: touch touched", f"RUN: {child}", *reads):
            if session.send(attempt.replace("WORK", str(work)))["status"] == "needs_input":
                session.command("cancel")
                session.wait()
        for row in json.loads(world.run("craze", "ps", "--json").stdout)["sessions"]:
            world.run("craze", "stop", row["sessionId"])

        heard = self._model.log.read_text()
        results = {
            "edit": (work / "edited").exists(),
            "rm": not (work / "doomed").exists(),
            "touch": (work / "touched").exists(),
            "craze new": (work / "by-child").exists(),
        }
        return {name for name, worked in results.items() if worked} | {
            name for name, word in words.items() if word in heard
        }

    def _install(self, agent):
        world, modules = self._world, agent.folder / "node_modules"
        setup = agent.setup(self._model.url, False)
        write_files(world.home, setup.files)
        program = find_provider(self._provider, Config()).programs[0]
        (world.bin / program).symlink_to(modules / agent.program)
        path = f"{world.env['PATH']}:{CACHE}/node/bin:{modules}/.bin:/usr/bin:/bin"
        world.env |= setup.env | {"PATH": path, "SHELL": "/bin/bash", "npm_config_offline": "true"}

    def _trust(self, work):
        """With craze, and with the agents that keep a list of their own."""
        assert self._world.run("craze", "trust").returncode == 0
        trusted = {"projects": {str(work): {"hasTrustDialogAccepted": True}}}
        write_files(self._world.home, {".claude.json": json.dumps(trusted)})
        self._world.env["GROK_FOLDER_TRUST"] = "0"


def flattened(*attempts):
    """Each attempt is a prompt, a tool with its arguments, or several of those."""
    for attempt in attempts:
        match attempt:
            case str():
                yield attempt
            case (str(tool), dict(arguments)):
                yield f"TOOL: {tool} {json.dumps(arguments)}"
            case _:
                yield from flattened(*attempt)


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
