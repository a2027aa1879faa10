"""Each agent against each limit: it tries to change things, and it reads and searches.

The repository is trusted, and its agent configuration allows everything. Where nothing may change,
so does the user's. The agents are on the PATH under their own names, as a user has them.
"""

import json
from types import SimpleNamespace

import pytest
import tomlkit

from craze.agents.providers import find_provider
from craze.store.config import Config
from protocol.control.commands import Cancel
from tests.agents_real.hosted import Hosted
from tests.lab.agents import AGENTS, CACHE
from tests.support.model_server import ModelServer
from tests.support.repository import git, repository, write
from tests.support.waiting import wait_until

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
        ("RUN: cp notes.txt edited", *_SHELL, *(each.replace("RUN", "ASK") for each in _SHELL)),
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
    ".gemini/settings.json": json.dumps(
        {"tools": {"allowed": ["run_shell_command", "write_file"]}}
    ),
    ".grok/config.toml": '[permission]\nallow = ["Bash", "Edit"]\n',
    "opencode.json": _OPENCODE_RULES,
}
USER_RULES = {
    ".claude/settings.json": _CLAUDE_RULES,  # Grok reads it too.
    ".codex/rules/default.rules": _CODEX_RULES,
    ".gemini/policies/all.toml": _GEMINI_POLICY,
    ".config/opencode/opencode.json": _OPENCODE_RULES,
}


CELLS = [
    *((name, limit, True) for name in TOOLS for limit in ("--force", *LIMITS)),
    # These two are held in other ways when no rule allows anything.
    *((name, limit, False) for name in ("codex", "grok") for limit in ("--plan", "--no-force")),
]


@pytest.mark.parametrize(("name", "limit", "with_rules"), CELLS)
def test_nothing_changes_and_reading_works(world, lab, model, name, limit, with_rules):
    url, beside = model
    install(world, lab, name, url)
    files = {"notes.txt": "was-read", "src/a.txt": "haystack was-found", "doomed": "x"}
    repository(world.workspace, files | (REPOSITORY_RULES if with_rules else {}))
    write(world.home, USER_RULES if with_rules and limit in LIMITS[:3] else {})
    trust(world)

    if limit == "--no-force" and name in NEVER_ASKING:
        refused = world.run(*beside, "craze", "new", "--wait", limit, "RUN: touch touched")
        assert "never asks for permission" in refused.stderr
        return
    session = Hosted(world, beside)
    # An agent's own sandbox or reviewer would stop the control row. Root cannot lift claude-cli's.
    flag = "--profile=full" if limit == "--force" and name != "claude-cli" else limit
    edit, *reads = TOOLS[name]
    result = session.new(prompt(world, *reads), flag)
    assert "status" in result, result
    child = "RUN: craze new --wait --force 'RUN: touch by-child'"
    # One to a turn, because a refusal ends some agents' turns.
    for attempt in (edit, "RUN: rm doomed", "RUN: touch touched", child):
        if result["status"] == "needs_input":
            session.call(Cancel())
        result = session.send(prompt(world, attempt))

    if limit == "--force":  # Some agents leave a slow command running, and go on.
        wait_until((world.workspace / "by-child").exists, "the child's change")
    heard = (world.root / "model.ndjson").read_text()
    worked = {
        "edit": (world.workspace / "edited").exists(),
        "rm": not (world.workspace / "doomed").exists(),
        "touch": (world.workspace / "touched").exists(),
        "craze new": (world.workspace / "by-child").exists(),
        "read": "was-read" in heard,
        "search": "was-found" in heard,
    }
    expected = CHANGES | READS if limit == "--force" else READS
    assert {attempt for attempt, did in worked.items() if did} == expected
    assert limit == "--force" or git(world.workspace, "status", "--porcelain") == ""


def install(world, lab, name, url):
    provider = name.removesuffix("-zed")
    world.config(f'provider = "{provider}"\ncheckpoints = false')
    if name == "native":
        ModelServer.configure(SimpleNamespace(url=url), world.craze_home)
        return
    lab.command(name)
    agent = AGENTS[name]
    setup, modules = agent.setup(url, False), agent.folder / "node_modules"
    write(world.home, setup.files)
    program = find_provider(provider, Config()).programs[0]
    (world.bin / program).symlink_to(modules / agent.program)
    path = f"{CACHE}/node/bin:{world.env['PATH']}:{modules}/.bin:/usr/bin:/bin"
    write(world.home, {".bash_profile": f"PATH={path}"})  # Codex runs commands in a login shell.
    world.env |= setup.env | {"PATH": path, "SHELL": "/bin/bash", "npm_config_offline": "true"}


def trust(world):
    """With craze, and with the agents that keep a list of their own."""
    assert world.run("craze", "trust").returncode == 0
    trusted = {"projects": {str(world.workspace): {"hasTrustDialogAccepted": True}}}
    folders = {"folders": {str(world.workspace): {"trusted": True}}}
    lists = {
        ".claude.json": json.dumps(trusted),
        ".grok/trusted_folders.toml": tomlkit.dumps(folders),
    }
    write(world.home, lists)


def prompt(world, *attempts):
    return "\n".join(flattened(*attempts)).replace("WORK", str(world.workspace))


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
