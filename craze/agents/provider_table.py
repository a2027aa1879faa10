"""The agents that craze knows by name.

An ACP agent runs once it has a row here. Two safety tables need facts that only its own manual
gives, and the tests fail until each has its row too:

- `sandbox_needs.NEEDS`: the folders, variables and hosts that it needs inside a sandbox.
- `trust.table.LOADERS`: the configuration that it loads from a project, or else its id in
  `LOADS_NOTHING` there.

The rest is optional, and is found by the name that the agent gives in its greeting:

- `permission_levels.APPROVAL_MODES`: how it is made to ask. With no row, it is put in a read-only
  sandbox whenever it may change nothing.
- `acp.turns.QUIRKS`: its odd habits. Methods of its own need a module in `acp/dialects/`.
"""

from dataclasses import replace

from craze.agents.provider import Provider
from craze.system.interpreter import module_command


def _acp(
    name: str,
    command: str,
    npm: str = "",
    *,
    install: str = "",
    login: str = "",
    resume: str = "",
    call_delay: float | None = None,
    greets_as: str = "",
    whole_file_diffs: bool = False,
) -> Provider:
    program, *arguments = command.split()
    install = f"npm install -g {npm}" if npm else install
    row = Provider(name, name, (program,), tuple(arguments), install=install, login=login)
    return replace(
        row,
        resume_command=resume,
        call_delay=call_delay,
        greets_as=greets_as,
        whole_file_diffs=whole_file_diffs,
    )


CURSOR = Provider(
    "cursor",
    "cursor",
    ("cursor-agent", "agent"),
    ("--trust", "acp"),
    bypass_arguments=("--force", "--trust", "acp"),
    dialect="cursor",
    login="cursor-agent login",
    listed="always",
    needs_keychain=True,
)
_GROK = Provider(
    "grok",
    "grok",
    ("grok",),
    ("--no-auto-update", "agent", "stdio"),
    bypass_arguments=("--no-auto-update", "agent", "--always-approve", "stdio"),
    dialect="grok",
    login="grok login",
    resume_command="grok --resume",
    call_delay=0,
    listed="always",
)
_FAKE_AGENT = module_command("craze.fake_agent")
_DEMO = Provider(
    "demo",
    "demo (scripted)",
    _FAKE_AGENT[:1],
    (*_FAKE_AGENT[1:], "-script", "demo"),
    dialect="cursor",
    listed="picker",
    note="A scripted tour. It needs no account, and touches no file.",
    is_tour=True,
    whole_file_diffs=True,
    remembered=False,
)
_CODEX_DELAY = 0.3
"""Codex reports a command only once it has seen whether it exits at once."""
_PI = "@earendil-works/pi-coding-agent"

KNOWN: tuple[Provider, ...] = (
    CURSOR,
    _GROK,
    replace(
        _GROK,
        id="gx",
        label="gx",
        programs=("gx",),
        login="gx login",
        resume_command="gx --resume",
        listed="installed",
    ),
    Provider("native", "native", kind="native", listed="always", call_delay=0),
    _acp(
        "claude",
        "claude-agent-acp",
        "@agentclientprotocol/claude-agent-acp",
        login="claude /login",
        resume="claude --resume",
        call_delay=0,
    ),
    _acp(
        "codex",
        "codex-acp",
        "@agentclientprotocol/codex-acp",
        login="codex login",
        resume="codex resume",
        call_delay=_CODEX_DELAY,
    ),
    _acp("auggie", "auggie --acp", "@augmentcode/auggie", login="auggie login"),
    _acp("cline", "cline --acp", "cline", login="cline auth"),
    _acp("copilot", "copilot --acp --stdio", "@github/copilot"),
    _acp("droid", "droid exec --output-format acp", "droid"),
    _acp("fast-agent", "fast-agent-mcp acp", install="uv tool install fast-agent-mcp"),
    _acp(
        "gemini",
        "gemini --acp",
        "@google/gemini-cli",
        login="gemini",
        call_delay=0,
        greets_as="gemini-cli",
        whole_file_diffs=True,
    ),
    _acp("goose", "goose acp", login="goose configure"),
    Provider(
        "grok-build",
        "grok-build",
        ("grok",),
        ("agent", "stdio"),
        dialect="grok",
        login="grok login",
        resume_command=_GROK.resume_command,
        call_delay=0,
        listed="with_all",  # It is the same program as grok.
    ),
    _acp("hermes", "hermes acp", install="uv tool install 'hermes-agent[acp]'"),
    _acp("iflow", "iflow --experimental-acp"),
    _acp("kilocode", "kilo acp", "@kilocode/cli"),
    _acp("kimi", "kimi acp", "@moonshot-ai/kimi-code"),
    _acp("kiro", "kiro-cli-chat acp"),
    _acp("mux", "mux acp"),
    _acp("openclaw", "openclaw acp", "openclaw"),
    replace(
        _acp(
            "opencode",
            "opencode acp",
            "opencode-ai",
            login="opencode auth login",
            resume="opencode --session",
            call_delay=0,
        ),
        keeps_directory=True,
        greets_as="OpenCode",
    ),
    replace(
        _acp("pi", "pi-acp", f"pi-acp {_PI}", login="pi", resume="pi --session", call_delay=0),
        needs="pi",
        greets_as="pi-acp",
        whole_file_diffs=True,
    ),
    _acp("pool", "pool acp"),
    _acp("qoder", "qodercli --acp", "@qoder-ai/qodercli"),
    _acp("qwen", "qwen --acp", "@qwen-code/qwen-code"),
    _acp("trae", "traecli acp serve"),
    _acp("zeroclaw", "zeroclaw acp"),
    Provider(
        "claude-cli",
        "claude-cli",
        ("claude",),
        kind="claude-cli",
        resume_command="claude --resume",
        call_delay=0,
        install="npm install -g @anthropic-ai/claude-code",
    ),
    Provider(
        "codex-cli",
        "codex-cli",
        ("codex",),
        kind="codex-cli",
        resume_command="codex resume",
        call_delay=_CODEX_DELAY,
        install="npm install -g @openai/codex",
    ),
    Provider(
        "pi-cli",
        "pi-cli",
        ("pi",),
        kind="pi-cli",
        resume_command="pi --session",
        call_delay=0,
        install=f"npm install -g {_PI}",
    ),
    _DEMO,
)
ALIASES = {"factory-droid": "droid", "factorydroid": "droid"}
