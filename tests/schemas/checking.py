"""Checking one connection's lines against the published schemas."""

from functools import cache

from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from tests.schemas import generate


@cache
def _published(closed):
    """Generated afresh, so that stale files fail the one test that says what to do."""
    documents = generate.documents()
    for definition in documents["types.json"]["$defs"].values() if closed else ():
        definition["additionalProperties"] = False
    if closed:
        _close(documents["commands.json"]["$defs"])
    resources = [(key, Resource.from_contents(value)) for key, value in documents.items()]
    return Registry().with_resources(resources), documents


def _close(schema):
    """Make each object, however deep, refuse the members that it does not name."""
    for part in schema.values() if isinstance(schema, dict) else schema:
        if isinstance(part, dict | list):
            _close(part)
    if isinstance(schema, dict) and schema.get("type") == "object":
        schema.setdefault("additionalProperties", False)


def output_faults(command, document):
    """What is wrong with a line that `craze COMMAND --json` printed."""
    registry, _ = _published(closed=True)
    schema = {"$ref": f"commands.json#/$defs/{command.replace(' ', '.')}"}
    errors = Draft202012Validator(schema, registry=registry).iter_errors(document)
    causes = (cause for error in errors for cause in error.context or [error])
    return [f"{command} {cause.json_path}: {cause.message}" for cause in causes]


class Traffic:
    """If `closed`, a member that the schemas do not name is a fault too."""

    def __init__(self, endpoint, *, closed=True):
        self._endpoint, self._closed, self._asked = endpoint, closed, {}

    def sent(self, message):
        self._asked[message["id"]] = self._endpoint, message["method"]
        endpoint = self._endpoint
        if message["method"] == "session.connect":
            self._endpoint = "host"
        return self._faults(endpoint, f"{message['method']}:request", message)

    def received(self, message):
        if "method" in message:
            return self._faults(self._endpoint, f"{message['method']}:notification", message)
        endpoint, method = self._asked[message["id"]]
        if "error" in message and method == "session.connect":
            self._endpoint = endpoint
        return self._faults(endpoint, "error" if "error" in message else f"{method}:reply", message)

    def _faults(self, endpoint, name, message):
        registry, documents = _published(self._closed)
        if (schema := documents[f"{endpoint}.json"]["$defs"].get(name)) is None:
            return [f"a {endpoint} has no {name}"]
        errors = Draft202012Validator(schema, registry=registry).iter_errors(message)
        return [f"{name} {error.json_path}: {error.message}" for error in errors]
