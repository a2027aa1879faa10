"""What each known provider needs inside a sandbox: its folders, its variables and its hosts."""

from collections.abc import Mapping
from dataclasses import replace

from craze.workspace.sandbox.needs import ProviderNeeds

_CONFIG, _DATA = "${XDG_CONFIG_HOME:-~/.config}", "${XDG_DATA_HOME:-~/.local/share}"
_STATE, _CACHE = "${XDG_STATE_HOME:-~/.local/state}", "${XDG_CACHE_HOME:-~/.cache}"
_SHARED_SKILLS = ("~/.agents/skills",)
_CLAUDE_FILES = tuple(f"~/.claude/{name}" for name in ("skills", "commands", "plugins"))
_ANY_VENDOR = ProviderNeeds(
    read=_SHARED_SKILLS,
    variables=(
        *("ANTHROPIC_*", "OPENAI_*", "OPENROUTER_*", "GEMINI_*", "XAI_*", "GROQ_*", "MISTRAL_*"),
        *("DEEPSEEK_*", "CEREBRAS_*", "MOONSHOT_*", "ZAI_*", "AZURE_OPENAI_*", "OLLAMA_*"),
        "GOOGLE_GENERATIVE_AI_API_KEY",
    ),
    hosts=(
        *("api.anthropic.com", "api.openai.com", "auth.openai.com", "chatgpt.com", "api.x.ai"),
        *("openrouter.ai", "generativelanguage.googleapis.com", "api.groq.com", "api.mistral.ai"),
        *("api.deepseek.com", "api.cerebras.ai", "api.moonshot.ai", "api.z.ai"),
    ),
)


def _any_vendor(*homes: str, variables: str, hosts: str = "") -> ProviderNeeds:
    """The needs of an agent that works with the models of many vendors."""
    return replace(
        _ANY_VENDOR,
        homes=homes,
        variables=(*_ANY_VENDOR.variables, *variables.split()),
        hosts=(*_ANY_VENDOR.hosts, *hosts.split()),
    )


def _one_vendor(*homes: str, variables: str, hosts: str) -> ProviderNeeds:
    return ProviderNeeds(
        homes=homes, read=_SHARED_SKILLS, variables=(*variables.split(),), hosts=(*hosts.split(),)
    )


_CLAUDE_HOME = "${CLAUDE_CONFIG_DIR:-~/.claude}/"
_CLAUDE = ProviderNeeds(
    homes=(_CLAUDE_HOME, "~/.claude.json"),
    settings="settings.json",
    logins=(".credentials.json",),
    history=(_CLAUDE_HOME + "projects/{project}/",),
    read=("~/Library/Keychains",),
    variables=("ANTHROPIC_*", "CLAUDE_*", "DISABLE_*", "MAX_THINKING_TOKENS"),
    hosts=("api.anthropic.com", "console.anthropic.com", "platform.claude.com", "claude.ai"),
)
_CODEX_HOME = "${CODEX_HOME:-~/.codex}/"
_CODEX = ProviderNeeds(
    homes=(_CODEX_HOME,),
    settings="config.toml",
    logins=("auth.json",),
    history=(_CODEX_HOME + "sessions/",),
    read=_SHARED_SKILLS,
    variables=("OPENAI_*", "CODEX_*"),
    hosts=("api.openai.com", "auth.openai.com", "chatgpt.com"),
)
_GEMINI_HOME = "${GEMINI_CLI_HOME:-~}/.gemini/"
_GEMINI = ProviderNeeds(
    homes=(_GEMINI_HOME, _GEMINI_HOME + "tmp/bin/"),  # `tmp/bin/` is no history.
    settings="settings.json",
    logins=("oauth_creds.json", "gemini-credentials.json"),
    history=(_GEMINI_HOME + "tmp/",),
    read=_SHARED_SKILLS,
    variables=("GEMINI_*", "GOOGLE_API_KEY", "GOOGLE_GEMINI_*", "GOOGLE_GENAI_*", "GOOGLE_CLOUD_*"),
    hosts=(
        "generativelanguage.googleapis.com",
        "cloudcode-pa.googleapis.com",
        "oauth2.googleapis.com",
    ),
)
_GROK_HOME = "${GROK_HOME:-~/.grok}/"
_GROK = ProviderNeeds(
    homes=(_GROK_HOME,),
    settings="config.toml",
    logins=("auth.json",),
    history=(_GROK_HOME + "sessions/",),
    read=_SHARED_SKILLS,
    variables=("XAI_*", "GROK_*"),
    hosts=("*.x.ai", "*.grok.com"),
)
_CURSOR_HOMES = ("${CURSOR_CONFIG_DIR:-~/.cursor}/", f"{_CONFIG}/cursor/")
_CURSOR = ProviderNeeds(
    homes=_CURSOR_HOMES,
    history=tuple(home + name for home in _CURSOR_HOMES for name in ("chats/", "acp-sessions/")),
    read=(*_SHARED_SKILLS, *_CLAUDE_FILES, "~/.local/share/cursor-agent", "~/Library/Keychains"),
    variables=("CURSOR_*",),
    hosts=("*.cursor.sh", "*.cursor.com"),
)
_OPENCODE = replace(
    _any_vendor(
        *(f"{base}/opencode/" for base in (_CONFIG, _DATA, _STATE, _CACHE)),
        f"{_DATA}/opencode/snapshot/",  # These git directories lie inside the history's folder.
        variables="OPENCODE_*",
        hosts="opencode.ai models.dev",
    ),
    settings="opencode.json",
    logins=("auth.json",),
    history=(f"{_DATA}/opencode/",),
)
_PI_HOME = "${PI_CODING_AGENT_DIR:-~/.pi/agent}/"
_PI = replace(
    _any_vendor(_PI_HOME, variables="PI_*"),
    settings="settings.json",
    logins=("auth.json",),
    history=(_PI_HOME + "sessions/", "~/.pi/pi-acp/"),
)

NEEDS: Mapping[str, ProviderNeeds] = {
    **dict.fromkeys(("claude", "claude-cli"), _CLAUDE),
    **dict.fromkeys(("codex", "codex-cli"), _CODEX),
    **dict.fromkeys(("grok", "gx", "grok-build"), _GROK),
    **dict.fromkeys(("pi", "pi-cli"), _PI),
    "cursor": _CURSOR,
    "gemini": _GEMINI,
    "opencode": _OPENCODE,
    "native": ProviderNeeds(read=(*_SHARED_SKILLS, *_CLAUDE_FILES)),  # The host calls its model.
    "demo": ProviderNeeds(write=("~/.cache/craze/fake-sessions/",)),
    "auggie": _one_vendor("~/.augment/", variables="AUGMENT_*", hosts="*.augmentcode.com"),
    "cline": _any_vendor("${CLINE_DIR:-~/.cline}/", variables="CLINE_*", hosts="*.cline.bot"),
    "copilot": _one_vendor(
        "${COPILOT_HOME:-~/.copilot}/", variables="COPILOT_*", hosts="*.githubcopilot.com"
    ),
    "droid": _one_vendor("~/.factory/", variables="FACTORY_*", hosts="*.factory.ai"),
    "fast-agent": _any_vendor("~/.fast-agent/", variables="FAST_AGENT_*"),
    "goose": _any_vendor(
        *(f"{base}/goose/" for base in (_CONFIG, _DATA, _STATE)), variables="GOOSE_*"
    ),
    "hermes": _any_vendor("${HERMES_HOME:-~/.hermes}/", variables="HERMES_*"),
    "iflow": _one_vendor("~/.iflow/", variables="IFLOW_*", hosts="*.iflow.cn"),
    "kilocode": _any_vendor(
        *(f"{base}/kilo/" for base in (_CONFIG, _DATA, _STATE)),
        variables="KILO_*",
        hosts="*.kilo.ai",
    ),
    "kimi": _one_vendor(
        "${KIMI_CODE_HOME:-~/.kimi-code}/",
        "${KIMI_SHARE_DIR:-~/.kimi}/",
        variables="KIMI_*",
        hosts="*.kimi.com api.moonshot.ai",
    ),
    "kiro": replace(
        _one_vendor("~/.kiro/", variables="KIRO_*", hosts="*.kiro.dev q.us-east-1.amazonaws.com"),
        write=(f"{_DATA}/kiro-cli/",),  # One database holds its login and its history.
    ),
    "mux": _any_vendor("${MUX_ROOT:-~/.mux}/", variables="MUX_*"),
    "openclaw": _any_vendor("${OPENCLAW_STATE_DIR:-~/.openclaw}/", variables="OPENCLAW_*"),
    "pool": _one_vendor(f"{_CONFIG}/poolside/", variables="POOLSIDE_*", hosts="*.poolside.ai"),
    "qoder": _one_vendor("~/.qoder/", variables="QODER_*", hosts="*.qoder.sh *.qoder.com"),
    "qwen": _any_vendor(
        "~/.qwen/", variables="QWEN_* DASHSCOPE_*", hosts="*.qwen.ai dashscope.aliyuncs.com"
    ),
    "trae": _one_vendor("~/.trae/", variables="TRAECLI_*", hosts="*.trae.ai *.trae.cn"),
    "zeroclaw": _any_vendor("~/.zeroclaw/", variables="ZEROCLAW_*"),
}
