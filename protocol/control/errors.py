"""`Refusal`, the error with which a host or the hub answers, and its codes and reasons."""

from collections.abc import Mapping
from typing import Literal, TypeAlias, cast

from protocol import jsonrpc
from protocol.codec import DecodeError, Open, from_json, to_json
from protocol.errors import ExpectedError
from protocol.frozen import frozen

# fmt: off
Code: TypeAlias = Literal[
    "aborted", "already_resolved", "already_submitted", "bad_request", "failed", "forbidden",
    "foreign_turn", "in_progress", "index_write", "not_accepting", "prompt_cancelled",
    "prompt_in_flight", "queue_full", "stale_model", "stale_turn", "stale_version",
    "text_too_long", "unavailable", "unknown_ask", "unknown_command", "unknown_row",
    "unknown_session", "unknown_subagent", "unsupported",
]
"""The kind of a refusal. Programs decide by it."""

Reason: TypeAlias = Code | Literal[
    "not_in_turn", "in_turn", "start_failed", "not_resumable",
    "log_backed_up", "ask_unavailable", "set_unavailable", "not_run", "attach_raced", "not_ready",
    "busy", "aside_busy", "closing", "spawn_failed", "host_unreachable",
    "command_aborted", "set_outcome_unknown", "bad_catalog", "context",
    "option_gone", "response_too_large", "snapshot_too_large", "rewind_failed",
    "bad_answer", "hello_required", "unknown_field", "line_too_long", "protocol_version",
    "bad_token", "already_attached", "connect_not_first", "ambiguous_session",
    "already_subscribed", "request_conflict",
    "unknown_method", "stop_unsupported", "models_refresh_unsupported", "aside_unsupported",
    "checkpoints_unsupported", "roster_unsupported", "hub_only", "host_only",
]
"""A code, or one of the finer causes that `_FINER_REASONS` lists under a code."""

_FINER_REASONS: Mapping[Code, tuple[Reason, ...]] = {
    "not_accepting": ("not_in_turn", "in_turn", "start_failed", "not_resumable"),
    "unavailable": (
        "log_backed_up", "ask_unavailable", "set_unavailable", "not_run", "attach_raced",
        "not_ready", "busy", "aside_busy", "closing", "spawn_failed", "host_unreachable",
    ),
    "aborted": ("command_aborted", "set_outcome_unknown", "bad_catalog", "context"),
    "failed": ("option_gone", "response_too_large", "snapshot_too_large", "rewind_failed"),
    "bad_request": (
        "bad_answer", "hello_required", "unknown_field", "line_too_long", "protocol_version",
        "bad_token", "already_attached", "connect_not_first", "ambiguous_session",
        "already_subscribed", "request_conflict",
    ),
    "unsupported": (
        "unknown_method", "stop_unsupported", "models_refresh_unsupported", "aside_unsupported",
        "checkpoints_unsupported", "roster_unsupported", "hub_only", "host_only",
    ),
}
# fmt: on
_CODE_OF = {reason: code for code, reasons in _FINER_REASONS.items() for reason in reasons}
_NOTHING_RAN: tuple[Code, ...] = ("not_accepting", "unavailable", "in_progress", "stale_model")


@frozen
class ErrorData:
    code: Open[Code]
    reason: Open[Reason]
    result: object = None
    cause: str = ""


class Refusal(ExpectedError):
    """A request was answered with an error. The `reason` implies the `code`.

    One that was read from a newer peer can have a code or a reason that this release lacks.
    """

    def __init__(
        self,
        reason: Reason,
        message: str,
        *,
        cause: str = "",
        result: object = None,
        code: Code | None = None,
        number: int = jsonrpc.SERVER_ERROR,
    ) -> None:
        super().__init__(message)
        self.code: Code = code or _CODE_OF.get(reason) or cast(Code, reason)
        self.reason = reason
        self.cause = cause
        self.result = to_json(result)
        self.number = number

    @property
    def nothing_ran(self) -> bool:
        """Whether the same command id may be sent again."""
        return self.code in _NOTHING_RAN

    def to_error(self) -> jsonrpc.ErrorObject:
        data = ErrorData(self.code, self.reason, self.result, self.cause)
        return jsonrpc.ErrorObject(self.number, str(self), to_json(data))

    @classmethod
    def from_error(cls, error: jsonrpc.ErrorObject) -> "Refusal":
        try:
            data = from_json(ErrorData, error.data)
        except DecodeError:
            data = ErrorData("failed", "failed")
        return cls(
            data.reason,
            error.message,
            cause=data.cause,
            result=data.result,
            code=data.code,
            number=error.code,
        )
