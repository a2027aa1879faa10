"""Refusals: the errors of the control protocol."""

from protocol import jsonrpc
from protocol.codec import DecodeError, from_json, to_json
from protocol.errors import ExpectedError
from protocol.frozen import frozen

_REASONS = {
    "not_accepting": "not_in_turn in_turn start_failed not_resumable",
    "unavailable": "log_backed_up ask_unavailable set_unavailable not_run attach_raced not_ready "
    "busy aside_busy closing spawn_failed host_unreachable",
    "aborted": "command_aborted set_outcome_unknown bad_catalog context",
    "failed": "option_gone response_too_large snapshot_too_large rewind_failed",
    "bad_request": "bad_answer hello_required unknown_field line_too_long protocol_version "
    "bad_token already_attached connect_not_first ambiguous_session already_subscribed "
    "request_conflict",
    "unsupported": "unknown_method stop_unsupported models_refresh_unsupported aside_unsupported "
    "checkpoints_unsupported roster_unsupported hub_only host_only",
}
_CODE_OF_REASON = {reason: code for code, reasons in _REASONS.items() for reason in reasons.split()}
_NOTHING_RAN = ("not_accepting", "unavailable", "in_progress", "stale_model")


@frozen
class ErrorData:
    code: str
    reason: str
    result: object = None
    cause: str = ""


class Refusal(ExpectedError):
    """A request was answered with an error. Programs decide by `code`; `reason` is finer.

    A reason implies its code, and one that belongs to no other code is its own.
    """

    def __init__(
        self,
        reason: str,
        message: str,
        *,
        cause: str = "",
        result: object = None,
        code: str = "",
        number: int = jsonrpc.SERVER_ERROR,
    ) -> None:
        super().__init__(message)
        self.code = code or _CODE_OF_REASON.get(reason, reason)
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
