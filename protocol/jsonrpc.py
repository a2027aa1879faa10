"""JSON-RPC 2.0 envelopes. What is inside them is still plain JSON here."""

from typing import TypeAlias

from protocol import json_text
from protocol.codec import DecodeError, from_json, parse_json, to_json
from protocol.frozen import frozen

RequestId: TypeAlias = str | int | float

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
SERVER_ERROR = -32000


@frozen
class ErrorObject:
    code: int
    message: str
    data: object = None


@frozen
class Request:
    id: RequestId
    method: str
    params: object


@frozen
class Notification:
    method: str
    params: object


@frozen
class Response:
    id: RequestId
    result: object


@frozen
class ErrorResponse:
    id: RequestId | None
    error: ErrorObject


Message: TypeAlias = Request | Notification | Response | ErrorResponse


def is_request_id(value: object) -> bool:
    return type(value) in (str, int, float)


def parse(line: bytes) -> Message:
    """Read what a peer sent, or raise `DecodeError` for a line that is no message."""
    value = parse_json(line)
    if not isinstance(value, dict):
        raise DecodeError("not a JSON object")
    identified = is_request_id(value.get("id"))
    if isinstance(method := value.get("method"), str):
        params = value.get("params")
        return Request(value["id"], method, params) if identified else Notification(method, params)
    if value.get("error") is not None and "id" in value:
        error = from_json(ErrorObject, value["error"])
        return ErrorResponse(value["id"] if identified else None, error)
    if identified and "result" in value:
        return Response(value["id"], value["result"])
    raise DecodeError("not a JSON-RPC message")


def frame(message: Message) -> bytes:
    """The line to send, with its newline. Params and results may be dataclasses."""
    members = {name: to_json(value) for name, value in vars(message).items()}
    return json_text.dumps({"jsonrpc": "2.0", **members}) + b"\n"
