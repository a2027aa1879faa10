"""One attempt to sign in with ChatGPT, as the command line and the TUI both drive it."""

import errno
import os
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Literal, NamedTuple, TypeAlias

import trio

from actors import open_tasks
from craze.errors import Failure
from craze.llm.auth import browser, listener
from craze.llm.auth.account import Account
from craze.llm.auth.authorization import Authorization, Declined, SignedIn, host_id
from craze.llm.auth.issuer import Issuer, StepFailed
from craze.llm.auth.log import SignInLog
from craze.llm.auth.redirect import (
    HOST,
    BadPaste,
    Redirect,
    has_state,
    judge_paste,
    redirect_uri,
)
from craze.llm.models.files import native_dir
from craze.llm.models.list_fetching import CLIENT_VERSION, fetch_account_list
from craze.system.files import os_error_text
from craze.system.http import HttpClient

PORT = 1455
OTHER_ATTEMPT = (
    "The browser came back from a different sign-in attempt. Use the address shown above."
)
CancelReason: TypeAlias = Literal["signal", "no_input", "esc", "dialog", "shutdown", "context"]


class _Door(NamedTuple):
    """Where the browser is sent back to, and why it is not the usual listener."""

    socket: trio.SocketListener | None
    port: int
    reason: str = ""
    trouble: str = ""


class SignIn:
    """Show `address`, pass what the user pastes to `paste`, and await `finish`."""

    def __init__(self, authorization: Authorization, door: _Door, log: SignInLog) -> None:
        self.address = authorization.address
        self.redirect_uri = authorization.redirect_uri
        self.listening = door.socket is not None
        self.why_not_listening = "" if self.listening else door.trouble
        """A sentence, unless listening was not asked for."""
        self.other_attempt = trio.Event()
        """Set when it is time to show `OTHER_ATTEMPT`."""
        self.redirected = trio.Event()
        self.cancel_reason: CancelReason = "context"
        """For the log, should the block be left before `finish` has ended."""
        self._authorization, self._port, self._log = authorization, door.port, log
        self._registration = "reused" if authorization.known.client_id else "new"
        self._redirect: Redirect | None = None
        self._refusals = Counter[listener.Verdict]()
        self._has_outcome = False
        mode = "listening" if self.listening else "paste_only"
        begun = {"mode": mode, "reason": door.reason, "port": door.port}
        log.record("begin", {**begun, "registration": self._registration})

    async def open_browser(self) -> bool:
        """Try, if this is a desktop and craze is listening. It can take two seconds."""
        if not (self.listening and (program := browser.opener(os.environ))):
            return False
        opened = await browser.open_address(program, self.address)
        self._log.record("browser_opened" if opened else "browser_failed")
        return opened

    def address_copied(self) -> None:
        self._log.record("address_copied")

    def paste(self, line: str) -> str:
        """Why the line is refused, in words that repeat none of it. Nothing if it is accepted."""
        judged = judge_paste(line, self._port, self._authorization.state)
        if isinstance(judged, Redirect) and self._redirect is None:
            self._accept(judged)
            return ""
        bad = BadPaste("over") if isinstance(judged, Redirect) else judged
        self._log.record("paste_refused", {"refusal": bad.refusal, "part": bad.part})
        return bad.explained(self.redirect_uri)

    async def finish(self) -> SignedIn:
        """Wait for the redirect and redeem it. Raises `StepFailed`, which reads `step: why`."""
        await self.redirected.wait()
        assert self._redirect is not None
        try:
            signed_in = await self._authorization.redeem(self._redirect.query)
        except Declined as error:
            self._end("declined", {"step": error.step, "code": error.code})
            raise
        except StepFailed as error:
            self._end("failed", _described(error))
            raise
        usage = "plan" if signed_in.plan_usage else "off"
        self._end("signed_in", {"usage": usage, "registration": self._registration})
        return signed_in

    async def fetch_models(self) -> list[str]:
        """After a sign-in with plan usage: the aliases. A `Failure` does not undo the sign-in."""
        began, version = trio.current_time(), {"client_version": CLIENT_VERSION}
        try:
            aliases = await fetch_account_list("chatgpt")
        except Failure as error:
            self._log.record("models_failed", {**_described(error, "models"), **version}, began)
            raise
        event = "models_fetched" if aliases else "models_empty"
        self._log.record(event, {"models": len(aliases), **version}, began)
        return aliases

    def _accept(self, redirect: Redirect) -> None:
        self._redirect = redirect
        self._log.record("redirect_received", {"via": redirect.via})
        self.redirected.set()

    def _judge_visit(self, query: Mapping[str, str]) -> listener.Verdict:
        verdict: listener.Verdict
        if not has_state(query, self._authorization.state):
            verdict = "other_attempt" if "state" in query else "not_ours"
        elif self._redirect:
            verdict = "over"
        else:
            self._accept(Redirect(query, "listener"))
            return "accepted"
        self._refusals[verdict] += 1
        if self._refusals[verdict] == 1:
            self._log.record("listener_refused", _refusal(verdict))
        if verdict == "other_attempt":
            self.other_attempt.set()
        return verdict

    def _end(self, outcome: str, fields: Mapping[str, object]) -> None:
        if self._has_outcome:
            return
        self._has_outcome = True
        for verdict, count in self._refusals.items():
            if count > 1:
                self._log.record("listener_refusals", {**_refusal(verdict), "count": count})
        self._log.record(outcome, fields)


def new_log(surface: Literal["cli", "tui"]) -> SignInLog:
    """For one `open_sign_in`. Afterwards, show its `note` if it has one."""
    return SignInLog(native_dir(), surface)


@asynccontextmanager
async def open_sign_in(
    log: SignInLog, *, listen: bool = True, port: int = PORT
) -> AsyncIterator[SignIn]:
    """Leaving the block ends the attempt and closes its listener. Raises `Failure`."""
    account = Account(native_dir())
    async with log.kept(), HttpClient() as http:
        try:
            issuer, host = Issuer(http, os.environ), await host_id(account)
        except Failure as error:
            log.record("failed", _described(error, "begin"))
            raise
        known = account.registration()
        door = _open_door(port, bool(known.client_id)) if listen else _Door(None, port, "requested")
        authorization = Authorization(issuer, account, known, host, redirect_uri(door.port))
        attempt = SignIn(authorization, door, log)
        async with door.socket or nullcontext(), open_tasks() as tasks:
            if door.socket:
                tasks.start_soon(listener.serve, door.socket, attempt._judge_visit)
            try:
                yield attempt
            finally:
                attempt._end("cancelled", {"reason": attempt.cancel_reason})


def _open_door(port: int, any_will_do: bool) -> _Door:
    """A first sign-in must come back to the usual port, and a later one may use any."""
    try:
        return _listening(port)
    except OSError as error:
        is_busy = error.errno == errno.EADDRINUSE
        why = "port_busy" if is_busy else "listen_failed"
        cause = "another program is using" if is_busy else f"{os_error_text(error)}, at"
    if any_will_do:
        with suppress(OSError):
            return _listening(0, why)
    return _Door(None, port, why, f"craze is not listening for the browser: {cause} {HOST}:{port}.")


def _listening(port: int, why: str = "") -> _Door:
    bound = listener.bind(port)
    return _Door(bound, bound.socket.getsockname()[1], why)


def _refusal(verdict: listener.Verdict) -> Mapping[str, object]:
    return {"refusal": verdict, "status": listener.PAGES[verdict][0]}


def _described(error: Failure, step: str = "") -> Mapping[str, object]:
    if not isinstance(error, StepFailed):
        return {"step": step, "class": "config"}
    named = {"step": error.step, "class": error.kind}
    return {**named, "status": error.status, "code": error.code, "check": error.check}
