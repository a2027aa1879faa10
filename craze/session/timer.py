"""A child of the session that sends it a message after a delay, since its loop may not sleep."""

import trio

from actors import Latest, Ref, Started
from craze.session.messages import SessionMessage


class Timer:
    """Holds one message: setting it again replaces any that is not yet due.

    It is never cleared. The session checks whether the message still matters when it arrives.
    """

    def __init__(self, session: Ref[SessionMessage]) -> None:
        self._session = session
        self._next = Latest[tuple[float, SessionMessage] | None](None)

    def set(self, seconds: float, message: SessionMessage) -> None:
        self._next.publish((trio.current_time() + seconds, message))

    async def run(self, started: Started[None]) -> None:
        started(None)
        while setting := await self._next.wait_past(None):
            deadline, message = setting
            self._next.publish(None)
            with trio.move_on_at(deadline) as waiting:
                await self._next.wait_past(None)
            if waiting.cancelled_caught:
                await self._session.tell(message)
