"""JSON-RPC 2.0 messages, to and from lines. Their params and results stay plain JSON here."""

from typing import TypeAlias

from protocol import json_text
from protocol.codec import DecodeError, from_json, parse_json, to_json
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern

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
    identified = "id" in value and is_request_id(value["id"])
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


_END_BYTES = 1024
_PLAIN_MEMBER = rb'\s*"\w+"\s*:\s*(?:"[^"\\]*"|-?\d{1,18})\s*'
_HEAD = lazy_pattern(rb'\s*\{((?:%b,)*)\s*"(result|error|params)"\s*:' % _PLAIN_MEMBER)
_TAIL = lazy_pattern(rb"(?:,%b)+\}\s*\Z" % _PLAIN_MEMBER)


def parse_or_salvage(line: bytes) -> Message:
    """As `parse`, but a line whose body is unreadable still counts if its id can be found.

    Neither side is then left waiting. Such a reply becomes an error, and such a request has no
    params, so its handler refuses it.
    """
    try:
        return parse(line)
    except DecodeError as error:
        body, envelope = _envelope(line)
        request_id, method = envelope.get("id"), envelope.get("method")
        if not isinstance(request_id, str | int):
            raise
        if body != b"params":
            fault = ErrorObject(PARSE_ERROR, f"the reply is unreadable: {error}")
            return ErrorResponse(request_id, fault)
        if not isinstance(method, str):
            raise
        return Request(request_id, method, None)


def _envelope(line: bytes) -> tuple[bytes, dict[str, object]]:
    """The name of the body, and the plain members before and after it."""
    if not (head := _HEAD.match(line[:_END_BYTES])):
        return b"", {}
    tail = _TAIL.search(line[-_END_BYTES:])
    try:
        return head[2], json_text.loads(b'{%b"":0%b' % (head[1], tail[0] if tail else b"}"))
    except ValueError:
        return b"", {}
