"""Client ids, and the tokens with which a new connection takes one up again."""

import os
from collections.abc import Callable
from dataclasses import field

from protocol.control.errors import Refusal
from protocol.control.hello import Resume
from protocol.frozen import frozen

RESUMABLE_SECONDS = 20 * 60


@frozen
class ClientGreeting:
    client_id: str
    token: str = field(repr=False)
    resumed: bool


class Clients:
    def __init__(self) -> None:
        self._issued = 0
        self._id_of_token: dict[str, str] = {}
        self._hang_up: dict[str, Callable[[], None]] = {}  # By token, for those connected.
        self._left_at: dict[str, float] = {}  # By token, earliest first.

    def greet(self, resume: Resume | None, hang_up: Callable[[], None]) -> ClientGreeting:
        """`hang_up` closes this connection, and is called if another resumes its id."""
        owner = self._id_of_token.get(resume.token) if resume else None
        if resume and owner:
            if owner != resume.client_id:
                raise Refusal("bad_token", "that token is another client's")
            greeting = ClientGreeting(owner, resume.token, resumed=True)
            self._left_at.pop(resume.token, None)
            if earlier := self._hang_up.get(resume.token):
                earlier()
        else:
            self._issued += 1
            greeting = ClientGreeting(f"c-{self._issued}", os.urandom(16).hex(), resumed=False)
            self._id_of_token[greeting.token] = greeting.client_id
        self._hang_up[greeting.token] = hang_up
        return greeting

    def leave(self, token: str, hang_up: Callable[[], None], now: float) -> None:
        if self._hang_up.get(token) == hang_up:
            del self._hang_up[token]
            self._left_at[token] = now

    def retire(self, now: float) -> list[str]:
        """Forget the clients that have been away too long, and return their ids."""
        retired = []
        while self._left_at:
            token, left_at = next(iter(self._left_at.items()))
            if now - left_at < RESUMABLE_SECONDS:
                break
            del self._left_at[token]
            retired.append(self._id_of_token.pop(token))
        return retired
