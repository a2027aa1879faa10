import math
import tomllib
from dataclasses import replace

import pytest

from craze.store.config import ClaudeCompat, Config, interpret, load_config
from craze.store.config_tables import AgentConfig, MachineConfig, McpCommand, McpUrl


@pytest.fixture(autouse=True)
def _no_variables(monkeypatch):
    monkeypatch.delenv("CRAZE_STARTER")


SAMPLE = Config(
    theme="gruvbox",
    provider="grok",
    journal=False,
    detach=False,
    host_idle_exit=5400,
    host_idle_exit_unattended=math.inf,
    terminal_title=False,
    background=False,
    host_status=False,
    provider_retries=2,
    agent_paths={"cursor": "/opt/cursor/agent"},
    agents={
        "helper": AgentConfig(
            command=("helper", "--acp"), env={"HELPER_MODE": "quiet"}, label="Café helper"
        ),
        "plain": AgentConfig(command=("llm",), protocol="text"),
    },
    mcp={
        "files": McpCommand(command="mcp-files", args=("--root", "/srv"), env={"LEVEL": "1"}),
        "docs": McpUrl(url="https://docs.example/mcp", headers={"Authorization": "Bearer sample"}),
    },
    machines={
        "build": MachineConfig(ssh="me@build.example", args=("-p", "2222"), craze="/opt/bin/craze")
    },
    keys={"cancel": ("ctrl g",), "newline": ("meta enter", "ctrl j")},
    compat_claude=ClaudeCompat(plugins=False),
)


def config(toml, **environ):
    return interpret(tomllib.loads(toml), environ)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_the_sample_reads_the_same_however_it_was_saved(craze_home, samples, encoding, newline):
    text = (samples / "config-1.toml").read_text("utf-8")
    (craze_home / "config.toml").write_text(text, encoding, newline=newline)
    assert load_config() == SAMPLE


def test_no_file_means_the_defaults(home):
    assert load_config() == Config()
    assert not list(home.iterdir())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'\nkey = "SECRET', "is not valid TOML: Unterminated string"),
        (b"\n# caf\xe9", "is not UTF-8 text (at line 2)"),
        (b"a = " + b"[" * 5000, "nested"),
        (b"#" * 2**21, "cannot be read: larger than 1,048,576 bytes"),
    ],
    ids=["syntax", "encoding", "depth", "size"],
)
def test_a_broken_file_is_one_line_and_fails_closed(craze_home, content, cause):
    (craze_home / "config.toml").write_bytes(content)
    loaded = load_config()
    (problem,) = loaded.problems
    assert loaded.broken.startswith("~/.craze/config.toml ")
    assert cause in loaded.broken
    assert problem.startswith(loaded.broken)
    assert "SECRET" not in problem
    assert (loaded.journal, loaded.control_socket, loaded.detach) == (False, False, False)


@pytest.mark.parametrize(
    ("toml", "variable", "on", "problem"),
    [
        ("", "", True, ""),
        ("detach = true", "TRUE", True, ""),
        ("detach = true", "0", False, ""),
        ("detach = false", "1", False, ""),
        ('detach = "true"', "1", False, "detach in config.toml must be true or false"),
        ("detach = 1", "", False, "detach in config.toml must be true or false"),
        ("", "maybe", False, "CRAZE_DETACH must be 1, true, 0 or false"),
        ("control_socket = false", "maybe", False, ""),
    ],
)
def test_neither_source_overrides_the_others_off(toml, variable, on, problem):
    loaded = config(toml, CRAZE_DETACH=variable)
    assert loaded.detach is on
    assert loaded.problems == ((f"detached sessions off: {problem}",) if problem else ())


@pytest.mark.parametrize(
    ("toml", "problem"),
    [
        ("theme = 3", "theme must be a string"),
        ("host_idle_exit = 60", 'host_idle_exit must be "never" or a duration'),
        ("provider_retries = true", "provider_retries must be 0, 1, 2 or 3"),
        ("compat.claude.rules = 0", "compat.claude.rules must be true or false"),
        ("compat.claude.plugin = false", "compat.claude.plugin is not a setting; did you mean"),
        ("detatch = false", "detatch is not a setting; did you mean detach?"),
        ("agents = 1", "agents must be a table"),
        ('agents.grok = "~/SECRET"', "agents.grok is ignored: it must be an absolute path"),
        ('agents.native = "/bin/x"', "agents.native is ignored: native runs inside craze"),
        ('agents."a:\\u001b[2Jb" = "/x"', "agents.a:b is ignored: a name is"),
        ('agents.x.label = "X"', "agents.x is ignored: command is missing"),
        ("agents.x.command = []", "agents.x is ignored: command is empty"),
        ('agents.x.command = ["x", 1]', "agents.x is ignored: command[1] must be a string"),
        ("agents.x.command = 'x \"SECRET'", "agents.x is ignored: command has an unclosed"),
        ('agents.x = {command = "x", env = ["SECRET"]}', "agents.x is ignored: env must be a"),
        ('agents.x = {command = "x", protocol = "y"}', "agents.x is ignored: protocol must be"),
        ('mcp.x = {command = "x", url = "http://y"}', "mcp.x is ignored: it must be a table with"),
        ('mcp.x = {url = "http://y", headers.A = ["SECRET"]}', "mcp.x is ignored: headers must"),
        ('mcp.x.url = "SECRET"', "mcp.x is ignored: url must start with"),
        ('machines.x.ssh = "-v"', "machines.x is ignored: ssh must be a host"),
        ("keys.quit = [1]", "keys.quit is ignored: it must be a key's name"),
    ],
)
def test_a_bad_value_costs_only_itself(toml, problem):
    loaded = config(f'provider = "grok"\n{toml}')
    (line,) = loaded.problems
    assert line.startswith(f"config.toml: {problem}")
    assert "SECRET" not in line
    assert replace(loaded, problems=()) == Config(provider="grok")


@pytest.mark.parametrize(
    ("table", "body"),
    [
        ("notifications", "enabled = false"),
        ("messages", ""),
        ("worktree", 'setup = "make"'),
        ("compat.claude", ""),
        ("agents", ""),
        ("agents.x", 'command = "x"'),
        ("mcp.x.env", 'theme = "a variable"\n[mcp.x]\ncommand = "x"'),
        ("keys", 'theme = "ctrl t"'),
        ("future", ""),
    ],
)
@pytest.mark.parametrize(
    ("line", "changes"),
    [
        ("journal = false", {"journal": False}),
        ("control_socket = false", {"control_socket": False, "detach": False}),
        ("checkpoints = false", {"checkpoints": False}),
        ("journal = true", {}),
        ("provider_retries = 1", {}),
    ],
)
def test_a_setting_typed_below_a_table_is_named_and_fails_closed(table, body, line, changes):
    fault = f"{line.split()[0]} is misplaced in [{table}]; move it above the first table"
    expected = replace(config(f"[{table}]\n{body}"), **changes, problems=(f"config.toml: {fault}",))
    assert config(f"[{table}]\n{line}\n{body}") == expected


@pytest.mark.parametrize(
    ("text", "on"),
    [
        ("theme = gruvbox", True),
        ("checkpoints = flase", True),
        ('checkpoints = "no"', True),
        ("# checkpoints = false\ntheme = gruvbox", True),
        ("theme = gruvbox\r\ncheckpoints = false\r\n", False),
    ],
)
def test_no_typo_turns_checkpoints_off(craze_home, text, on):
    (craze_home / "config.toml").write_text(text)
    assert load_config().checkpoints is on


def test_keys_of_other_releases_pass_in_silence():
    assert config("hologram = true\n[future]\na = 1") == Config()


def test_a_machine_defaults_to_its_name():
    assert config("[machines.box]").machines == {"box": MachineConfig(ssh="box")}


def test_secrets_stay_out_of_a_logged_config():
    assert "Bearer" not in repr(SAMPLE)
    assert "'quiet'" not in repr(SAMPLE)


@pytest.mark.parametrize(
    ("toml", "permissions", "problems"),
    [
        ("", None, 0),
        ('permissions = "standard"', "standard", 0),
        ('permissions = "promt"', "read-only", 1),
        ("permissions = [1]", "read-only", 1),
        ('permission = "prompt"', "prompt", 1),
        ('[notifications]\npermissions = "prompt"', "prompt", 1),
        ('[notifications]\npermissions = "full"', None, 1),
        ("permissions = prompt", "read-only", 1),
    ],
)
def test_default_permissions_fail_closed(world, toml, permissions, problems):
    world.config(toml)
    loaded = load_config()
    assert (loaded.permissions, len(loaded.problems)) == (permissions, problems)
