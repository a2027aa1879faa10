"""The protocol's public fixtures, and the one table of where we may differ from them."""

import json
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tests.support.outside import outside

TOLERATED = {
    "error.message": "Errors are in our own words. Programs go by `error.data`.",
    "*.lastTurn.stopReason": "A reserved name, which we ignore and never write.",
    "*.agents.*.info.startedAt": "We date a sub-agent's start where its provider does not.",
    "result.token": "Random.",
    "result.endpoint.pid": "The test's own.",
    "result.endpoint.crazeVersion": "Ours.",
    "*.host.crazeVersion": "Ours.",
    "error.data.kind": "A reserved name, which we ignore and never write.",
    "result.capabilities.*[cC]reate*": "Each recorded hub has only those that it goes on to use.",
    "result.capabilities.reopen": "No recorded hub has it.",
    "result.capabilities.callerEnvironment": "No recorded hub has it.",
    "result.capabilities.savedResults": "No recorded hub has it.",
    "result.capabilities.keepDefault": "No recorded hub has it.",
    "result.capabilities.pools": "No recorded hub has it.",
    "result.capabilities.nameFrom": "No recorded hub has it.",
    "result.providers.0.[rf]*": "The `reason` and `fix` of cursor, which was recorded on a Mac.",
}
"""Members that are never compared, and why. In a path, `*` stands for any text."""


@dataclass(frozen=True)
class Step:
    """One line of a scenario."""

    place: str
    """`<scenario number>:<line>`."""
    direction: str
    """`c2s` or `s2c` for a message, `op` for a step of the host's, `host` for its options."""
    body: dict
    connection: int = 0
    to_hub: bool = False
    """Whether the connection was opened to the hub. It stays set after a splice."""
    invalid: bool = False


def scenario_names():
    """Such as `01-hello-attach-snapshot`. Skips if the fixtures are absent."""
    return sorted(path.stem for path in outside("wire").glob("*.ndjson"))


def scenario(name):
    steps, hub_connections = [], set()
    for number, line in enumerate(outside(f"wire/{name}.ndjson").read_bytes().splitlines(), 1):
        record = json.loads(line)
        direction, connection = record["dir"], record.get("conn", 0)
        if record.get("sock") == "hub":
            hub_connections.add(connection)
        body = record["msg"] if connection else record[direction]
        to_hub, invalid = connection in hub_connections, record.get("invalid", False)
        steps.append(Step(f"{name[:2]}:{number}", direction, body, connection, to_hub, invalid))
    return steps


def differences(recorded, ours, path=""):
    """One line for each place where two JSON values differ and `TOLERATED` does not allow it."""
    if any(fnmatchcase(path, pattern) for pattern in TOLERATED):
        return []
    if type(recorded) is not type(ours) or not isinstance(recorded, dict | list):
        same = type(recorded) is type(ours) and recorded == ours
        return [] if same else [f"{path}: recorded {recorded!r}, ours {ours!r}"]
    if isinstance(recorded, list):
        recorded, ours = dict(enumerate(recorded)), dict(enumerate(ours))
    return [
        line
        for key in recorded | ours
        for line in differences(
            recorded.get(key, ...), ours.get(key, ...), f"{path}.{key}".removeprefix(".")
        )
    ]
