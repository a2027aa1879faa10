"""Checking what craze sends against ACP's published schema."""

import json
from functools import cache

from jsonschema import Draft202012Validator

from tests.support.outside import outside

PARAMS = {
    "initialize": "InitializeRequest",
    "authenticate": "AuthenticateRequest",
    "session/new": "NewSessionRequest",
    "session/load": "LoadSessionRequest",
    "session/resume": "ResumeSessionRequest",
    "session/prompt": "PromptRequest",
    "session/cancel": "CancelNotification",
    "session/set_mode": "SetSessionModeRequest",
    "session/set_config_option": "SetSessionConfigOptionRequest",
}
OUTSIDE_A_SESSION = {
    "session/list": "ListSessionsRequest",
    "session/close": "CloseSessionRequest",
    "session/delete": "DeleteSessionRequest",
}
RESULTS = {"outcome": "RequestPermissionResponse", "action": "CreateElicitationResponse"}


@cache
def validator(name):
    definitions = json.loads(outside("spec/acp-schema.json").read_bytes())["$defs"]
    return Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": definitions})


def validate(messages):
    """The names of the definitions that `messages` were found to satisfy."""
    names = set()
    for message in messages:
        assert message["jsonrpc"] == "2.0"
        if "method" in message:
            name, value = (PARAMS | OUTSIDE_A_SESSION)[message["method"]], message["params"]
        elif "error" in message:
            name, value = "Error", message["error"]
        else:
            name, value = RESULTS[min(message["result"])], message["result"]
        validator(name).validate(value)
        names.add(name)
    return names
