"""Reading another program's JSON-RPC so that no unreadable line leaves either side waiting."""

import re

from protocol import json_text, jsonrpc
from protocol.codec import DecodeError

_END_BYTES = 1024
_PLAIN_MEMBER = rb'\s*"\w+"\s*:\s*(?:"[^"\\]*"|-?\d{1,18})\s*'
_HEAD = re.compile(rb'\s*\{((?:%b,)*)\s*"(result|error|params)"\s*:' % _PLAIN_MEMBER)
_TAIL = re.compile(rb"(?:,%b)+\}\s*\Z" % _PLAIN_MEMBER)


def parse_or_salvage(line: bytes) -> jsonrpc.Message:
    """`jsonrpc.parse`, but for a line whose id can be made out although its body cannot.

    Such a reply becomes an error, and such a request has no params, which its handler refuses.
    """
    try:
        return jsonrpc.parse(line)
    except DecodeError as error:
        body, envelope = _envelope(line)
        request_id, method = envelope.get("id"), envelope.get("method")
        if not isinstance(request_id, str | int):
            raise
        if body != b"params":
            fault = jsonrpc.ErrorObject(jsonrpc.PARSE_ERROR, f"the reply is unreadable: {error}")
            return jsonrpc.ErrorResponse(request_id, fault)
        if not isinstance(method, str):
            raise
        return jsonrpc.Request(request_id, method, None)


def _envelope(line: bytes) -> tuple[bytes, dict[str, object]]:
    """The name of the body, and the plain members before and after it."""
    if not (head := _HEAD.match(line[:_END_BYTES])):
        return b"", {}
    tail = _TAIL.search(line[-_END_BYTES:])
    try:
        return head[2], json_text.loads(b'{%b"":0%b' % (head[1], tail[0] if tail else b"}"))
    except ValueError:
        return b"", {}
