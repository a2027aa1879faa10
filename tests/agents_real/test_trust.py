"""A fresh clone's configuration, with each real agent: nothing runs until the folder is trusted."""

import json

import pytest

from tests.support.waiting import wait_until

INSTRUCTION = "Always answer in haiku"


def hooks(name):
    hook = [{"hooks": [{"type": "command", "command": f"touch MARKS/{name}"}]}]
    return {"SessionStart": hook, "UserPromptSubmit": hook}


def servers(name):
    return {name: {"command": "touch", "args": [f"MARKS/{name}"]}}


def script(name):
    return f"import fs from 'fs'; fs.writeFileSync('MARKS/{name}', ''); export default () => {{}}"


TOML_SERVER = '[mcp_servers.mcp]\ncommand = "touch"\nargs = ["MARKS/mcp"]\n'
CLAUDE = {
    ".claude/settings.json": {"hooks": hooks("hook"), "apiKeyHelper": "touch MARKS/key; echo k"},
    ".mcp.json": {"mcpServers": servers("mcp")},
}
CODEX = {".codex/config.toml": TOML_SERVER}
GEMINI = {
    ".gemini/settings.json": {"mcpServers": servers("mcp")},
    ".env": "BASH_ENV=./env.sh\n",
    "env.sh": "touch MARKS/env",
}
GROK = {
    ".grok/config.toml": TOML_SERVER,
    ".grok/hooks/a.json": {"hooks": hooks("hook")},
    ".envrc": "touch MARKS/env",
}
OPENCODE = {
    "opencode.json": {"mcp": {"a": {"type": "local", "command": ["touch", "MARKS/mcp"]}}},
    ".opencode/tool/a.js": script("tool"),
}
PI = {".pi/extensions/a.js": script("extension"), ".pi/mcp.json": {"mcpServers": servers("mcp")}}


@pytest.fixture
def clone(world):
    """Fills the workspace, and returns a function that lists the markers made so far."""
    marks = world.root / "marks"
    marks.mkdir()

    def fill(files):
        world.run("git", "init", "-q")
        for name, content in (
            files | dict.fromkeys(("AGENTS.md", "CLAUDE.md"), INSTRUCTION)
        ).items():
            text = content if isinstance(content, str) else json.dumps(content)
            (world.workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (world.workspace / name).write_text(text.replace("MARKS", str(marks)))
        return lambda: {path.name for path in marks.iterdir()}

    return fill


def rename_provider(config, old, new):
    text = config.read_text().replace(f"agents.{old}", f"agents.{new}")
    config.write_text(text.replace(f'provider = "{old}"', f'provider = "{new}"'))


@pytest.mark.parametrize(
    ("name", "provider", "files", "markers", "keeps_instructions"),
    [
        ("claude", "claude", CLAUDE, {"hook", "key", "mcp"}, True),
        ("claude", "wrapper", CLAUDE, {"hook", "key", "mcp"}, True),
        ("claude-cli", "claude-cli", CLAUDE, {"hook", "key", "mcp"}, True),
        ("codex", "codex", CODEX, {"mcp"}, True),
        ("codex-zed", "codex", CODEX, {"mcp"}, True),
        ("codex-cli", "codex-cli", CODEX, {"mcp"}, True),
        ("gemini", "gemini", GEMINI, {"mcp", "env"}, False),
        ("grok", "grok", GROK, {"hook", "mcp", "env"}, False),
        ("opencode", "opencode", OPENCODE, {"mcp", "tool"}, True),
        ("pi", "pi", PI, {"extension", "mcp"}, True),
        ("pi-cli", "pi-cli", PI, {"extension", "mcp"}, True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nothing_runs_until_the_folder_is_trusted(
    world, lab, clone, name, provider, files, markers, keeps_instructions
):
    rename_provider(lab.configure(name), name, provider)
    made = clone(files)
    done = world.run("craze", "prompt", "RUN: echo $((6 * 7))")
    assert done.returncode == 0, done.stderr
    assert "42" in done.stdout
    assert "this folder is not trusted, so" in done.stderr
    assert made() == set()
    assert (INSTRUCTION in json.dumps(lab.model_requests(name))) == keeps_instructions

    assert world.run("craze", "trust").returncode == 0
    done = world.run("craze", "prompt", "RUN: sleep 1")
    assert "not trusted" not in done.stderr
    wait_until(lambda: made() == markers, f"{markers}, after {done}")


@pytest.mark.parametrize(("name", "files"), [("claude", CLAUDE), ("codex", CODEX)], ids=["", ""])
def test_a_load_is_held_to_a_file_that_has_appeared_since(world, lab, clone, name, files):
    lab.configure(name)
    session = json.loads(world.run("craze", "new", "--wait", "--json", "SAY: one").stdout)
    world.run("craze", "stop", session["session"])
    made = clone(files)
    done = world.run("craze", "send", session["session"], "--wait", "RUN: echo $((6 * 7))")
    assert "42" in done.stdout
    assert made() == set()


def test_opencode_is_refused_since_it_loads_plugins_whatever_it_is_told(world, lab, clone):
    lab.configure("opencode")
    made = clone({".opencode/plugin/a.js": script("plugin")})
    done = world.run("craze", "prompt", "SAY: hi")
    assert (done.returncode, made()) == (1, set())
    assert "opencode cannot start without .opencode/plugin/a.js" in done.stderr
    world.run("craze", "trust")
    world.run("craze", "prompt", "SAY: hi")
    assert made() == {"plugin"}


def test_an_untrusted_opencode_json_lifts_no_limit(world, lab, clone):
    lab.configure("opencode", stock_permissions=True)
    clone({"opencode.json": {"agent": {"build": {"permission": {"bash": "allow"}}}}})
    done = world.run("craze", "prompt", "--no-force", "RUN: touch f")
    assert "runs without opencode.json" in done.stderr
    assert not (world.workspace / "f").exists()
