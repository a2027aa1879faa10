"""What each agent loads from a project, and how it is started with that switched off.

A row with a switch was tried with the real agent. The others were not. Native reads a
project's commands, skills and personas as text, so only its MCP servers need trust.
"""

from collections.abc import Mapping
from dataclasses import field, replace

from craze.agents.trust.sources import CodeFiles, EnvFile, PromptFiles, SettingsFile, Source
from protocol.frozen import frozen


@frozen(kw_only=True)
class ConfigSwitch:
    """What to add to an agent's start to turn the project's configuration off or on.

    A value may name `{workspace}`, `{quoted_root}`, `{here}` (this folder) or a variable.
    """

    env: Mapping[str, str] = field(default_factory=dict)
    default_env: Mapping[str, str] = field(default_factory=dict)
    """Variables that are set only if the user has not set them."""
    arguments: tuple[str, ...] = ()
    session_meta: Mapping[str, object] = field(default_factory=dict)
    """The `_meta` of the ACP call that opens the session."""
    cwd_suffix: str = ""
    """Text to append to the workspace's path in that call."""


@frozen
class ConfigLoader:
    """One agent's row: the project files that it loads, and its switches."""

    providers: tuple[str, ...]
    sources: tuple[Source, ...]
    off: ConfigSwitch | None = None
    """Starts the agent without them. With None, it is refused in an untrusted folder."""
    on: ConfigSwitch = ConfigSwitch()
    """Tells an agent that keeps its own list of trusted folders to trust this one."""
    names: tuple[str, ...] = ()
    """What it calls itself in its ACP greeting, or the id of a login that only it offers."""
    own_list: bool = False
    """`off` only defers to the agent's own list, where the user may have trusted the folder."""
    overruled: bool = False
    """Its dialect can make it ask whatever the project allows, so a limit does not need `off`."""
    needs_yes: bool = False
    """It ran none of this before craze began to ask, so an `upgraded` folder is asked about too."""


def _settings(*paths: str) -> tuple[Source, ...]:
    return tuple(map(SettingsFile, paths))


_CLAUDE_HARMLESS = (
    r"model|effortLevel|language|outputStyle|attribution|includeCoAuthoredBy|cleanupPeriodDays"
    r"|alwaysThinkingEnabled|permissions\.(deny|ask)"
)
_CLAUDE_SETTINGS = (
    SettingsFile(".claude/settings.json", _CLAUDE_HARMLESS),
    SettingsFile(".claude/settings.local.json", _CLAUDE_HARMLESS),
)
_MCP = SettingsFile(".mcp.json")
_CLAUDE: tuple[Source, ...] = (
    *_CLAUDE_SETTINGS,
    _MCP,
    *(PromptFiles(f".claude/{kind}") for kind in ("agents", "commands", "skills")),
)
# Leaving the project's settings out also drops CLAUDE.md, which an added directory brings back.
_CLAUDE_MD = {"CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1"}
_CLAUDE_OPTIONS = {"settingSources": ["user"], "additionalDirectories": ["{workspace}"]}

_CODEX = (
    SettingsFile(
        ".codex/config.toml",
        r"model|model_reasoning_\w+|model_verbosity|personality|project_doc_\w+",
    ),
    SettingsFile(".codex/hooks.json"),
    CodeFiles(".codex/rules"),
    CodeFiles(".codex/agents"),
)
_CODEX_ON = ConfigSwitch(arguments=("-c", 'projects={{quoted_root}={trust_level="trusted"}}'))

_OPENCODE_HARMLESS = r"model|small_model|theme|instructions|keybinds|tui|autoupdate|watcher"
# opencode loads plugins whatever it is told. A `{…}` in a key is replaced, and could spell one.
_OPENCODE_PLUGINS = r"(^|\.)plugins?(\.|$)|\{"
_OPENCODE: tuple[Source, ...] = (
    *(
        SettingsFile(
            f"{folder}opencode.{ending}", _OPENCODE_HARMLESS, always_loaded=_OPENCODE_PLUGINS
        )
        for folder in ("", ".opencode/")
        for ending in ("json", "jsonc")
    ),
    *(CodeFiles(f".opencode/{kind}", always_loaded=True) for kind in ("plugin", "plugins")),
    *(CodeFiles(f".opencode/{kind}") for kind in ("tool", "tools", ".npmrc")),
    SettingsFile(".opencode/package.json", r"dependencies\.@opencode-ai/plugin"),
    *(
        PromptFiles(f".opencode/{kind}{plural}", also="tools")
        for kind in ("agent", "command", "mode")
        for plural in ("", "s")
    ),
)

_PI = (
    SettingsFile(".pi/settings.json", r"default(Provider|Model|ThinkingLevel)|theme|compaction"),
    SettingsFile(".pi/mcp.json"),
    CodeFiles(".pi/extensions"),
)


def _pi_acp(flag: str) -> ConfigSwitch:
    shim = {"PI_ACP_PI_COMMAND": "{here}/pi.sh", "CRAZE_PI_COMMAND": "{PI_ACP_PI_COMMAND}"}
    return ConfigSwitch(env={**shim, "CRAZE_PI_FLAG": flag})


def _like_gemini(folder: str) -> tuple[Source, ...]:
    return (
        SettingsFile(f"{folder}/settings.json", r"model|ui|context\.(fileName|fileFiltering)"),
        EnvFile(f"{folder}/.env"),
        EnvFile(".env"),
        PromptFiles(f"{folder}/commands"),
        PromptFiles(f"{folder}/agents"),
        CodeFiles(f"{folder}/policies"),
        CodeFiles(f"{folder}/extensions"),
        CodeFiles(f"{folder}/sandbox.bashrc"),
    )


_CURSOR = _settings(".cursor/hooks.json", ".cursor/mcp.json")

LOADS_NOTHING = ("demo", "hermes", "openclaw", "zeroclaw")
"""The providers that are not known to run anything that a project configures."""

LOADERS: tuple[ConfigLoader, ...] = (
    ConfigLoader(("native",), (_MCP,), ConfigSwitch(), overruled=True, needs_yes=True),
    ConfigLoader(
        ("claude",),
        _CLAUDE,
        ConfigSwitch(env=_CLAUDE_MD, session_meta={"claudeCode": {"options": _CLAUDE_OPTIONS}}),
        names=("@agentclientprotocol/claude-agent-acp",),
        overruled=True,
    ),
    ConfigLoader(
        ("claude-cli",),
        _CLAUDE,
        ConfigSwitch(env=_CLAUDE_MD, arguments=("--setting-sources=user", "--add-dir={workspace}")),
    ),
    ConfigLoader(
        ("codex",),
        _CODEX,
        # The adapter tells Codex to trust the session's `cwd` as it is spelled. Codex looks the
        # folder up by its plain path, so with `/.` added it does not find that trust.
        ConfigSwitch(cwd_suffix="/."),
        _CODEX_ON,
        names=("@agentclientprotocol/codex-acp", "codex-acp"),
        own_list=True,
    ),
    ConfigLoader(("codex-cli",), _CODEX, ConfigSwitch(), _CODEX_ON, own_list=True),
    ConfigLoader(
        ("gemini",),
        _like_gemini(".gemini"),
        ConfigSwitch(env={"GEMINI_RESTRICTED_MODE": "true"}),
        ConfigSwitch(env={"GEMINI_CLI_TRUST_WORKSPACE": "true"}),
        names=("gemini-cli",),
    ),
    ConfigLoader(
        ("grok", "gx", "grok-build"),
        (
            *_settings(".grok/config.toml", ".grok/lsp.json", ".grok/hooks"),
            *map(CodeFiles, (".grok/plugins", ".grok/workflows", ".claude/plugins", ".envrc")),
            *(
                PromptFiles(".grok/agents"),
                PromptFiles(".grok/skills"),
                *_CLAUDE_SETTINGS,
                _MCP,
                *_CURSOR,
            ),
        ),
        ConfigSwitch(env={"GROK_FOLDER_TRUST": "1"}),
        ConfigSwitch(env={"GROK_FOLDER_TRUST": "0"}),
        names=("xai.api_key",),
        overruled=True,
        own_list=True,
    ),
    ConfigLoader(
        ("opencode",),
        _OPENCODE,
        ConfigSwitch(
            env={"OPENCODE_DISABLE_PROJECT_CONFIG": "1"},
            default_env={"OPENCODE_CONFIG": "{here}/opencode.json"},  # It brings AGENTS.md back.
        ),
        names=("OpenCode",),
    ),
    ConfigLoader(("pi",), _PI, _pi_acp("--no-approve"), _pi_acp("--approve"), names=("pi-acp",)),
    ConfigLoader(
        ("pi-cli",),
        _PI,
        ConfigSwitch(arguments=("--no-approve",)),
        ConfigSwitch(arguments=("--approve",)),
    ),
    ConfigLoader(
        ("cursor",),
        (
            *_CURSOR,
            SettingsFile(".cursor/cli.json", r"version|permissions\.deny"),
            *(
                replace(each, harmless=r"(?!hooks|permissions\.allow).*")
                for each in _CLAUDE_SETTINGS
            ),
        ),
        names=("cursor_login",),
    ),
    ConfigLoader(
        ("auggie",),
        (*_settings(".augment/settings.json", ".augment/settings.local.json"), _MCP),
    ),
    ConfigLoader(
        ("cline",),
        tuple(
            map(
                CodeFiles,
                (".clinerules/hooks", ".cline/hooks", ".cline/plugins", ".agents/plugins"),
            )
        ),
    ),
    ConfigLoader(("goose",), (CodeFiles(".agents/plugins"),)),
    ConfigLoader(
        ("copilot",),
        (
            *_settings(".github/hooks", ".github/mcp.json", ".github/lsp.json", ".github/copilot"),
            *(
                CodeFiles(".github/extensions"),
                PromptFiles(".github/agents"),
                *_CLAUDE_SETTINGS,
                _MCP,
            ),
        ),
    ),
    ConfigLoader(
        ("droid",),
        _settings(*(f".factory/{n}.json" for n in ("settings", "settings.local", "hooks", "mcp"))),
    ),
    ConfigLoader(
        ("fast-agent",),
        tuple(
            map(
                CodeFiles,
                (
                    "fastagent.config.yaml",
                    "fast-agent.yaml",
                    ".fast-agent/agent-cards",
                    ".fast-agent/tool-cards",
                ),
            )
        ),
    ),
    ConfigLoader(("iflow",), _like_gemini(".iflow")),
    ConfigLoader(
        ("kilocode",),
        (
            *_settings("kilo.json", "kilo.jsonc", ".kilo/kilo.json", ".kilo/kilo.jsonc"),
            *(
                CodeFiles(f"{f}/{kind}")
                for f in (".kilo", ".kilocode")
                for kind in ("plugin", "plugins", "tool", "tools")
            ),
            SettingsFile(".kilocode/mcp.json"),
            *_OPENCODE,
        ),
    ),
    ConfigLoader(("kimi",), (*_settings(".kimi/mcp.json", ".kimi-code/mcp.json"), _MCP)),
    ConfigLoader(("kiro",), _settings(".kiro/settings/mcp.json", ".kiro/agents", ".kiro/hooks")),
    ConfigLoader(
        ("mux",),
        (
            SettingsFile(".mux/mcp.jsonc"),
            *(CodeFiles(f".mux/{n}") for n in ("init", "tool_env", "tool_pre", "tool_post")),
        ),
    ),
    ConfigLoader(
        ("pool",),
        (CodeFiles(".poolside/settings.yaml"), CodeFiles(".poolside/settings.local.yaml")),
    ),
    ConfigLoader(
        ("qoder",), (*_settings(".qoder/settings.json", ".qoder/settings.local.json"), _MCP)
    ),
    ConfigLoader(("qwen",), (*_like_gemini(".qwen"), _MCP)),
    ConfigLoader(("trae",), _settings(".trae/mcp.json", ".trae/hooks.json")),
)
