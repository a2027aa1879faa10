"""What to do about a failed request: try again, wait out a limit, or give up."""

import math
from dataclasses import dataclass
from typing import Literal

from craze.llm.api.messages import ModelError
from protocol.frozen import frozen

PAUSES = (5, 10, 20)
LONGEST_RETRY = 60
LONGEST_PARK = 8 * 24 * 3600
PARKS = 8
_CUT_OFF = ("server", "network", "timeout", "truncated")


@frozen
class RetryWait:
    kind: Literal["retry", "limit"]
    seconds: float
    remark: str


@dataclass
class RetryPolicy:
    """One step's budget of retries, and of waits for a limit to reset."""

    retries: int
    may_park: bool
    """Whether the step may wait, perhaps for days, until a rate limit or quota resets."""
    _retried: int = 0
    _parked: int = 0

    def after(self, error: ModelError, *, had_output: bool) -> RetryWait | None:
        """How long to wait before the next attempt, or None to give up."""
        reset = error.resets_in
        is_limit = error.kind in ("rate_limit", "quota")
        is_soon = reset is not None and reset < LONGEST_RETRY
        may_retry = error.retryable and (not had_output or error.kind in _CUT_OFF)
        if (
            may_retry
            and self._retried < self.retries
            and (is_soon or reset is None or not is_limit)
        ):
            seconds = reset if reset is not None and is_soon else PAUSES[self._retried]
            self._retried += 1
            return RetryWait(
                "retry",
                seconds,
                f"retry {self._retried} of {self.retries} in {format_wait(seconds)}",
            )
        is_known = reset is not None and reset <= LONGEST_PARK
        if is_limit and is_known and self.may_park and self._parked < PARKS:
            self._parked += 1
            return RetryWait("limit", max(reset or 0, 1), "waiting for the limit to reset")
        return None


def format_wait(seconds: float) -> str:
    """Format a wait as `5s`, `3m` or `2h05m`, rounded up."""
    if seconds < 120:
        return f"{math.ceil(seconds)}s"
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m"
