"""How a forge can fail. The class says whether to try again, to give up, or to stop."""

from craze.errors import Failure


class Unavailable(Failure):
    """It may work later. A write that fails in this way may still have been carried out."""

    def __init__(self, text: str, retry_after: float = 0) -> None:
        super().__init__(text)
        self.retry_after = retry_after


class Rejected(Failure):
    """The forge understood, and would say the same again."""


class Missing(Rejected):
    """There is no such thing, or it is hidden from this token."""


class Revoked(Failure):
    """A 401, or a 403 that is no rate limit. Nothing more should be done with this token."""
