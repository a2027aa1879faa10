"""`/connect` from inside a native session."""

from craze.errors import Failure
from craze.tui.session.seat import Seat


def is_worth_offering(seat: Seat) -> bool:
    return False


def connect(seat: Seat) -> None:
    raise Failure("run `craze auth login` to connect a provider")
