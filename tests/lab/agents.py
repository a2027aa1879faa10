"""The lab's agents: their pinned packages, and the settings that point each at the model."""

import json
import os
import platform
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import tomlkit

KEY = "lab-dummy-key"
MODEL = "lab-model"
CPU = "arm64" if platform.machine() == "aarch64" else "x64"
CACHE = Path(os.environ.get("REAL_AGENT_CACHE") or Path.home() / ".cache/real-agent").absolute()


@dataclass(frozen=True)
class Setup:
    env: dict[str, str]
    files: dict[str, str] = field(default_factory=dict)  # by path under HOME
    server: tuple[str, ...] = ()  # the arguments of a second process that the agent needs
    port: int = 0  # where that listens


@dataclass(frozen=True)
class Agent:
    packages: tuple[str, ...]  # pinned, from npm or as `name==version` from PyPI
    program: str  # under node_modules, or in the virtual environment's bin
    arguments: tuple[str, ...]
    setup: Callable[[str, bool], Setup]  # given the model's URL, and whether to make it ask
    node: str = ""  # the version of Node.js, if it needs one of its own

    @property
    def folder(self) -> Path:
        name = re.sub(r"(\[.*\])?==", "@", self.packages[0])
        return CACHE / name.lstrip("@").replace("/", "-")

    @property
    def is_python(self) -> bool:
        return "==" in self.packages[0]

    @property
    def path(self) -> Path:
        return self.folder / ("bin" if self.is_python else "node_modules") / self.program

    @property
    def installed(self) -> bool:
        return (self.folder / "installed").exists()


def opencode_setup(url: str, asking: bool) -> Setup:
    model = {
        "limit": {"context": 200000, "output": 8000},
        "modalities": {"input": ["text", "image"], "output": ["text"]},
    }
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
        "models": dict.fromkeys((MODEL, "lab-other"), model),
    }
    config = {
        "provider": {"lab": provider},
        "enabled_providers": ["lab"],
        "model": f"lab/{MODEL}",
        "autoupdate": False,
        "share": "disabled",
    }
    if asking:
        config["permission"] = {"bash": "ask", "edit": "ask"}
    switches = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in switches}
    return Setup(env | {"OPENCODE_PURE": "1", "OPENCODE_CONFIG_CONTENT": json.dumps(config)})


def gemini_setup(url: str, asking: bool) -> Setup:
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": "gemini-2.5-pro"},
    }
    env = {
        "GEMINI_API_KEY": KEY,
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }
    return Setup(env, {".gemini/settings.json": json.dumps(settings)})


def claude_setup(url: str, asking: bool) -> Setup:
    switches = ("TELEMETRY", "AUTOUPDATER", "ERROR_REPORTING")
    env = {f"DISABLE_{name}": "1" for name in switches}
    env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_MAX_RETRIES": "0"}
    # Only with a subscription's token does it read when a usage limit resets.
    is_subscriber = os.environ.get("REAL_AGENT_SUBSCRIPTION") == "1"
    env |= {"ANTHROPIC_BASE_URL": url}
    env["CLAUDE_CODE_OAUTH_TOKEN" if is_subscriber else "ANTHROPIC_API_KEY"] = KEY
    # Left alone it starts in mode "auto", which does not ask the client.
    settings = {"permissions": {"defaultMode": "default"}} if asking else {}
    return Setup(env, {".claude/settings.json": json.dumps(settings)})


def codex_setup(url: str, asking: bool) -> Setup:
    # A model name that Codex does not know puts a warning into every answer.
    config = f"""\
model = "gpt-5.5"
model_provider = "lab"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false

[model_providers.lab]
name = "Lab"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
request_max_retries = 0
stream_max_retries = 0
"""
    env = {"OPENAI_API_KEY": KEY} | ({"INITIAL_AGENT_MODE": "workspace-write"} if asking else {})
    return Setup(env, {".codex/config.toml": config})


def pi_setup(url: str, asking: bool) -> Setup:
    models = [{"id": MODEL, "reasoning": True, "input": ["text", "image"]}, {"id": "lab-other"}]
    provider = {
        "baseUrl": f"{url}/v1",
        "api": "openai-completions",
        "apiKey": KEY,
        "models": models,
    }
    settings = {"defaultProvider": "lab", "defaultModel": MODEL, "enableAnalytics": False}
    files = {
        ".pi/agent/models.json": json.dumps({"providers": {"lab": provider}}),
        ".pi/agent/settings.json": json.dumps(settings),
    }
    return Setup({"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1"}, files)


def grok_setup(url: str, asking: bool) -> Setup:
    model = {"base_url": f"{url}/v1", "api_key": KEY, "context_window": 200000}
    config = {
        "models": {"default": "lab"},
        "model": {"lab": model | {"model": MODEL}, "lab-other": model | {"model": "lab-other"}},
    }
    env = {"GROK_DISABLE_AUTOUPDATER": "1", "GROK_TELEMETRY_ENABLED": "0"}
    return Setup(env, {".grok/config.toml": tomlkit.dumps(config)})


CLAUDE = ("@agentclientprotocol/claude-agent-acp@0.101.0",)
CODEX = ("@agentclientprotocol/codex-acp@2.13.0", "@openai/codex@0.172.0")
GROK = ("@xai-official/grok@1.0.41",)
PI = ("pi-acp@0.0.34", "@earendil-works/pi-coding-agent@1.10.0")
AGENTS: dict[str, Agent] = {
    "opencode": Agent(
        ("opencode-ai@1.19.5",), f"opencode-linux-{CPU}/bin/opencode", ("acp",), opencode_setup
    ),
    "gemini": Agent(("@google/gemini-cli@0.72.0",), ".bin/gemini", ("--acp",), gemini_setup),
    "claude": Agent(CLAUDE, ".bin/claude-agent-acp", (), claude_setup),
    "codex": Agent(CODEX, ".bin/codex-acp", (), codex_setup),
    "codex-zed": Agent(("@zed-industries/codex-acp@0.16.0",), ".bin/codex-acp", (), codex_setup),
    "pi": Agent(PI, ".bin/pi-acp", (), pi_setup),
    # The caller gives its arguments, since craze chooses them by the session's limits.
    "grok": Agent(GROK, f"@xai-official/grok-linux-{CPU}/bin/grok", (), grok_setup),
    # Not ACP: the plain command lines, for the line adapters. The caller gives all arguments.
    "claude-cli": Agent(
        CLAUDE, f"@anthropic-ai/claude-agent-sdk-linux-{CPU}/claude", (), claude_setup
    ),
    "codex-cli": Agent(CODEX, ".bin/codex", (), codex_setup),
    "pi-cli": Agent(PI, ".bin/pi", (), pi_setup),
}


class LabError(Exception):
    """Its text is one line for the user."""
