"""What the fake agent offers unless a script says otherwise: logins, modes, models, commands."""

from craze.fake_agent.wire import Json

CAPABILITIES: Json = {"loadSession": True, "promptCapabilities": {"image": True}}
GREETING: Json = {
    "protocolVersion": 1,
    "agentInfo": {"name": "craze-fake-agent", "version": "1"},
    "agentCapabilities": CAPABILITIES,
    "authMethods": [{"id": "cursor_login", "name": "Cursor login"}],
}
NO_LOGIN: Json = {"authMethods": []}
MODES = ("agent", "plan", "ask")
MODELS = ("fake-large", "fake-small")
COMMANDS: list[Json] = [
    {"name": "research", "description": "Look into a topic", "input": {"hint": "topic"}}
]


def label(name: str) -> str:
    return name.replace("-", " ").title()


def modes(current: str) -> Json:
    available = [{"id": mode, "name": label(mode)} for mode in MODES]
    return {"currentModeId": current, "availableModes": available}


def models(current: str, names: tuple[str, ...] = MODELS) -> Json:
    available = [{"modelId": model, "name": label(model)} for model in names]
    return {"currentModelId": current, "availableModels": available}
