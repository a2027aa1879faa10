"""Builds requests and sends them to the mock server, with no model table in between."""

from craze.llm.api.exchange import exchange
from craze.llm.api.interface import ApiTarget
from craze.llm.api.messages import ChatMessage, ModelRequest, TextPart, ToolResult, ToolSpec
from craze.system.http import HttpClient
from tests.support.model_server import KEY

DRIVERS = {
    "anthropic": "",
    "openai-compat": "/v1",
    "openrouter": "/v1",
    "openai-responses": "/v1",
    "chatgpt": "/plan",
}
ONE_FOR_EACH_API = ("anthropic", "openai-compat", "openai-responses")
TOOLS = (ToolSpec("read", "Read a file.", {"type": "object", "properties": {}}),)


def user(text):
    return ChatMessage("user", (TextPart(text),))


def answers(step):
    return ChatMessage("tool", tuple(ToolResult(c.id, f"ran {c.name}") for c in step.message.calls))


def target(url, driver, model="main", **changes):
    settings = {"service": "Mock", "key": KEY, "ceiling": 1000, "key_advice": "log in"} | changes
    base_url = url + DRIVERS[driver]
    return ApiTarget(driver=driver, base_url=base_url, model=model, origin=f"m/{model}", **settings)


async def ask(target, *messages, deltas=None, system="Be brief.", effort="low"):
    async def collect(batch):
        if deltas is not None:
            deltas.extend(batch)

    messages = messages or [user("hi")]
    request = ModelRequest(
        system=system, messages=messages, tools=TOOLS, effort=effort, session_id="s1"
    )
    async with HttpClient() as http:
        return await exchange(http, target, request, collect, lambda t: t.replace(KEY, "[gone]"))
