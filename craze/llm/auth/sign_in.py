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
from craze.llm.auth import browser
from craze.llm.auth.account import Account
from craze.llm.auth.authorization import Authorization, Declined, SignedIn, host_id
from craze.llm.auth.issuer import Issuer, StepFailed
from craze.llm.auth.log import SignInLog
from craze.llm.auth.redirect import HOST, BadPaste, Redirect, check_paste, has_state, redirect_uri
from craze.llm.models.files import native_dir
from craze.llm.models.list_download import CLIENT_VERSION, fetch_account_list
from craze.system.files import os_error_text
from craze.system.http import HttpClient

PORT = 1455
OTHER_ATTEMPT = (
    "The browser came back from a different sign-in attempt. Use the address shown above."
)
CancelReason: TypeAlias = Literal["signal", "no_input", "esc", "dialog", "shutdown", "context"]
_NOTICE = (
    "You're using your ChatGPT plan.",
    "Eligible usage in this app uses your ChatGPT plan. "
    "Manage usage in your ChatGPT settings: https://chatgpt.com/settings/usage",
)
_MODELS_NAMED = 5


class _Callback(NamedTuple):
    """Where the browser is sent back to.

    `reason` and `problem` say why it is not the usual port.
    """

    socket: trio.SocketListener | None
    port: int
    reason: str = ""
    problem: str = ""


class SignIn:
    """One attempt. Show `address`, pass what the user pastes to `paste`, and await `finish`."""

    def __init__(self, authorization: Authorization, callback: _Callback, log: SignInLog) -> None:
        self.address = authorization.address
        self.redirect_uri = authorization.redirect_uri
        self.listening = callback.socket is not None
        self.why_not_listening = "" if self.listening else callback.problem
        """A sentence for the user, if craze tried to listen and could not."""
        self.other_attempt = trio.Event()
        """Set when it is time to show `OTHER_ATTEMPT`."""
        self.redirected = trio.Event()
        self.cancel_reason: CancelReason = "context"
        """What the log says if the attempt is closed before `finish` has ended."""
        self._authorization, self._port, self._log = authorization, callback.port, log
        self._registration = "reused" if authorization.registration.client_id else "new"
        self._redirect: Redirect | None = None
        self._refusals = Counter[browser.VisitResult]()
        self._has_outcome = False
        mode = "listening" if self.listening else "paste_only"
        begun = {"mode": mode, "reason": callback.reason, "port": callback.port}
        log.record("begin", {**begun, "registration": self._registration})

    async def open_browser(self) -> bool:
        """Open `address` if there is a desktop and craze is listening. It can take two seconds."""
        if not (self.listening and (program := browser.opener(os.environ))):
            return False
        opened = await browser.open_address(program, self.address)
        self._log.record("browser_opened" if opened else "browser_failed")
        return opened

    def address_copied(self) -> None:
        self._log.record("address_copied")

    def paste(self, line: str) -> str | None:
        """Accept a pasted redirect, or return why not, in words that repeat none of it."""
        checked = check_paste(line, self._port, self._authorization.state)
        if isinstance(checked, Redirect) and self._redirect is None:
            self._accept(checked)
            return None
        bad = BadPaste("over") if isinstance(checked, Redirect) else checked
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
            self._end("failed", _log_fields(error))
            raise
        usage = "plan" if signed_in.plan_usage else "off"
        self._end("signed_in", {"usage": usage, "registration": self._registration})
        return signed_in

    async def fetch_models(self) -> list[str]:
        """Download the plan's models and return their aliases. A `Failure` leaves the sign-in."""
        began, version = trio.current_time(), {"client_version": CLIENT_VERSION}
        try:
            aliases = await fetch_account_list("chatgpt")
        except Failure as error:
            self._log.record("models_failed", {**_log_fields(error, "models"), **version}, began)
            raise
        event = "models_fetched" if aliases else "models_empty"
        self._log.record(event, {"models": len(aliases), **version}, began)
        return aliases

    def _accept(self, redirect: Redirect) -> None:
        self._redirect = redirect
        self._log.record("redirect_received", {"via": redirect.via})
        self.redirected.set()

    def _on_visit(self, query: Mapping[str, str]) -> browser.VisitResult:
        result: browser.VisitResult
        if not has_state(query, self._authorization.state):
            result = "other_attempt" if "state" in query else "not_ours"
        elif self._redirect:
            result = "over"
        else:
            self._accept(Redirect(query, "listener"))
            return "accepted"
        self._refusals[result] += 1
        if self._refusals[result] == 1:
            self._log.record("listener_refused", _refusal(result))
        if result == "other_attempt":
            self.other_attempt.set()
        return result

    def _end(self, outcome: str, fields: Mapping[str, object]) -> None:
        if self._has_outcome:
            return
        self._has_outcome = True
        for result, count in self._refusals.items():
            if count > 1:
                self._log.record("listener_refusals", {**_refusal(result), "count": count})
        self._log.record(outcome, fields)


def new_log(surface: Literal["cli", "tui"]) -> SignInLog:
    """Make the log for one `open_sign_in`. Afterwards, show its `note` if it has one."""
    return SignInLog(native_dir(), surface)


@asynccontextmanager
async def open_sign_in(
    log: SignInLog, *, listen: bool = True, port: int = PORT
) -> AsyncIterator[SignIn]:
    """Begin an attempt. Leaving the block ends it and closes its listener. Raises `Failure`."""
    account = Account(native_dir())
    async with log.writing_in_background(), HttpClient() as http:
        try:
            issuer, host = Issuer(http, os.environ), await host_id(account)
        except Failure as error:
            log.record("failed", _log_fields(error, "begin"))
            raise
        known = account.registration()
        callback = (
            _open_callback(port, bool(known.client_id))
            if listen
            else _Callback(None, port, "requested")
        )
        authorization = Authorization(issuer, account, known, host, redirect_uri(callback.port))
        attempt = SignIn(authorization, callback, log)
        async with callback.socket or nullcontext(), open_tasks() as tasks:
            if callback.socket:
                tasks.start_soon(browser.serve, callback.socket, attempt._on_visit)
            try:
                yield attempt
            finally:
                attempt._end("cancelled", {"reason": attempt.cancel_reason})


def _open_callback(port: int, any_port: bool) -> _Callback:
    """Listen for the browser. A first sign-in needs the usual port; a later one may use any."""
    try:
        return _listening(port)
    except OSError as error:
        is_busy = error.errno == errno.EADDRINUSE
        why = "port_busy" if is_busy else "listen_failed"
        cause = "another program is using" if is_busy else f"{os_error_text(error)}, at"
    if any_port:
        with suppress(OSError):
            return _listening(0, why)
    return _Callback(
        None, port, why, f"craze is not listening for the browser: {cause} {HOST}:{port}."
    )


def _listening(port: int, why: str = "") -> _Callback:
    bound = browser.bind(port)
    return _Callback(bound, bound.socket.getsockname()[1], why)


def _refusal(result: browser.VisitResult) -> Mapping[str, object]:
    return {"refusal": result, "status": browser.PAGES[result][0]}


def _log_fields(error: Failure, step: str = "") -> Mapping[str, object]:
    if not isinstance(error, StepFailed):
        return {"step": step, "class": "config"}
    named = {"step": error.step, "class": error.kind}
    return {**named, "status": error.status, "code": error.code, "check": error.check}


def signed_in_lines(outcome: SignedIn, again: str = "craze auth login chatgpt") -> list[str]:
    """What to tell a user who has signed in. `again` is the command for another sign-in."""
    signed_in = f"Signed in to ChatGPT as {outcome.who}"
    if outcome.plan_usage:
        return [f"{signed_in}.", *(_NOTICE if outcome.shows_notice else ())]
    return [
        f"{signed_in}, but ChatGPT plan usage is off: the account did not allow craze to use its "
        "ChatGPT plan, so the plan's models cannot be used.",
        f"To turn it on, run {again} again and allow ChatGPT plan usage when ChatGPT asks.",
    ]


def models_line(aliases: list[str]) -> str:
    named = aliases if len(aliases) <= _MODELS_NAMED else [*aliases[:_MODELS_NAMED], "…"]
    return f"ChatGPT plan models: {', '.join(named)}"
