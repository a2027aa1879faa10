"""`craze auth login chatgpt` and `craze auth logout chatgpt`."""

import os

import trio

from actors import open_tasks
from craze.cli.secret_input import HiddenInput
from craze.cli.stderr import say, say_line
from craze.errors import Failure
from craze.llm.auth.account import Account
from craze.llm.auth.credentials import remove_key
from craze.llm.auth.issuer import Issuer
from craze.llm.auth.renewal import sign_out
from craze.llm.auth.sign_in import (
    OTHER_ATTEMPT,
    SignIn,
    models_line,
    new_log,
    open_sign_in,
    signed_in_lines,
)
from craze.llm.models.files import native_dir
from craze.system.http import HttpClient

_PROMPT = "Redirect address: "
_SIGNED_OUT = {
    "revoked": (
        "Signed out of ChatGPT: the sign-in is revoked, and its tokens are deleted from this "
        "machine."
    ),
    "unconfirmed": (
        "Signed out of ChatGPT: its tokens are deleted from this machine, remote revocation not "
        "confirmed; craze can be disconnected in ChatGPT's settings, under Apps."
    ),
}


async def log_in(typed: HiddenInput, *, no_browser: bool) -> None:
    log = new_log("cli")
    try:
        async with open_sign_in(log, listen=not no_browser) as attempt:
            attempt.cancel_reason = "signal"
            print(_instructions(attempt), flush=True)
            await _wait_for_redirect(attempt, typed)
            outcome = await attempt.finish()
            print(*signed_in_lines(outcome), sep="\n", flush=True)
            if outcome.plan_usage:
                await _show_models(attempt)
    finally:
        if log.note:
            say(log.note, "note")


async def log_out() -> None:
    async with HttpClient() as http:
        outcome = await sign_out(Account(native_dir()), Issuer(http, os.environ))
    if outcome == "none":
        print("Not signed in to ChatGPT.")
    else:
        print(_SIGNED_OUT[outcome])
        print(
            "An access token already issued may keep working for up to an hour, until it expires."
        )
    if await remove_key("chatgpt"):
        print("Removed the key stored for the ChatGPT plan, which never uses one.")


def _instructions(attempt: SignIn) -> str:
    if attempt.listening:
        way_back = (
            f"craze is waiting for the browser to come back to {attempt.redirect_uri}.\n"
            "If the browser is on another machine, that page will not load there: "
        )
    else:
        way_back = (
            f"{attempt.why_not_listening}\n"
            f"The browser then goes to {attempt.redirect_uri}, and that page will not load: "
        ).lstrip()
    return (
        "Sign in with ChatGPT to use your ChatGPT plan in craze. "
        f"Open this address in a browser and approve craze:\n\n  {attempt.address}\n\n"
        f"{way_back}copy its whole address from the address bar and paste it here."
    )


async def _wait_for_redirect(attempt: SignIn, typed: HiddenInput) -> None:
    """Wait until the browser comes back, or the user pastes the address that it went to."""
    try:
        async with open_tasks() as tasks:
            tasks.start_soon(attempt.open_browser)
            tasks.start_soon(_read_pastes, attempt, typed)
            tasks.start_soon(_tell_of_other_attempt, attempt, typed)
            await attempt.redirected.wait()
    finally:
        typed.end_prompt()


async def _read_pastes(attempt: SignIn, typed: HiddenInput) -> None:
    typed.ask(_PROMPT)
    while (line := await typed.line()) is not None:
        typed.end_prompt()
        if line:
            if (refusal := attempt.paste(line)) is None:
                print(f"Received the redirect to {attempt.redirect_uri}; signing in.", flush=True)
                return
            say_line(refusal)
        typed.ask(_PROMPT)
        await trio.lowlevel.checkpoint()
    if not attempt.listening:
        attempt.cancel_reason = "no_input"
        raise Failure("the input ended before this sign-in's redirect address was pasted")


async def _tell_of_other_attempt(attempt: SignIn, typed: HiddenInput) -> None:
    await attempt.other_attempt.wait()
    typed.end_prompt()
    say_line(OTHER_ATTEMPT)
    typed.ask(_PROMPT)


async def _show_models(attempt: SignIn) -> None:
    try:
        aliases = await attempt.fetch_models()
    except Failure as error:
        say(f"the plan's model list was not fetched ({error}); a session will try again", "note")
        return
    if aliases:
        print(models_line(aliases))
    else:
        say("ChatGPT lists no models for this account", "note")
