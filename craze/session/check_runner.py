"""Runs a turn's check in a child of the session, so that the session still hears a cancel."""

from collections.abc import Mapping

import trio

from actors import Ref, Started, Supervisor
from craze.errors import Failure
from craze.session.messages import CheckEnded, SessionMessage
from craze.workspace.checks import Checks
from protocol.control.errors import Refusal
from protocol.control.results import Check
from protocol.control.workspace import Checked


class CheckRunner:
    """Runs one check at a time, and tells the session how it ended."""

    def __init__(
        self, checks: Checks | None, children: Supervisor, session: Ref[SessionMessage]
    ) -> None:
        self._checks, self._children, self._session = checks, children, session
        self._scope = trio.CancelScope()
        self._turn = ""
        self._fingerprints: Mapping[str, str] = {}

    def admit(self, check: Check) -> None:
        """Raises `Refusal` for a check that could never pass."""
        if self._checks is None:
            raise Refusal("unsupported", "this session runs no checks")
        if obstacle := self._checks.obstacle(check.command):
            raise Refusal("bad_request", obstacle)

    def remember_scripts(self, turn: str, check: Check) -> None:
        """Note the check's scripts as they are, unless that was done earlier in this turn."""
        if self._checks and turn != self._turn:
            self._turn, self._fingerprints = turn, self._checks.fingerprints(check.command)

    def changed_scripts(self, check: Check, recorded: tuple[str, ...]) -> tuple[str, ...]:
        """The check's scripts that the turn has changed.

        `recorded` has all the turn's files, so it covers changes from before the check was added.
        """
        now = self._checks.fingerprints(check.command) if self._checks else {}
        return tuple(n for n in now if now[n] != self._fingerprints.get(n) or n in recorded)

    async def start(self, check: Check) -> None:
        self._scope = trio.CancelScope()
        await self._children.start("check", self._run, check.command, self._scope)

    def cancel(self) -> None:
        """Stop the running check, if any. `CheckEnded` follows once its processes are gone."""
        self._scope.cancel()

    async def _run(self, started: Started[None], command: str, scope: trio.CancelScope) -> None:
        started(None)
        outcome: Checked | str = "the check was cancelled"
        with scope:
            try:
                if self._checks:
                    outcome = await self._checks.run(command)
            except Failure as failure:
                outcome = f"the check could not be run: {failure}"
        await self._session.tell(CheckEnded(outcome))
