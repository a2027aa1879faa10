"""Building the table that `canned_agent.py` plays."""

import json
from pathlib import Path

from craze.agents.providers import Provider
from tests.agents.driver import standing_in

PROGRAM = Path(__file__).with_name("canned_agent.py")
OPTIONS = [
    {"optionId": "always", "name": "Always", "kind": "allow_always"},
    {"optionId": "yes", "name": "Yes", "kind": "allow_once"},
    {"optionId": "no", "name": "No", "kind": "reject_once"},
]


def canned(name="other", *, greeting=None, session=None, turn=(), replies=None):
    hello = {"protocolVersion": 1, "agentInfo": {"name": name}, **(greeting or {})}
    table = {
        "initialize": [{"result": hello}],
        "session/new": [{"result": {"sessionId": "s", **(session or {})}}],
        "session/prompt": [*turn, {"result": {"stopReason": "end_turn"}}],
        **(replies or {}),
    }
    return standing_in(
        Provider("other", "other", configured=True), "-S", PROGRAM, json.dumps(table)
    )


def modes(current, *others):
    listed = [{"id": mode, "name": mode} for mode in (current, *others)]
    return {"modes": {"currentModeId": current, "availableModes": listed}}


def select(option_id, current, *others, category=""):
    values = [{"value": value, "name": value} for value in (current, *others)]
    named = {"id": option_id, "name": option_id, "category": category}
    return {**named, "type": "select", "currentValue": current, "options": values}


def chunk(text, kind="agent_message_chunk", **more):
    return {"sessionUpdate": kind, "content": {"type": "text", "text": text}, **more}


def permission(kind, **call):
    tool = {"toolCallId": "t", "title": "the tool", "kind": kind, **call}
    params = {"sessionId": "s", "toolCall": tool, "options": OPTIONS}
    return {"id": 0, "method": "session/request_permission", "params": params}
