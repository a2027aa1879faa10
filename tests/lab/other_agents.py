"""The lab's other ACP agents, with which only the basic scenes are played."""

import json

from tests.lab.agents import AGENTS, CPU, KEY, MODEL, Agent, Setup, opencode_setup


def qwen_setup(url: str, asking: bool) -> Setup:
    settings = {
        "security": {"auth": {"selectedType": "openai"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
    }
    env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{url}/v1", "OPENAI_MODEL": MODEL}
    return Setup(env, {".qwen/settings.json": json.dumps(settings)})


def kilo_setup(url: str, asking: bool) -> Setup:
    """Kilo is a fork of OpenCode, with its own prefix."""
    env = opencode_setup(url, asking).env
    return Setup({name.replace("OPENCODE", "KILO"): value for name, value in env.items()})


def copilot_setup(url: str, asking: bool) -> Setup:
    env = {"PROVIDER_BASE_URL": f"{url}/v1", "PROVIDER_API_KEY": KEY, "MODEL": MODEL}
    env |= {"OFFLINE": "true", "AUTO_UPDATE": "false"}
    return Setup({f"COPILOT_{name}": value for name, value in env.items()})


def kimi_setup(url: str, asking: bool) -> Setup:
    env = {"NAME": MODEL, "API_KEY": KEY, "BASE_URL": f"{url}/v1", "PROVIDER_TYPE": "openai"}
    return Setup({f"KIMI_MODEL_{name}": value for name, value in env.items()})


def goose_setup(url: str, asking: bool) -> Setup:
    env = {"GOOSE_PROVIDER": "openai", "GOOSE_MODEL": MODEL, "GOOSE_DISABLE_KEYRING": "1"}
    return Setup(env | {"OPENAI_HOST": url, "OPENAI_API_KEY": KEY})


def cline_setup(url: str, asking: bool) -> Setup:
    name = "openai-compatible"
    settings = {"provider": name, "apiKey": KEY, "model": MODEL, "baseUrl": f"{url}/v1"}
    saved = {"settings": settings, "updatedAt": "2026-01-01T00:00:00.000Z", "tokenSource": "manual"}
    providers = {"version": 1, "lastUsedProvider": name, "providers": {name: saved}}
    env = {"CLINE_PROVIDER": name, "CLINE_MODEL": MODEL, "CLINE_API_KEY": KEY}
    return Setup(env, {".cline/data/settings/providers.json": json.dumps(providers)})


def hermes_setup(url: str, asking: bool) -> Setup:
    model = {"provider": "custom", "default": MODEL, "base_url": f"{url}/v1", "api_key": KEY}
    config = {"model": model | {"context_length": 200000}}
    return Setup({}, {".hermes/config.yaml": json.dumps(config)})


def fast_agent_setup(url: str, asking: bool) -> Setup:
    env = {"GENERIC_BASE_URL": f"{url}/v1", "GENERIC_API_KEY": KEY}
    return Setup(env | {"FAST_AGENT_MODEL": f"generic.{MODEL}"})


def droid_setup(url: str, asking: bool) -> Setup:
    model = {"model": MODEL, "id": "custom:lab-0", "baseUrl": f"{url}/v1", "apiKey": KEY}
    settings = {
        "customModels": [model | {"provider": "generic-chat-completion-api"}],
        "sessionDefaultSettings": {"model": model["id"]},
    }
    return Setup({}, {".factory/settings.json": json.dumps(settings)})


def openclaw_setup(url: str, asking: bool) -> Setup:
    """Its ACP command is only a bridge to its gateway."""
    provider = {"baseUrl": f"{url}/v1", "apiKey": KEY, "api": "openai-completions"}
    config = {
        "gateway": {
            "mode": "local",
            "bind": "loopback",
            "port": 18789,
            "auth": {"mode": "token", "token": KEY},
        },
        "models": {"providers": {"lab": provider | {"models": [{"id": MODEL, "name": MODEL}]}}},
        "agents": {"defaults": {"model": {"primary": f"lab/{MODEL}"}, "skipBootstrap": True}},
    }
    env = {"OPENCLAW_DISABLE_BONJOUR": "1", "OPENCLAW_SKIP_CHANNELS": "1"}
    return Setup(env, {".openclaw/openclaw.json": json.dumps(config)}, ("gateway", "run"), 18789)


def no_setup(url: str, asking: bool) -> Setup:
    return Setup({})


OTHER_AGENTS: dict[str, Agent] = {
    "auggie": Agent(("@augmentcode/auggie@0.36.0",), ".bin/auggie", ("--acp",), no_setup),
    "cline": Agent(("cline@3.0.76",), f"@cline/cli-linux-{CPU}/bin/cline", ("--acp",), cline_setup),
    "copilot": Agent(
        ("@github/copilot@1.0.102",), ".bin/copilot", ("--acp", "--stdio"), copilot_setup
    ),
    "droid": Agent(
        ("droid@0.215.0",),
        f"@factory/cli-linux-{CPU}/bin/droid",
        ("exec", "--output-format", "acp"),
        droid_setup,
    ),
    "fast-agent": Agent(("fast-agent-mcp==0.10.48",), "fast-agent-mcp", ("acp",), fast_agent_setup),
    "goose": Agent(
        ("@aaif/goose-sdk@0.20.1",),
        f"@aaif/goose-binary-linux-{CPU}/bin/goose",
        ("acp",),
        goose_setup,
    ),
    "hermes": Agent(("hermes-agent[acp]==0.19.0",), "hermes", ("acp",), hermes_setup),
    "kilocode": Agent(("@kilocode/cli@7.7.7",), ".bin/kilo", ("acp",), kilo_setup),
    "kimi": Agent(("@moonshot-ai/kimi-code@2.1.0",), ".bin/kimi", ("acp",), kimi_setup),
    "openclaw": Agent(
        ("openclaw@2026.9.6",), ".bin/openclaw", ("acp",), openclaw_setup, node=">=24.16,<25"
    ),
    "qoder": Agent(("@qoder-ai/qodercli@1.1.52",), ".bin/qodercli", ("--acp",), no_setup),
    "qwen": Agent(("@qwen-code/qwen-code@0.24.4",), ".bin/qwen", ("--acp",), qwen_setup),
}
ALL_AGENTS = AGENTS | OTHER_AGENTS
