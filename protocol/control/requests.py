"""Reads a line into a typed call, with the checks that a host and the hub both make."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar, get_args

from protocol import json_text, jsonrpc
from protocol.codec import DecodeError, UnknownMember, from_json
from protocol.control import queries
from protocol.control.calls import Call
from protocol.control.commands import SessionCommand, Stop
from protocol.control.errors import Reason, Refusal
from protocol.control.hello import Hello
from protocol.control.workspace import PreviewRewind, RunCheck, ShowDiff
from protocol.lines import LineTooLong

C = TypeVar("C", bound=Call[Any])

HostCall: TypeAlias = (
    Hello
    | SessionCommand
    | Stop
    | queries.SessionQuery
    | queries.ListSessions
    | queries.WatchRow
    | queries.Attach
    | queries.Detach
    | queries.AskAside
    | queries.CancelAside
    | queries.CheckInbox
    | ShowDiff
    | PreviewRewind
    | RunCheck
)
HOST_METHODS: Mapping[str, type[HostCall]] = {kind.METHOD: kind for kind in get_args(HostCall)}
HUB_ONLY_METHODS = (
    "sessions.subscribe",
    "sessions.saved",
    "sessions.result",
    "sessions.createOptions",
    "session.connect",
    "session.create",
    "session.reopen",
)


def read_envelope(line: bytes | LineTooLong) -> jsonrpc.Request | jsonrpc.ErrorResponse:
    """The request on a line, or the reply that refuses the line."""
    if isinstance(line, LineTooLong):
        return _invalid(None, f"the line is longer than {line.limit} bytes", "line_too_long")
    try:
        value = json_text.loads(line)
    except ValueError as error:
        fault = str(error) if isinstance(error, json_text.PastLimit) else "the line is not JSON"
        refusal = Refusal("bad_request", fault, number=jsonrpc.PARSE_ERROR)
        return jsonrpc.ErrorResponse(None, refusal.to_error())
    if not isinstance(value, dict) or not jsonrpc.is_request_id(value.get("id")):
        return _invalid(None, "a request is an object with a string or number id")
    if value.keys() - {"jsonrpc", "id", "method", "params"}:
        return _invalid(value["id"], "a request has only jsonrpc, id, method and params")
    method = value.get("method")
    if value.get("jsonrpc") != "2.0" or not method or not isinstance(method, str):
        return _invalid(value["id"], 'a request needs "jsonrpc":"2.0" and a method')
    return jsonrpc.Request(value["id"], method, value.get("params", {}))


def read_call(request: jsonrpc.Request, served: Mapping[str, type[C]], *, greeted: bool) -> C:
    """The typed params of a request to an endpoint that serves `served`. Raises `Refusal`."""
    method = request.method
    if method not in HOST_METHODS and method not in HUB_ONLY_METHODS:
        message = f"unknown method {method[:64]}"
        raise Refusal("unknown_method", message, number=jsonrpc.METHOD_NOT_FOUND)
    if not greeted and method != Hello.METHOD:
        raise Refusal("hello_required", "say hello first")
    if method not in served:
        raise _served_elsewhere(method)
    try:
        call = from_json(served[method], request.params, strict=method != Hello.METHOD)
    except DecodeError as error:
        reason: Reason = "unknown_field" if isinstance(error, UnknownMember) else "bad_request"
        raise Refusal(reason, f"params: {error}", number=jsonrpc.INVALID_PARAMS) from None
    if fault := call.fault():
        raise Refusal("bad_request", f"params: {fault}", number=jsonrpc.INVALID_PARAMS)
    return call


def _served_elsewhere(method: str) -> Refusal:
    if method not in HUB_ONLY_METHODS:
        return Refusal("host_only", f"{method} is a host's: reach one with session.connect")
    reason: Reason = "roster_unsupported" if method == "sessions.subscribe" else "hub_only"
    return Refusal(reason, f"{method} is the hub's, and this is a host")


def _invalid(
    request_id: jsonrpc.RequestId | None, message: str, reason: Reason = "bad_request"
) -> jsonrpc.ErrorResponse:
    refusal = Refusal(reason, message, number=jsonrpc.INVALID_REQUEST)
    return jsonrpc.ErrorResponse(request_id, refusal.to_error())
