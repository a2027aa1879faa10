"""Signing in with ChatGPT, in a dialog."""

from typing import Literal

from actors import open_tasks
from craze.errors import Failure
from craze.llm.auth.sentences import signed_in_lines
from craze.llm.auth.sign_in import OTHER_ATTEMPT, PORT, SignIn, new_log, open_sign_in
from craze.tui.connect.dialogs import BACK, SignInDialog
from craze.tui.desktop.clipboard import over_ssh
from craze.tui.display import ScreenManager


async def sign_in(stage: ScreenManager) -> tuple[bool, list[str]] | Literal["back"] | None:
    """Whether the plan can be used, and what to tell the user. Leaving closes the listener."""
    log = new_log("tui")
    async with open_sign_in(log) as attempt:
        attempt.cancel_reason = "shutdown"
        outcome = await _converse(stage, attempt)
    if isinstance(outcome, tuple) and log.note:
        outcome[1].append(log.note)
    return outcome


async def _converse(
    stage: ScreenManager, attempt: SignIn
) -> tuple[bool, list[str]] | Literal["back"] | None:
    outcome: tuple[bool, list[str]] | None = None

    def paste(line: str) -> None:
        dialog.error = attempt.paste(line) if line else ""

    def copy() -> None:
        attempt.address_copied()
        if stage.display:
            tasks.start_soon(stage.display.copy, attempt.address)

    async def tell_of_other_attempt() -> None:
        await attempt.other_attempt.wait()
        dialog.error = OTHER_ATTEMPT
        stage.touch()

    async def finish() -> None:
        nonlocal outcome
        await attempt.redirected.wait()
        dialog.busy, dialog.error = "signing in…", ""
        stage.touch()
        outcome = await _finished(attempt)
        dialog.close()

    dialog = SignInDialog(stage.keys, attempt.address, _instructions(attempt), paste, copy)
    async with open_tasks() as tasks:
        for job in (attempt.open_browser, tell_of_other_attempt, finish):
            tasks.start_soon(job)
        went_back = await stage.ask(dialog) == BACK
    attempt.cancel_reason = "esc" if went_back else "dialog"
    return "back" if went_back else outcome


async def _finished(attempt: SignIn) -> tuple[bool, list[str]]:
    signed_in = await attempt.finish()
    remarks = signed_in_lines(signed_in, "/connect")
    try:
        if signed_in.plan_usage:
            await attempt.fetch_models()
    except Failure as error:
        remarks.append(f"The plan's model list was not fetched ({error}).")
    return signed_in.plan_usage, remarks


def _instructions(attempt: SignIn) -> str:
    way_back = "If the page that it ends on does not load, paste that page's address here."
    tunnel = f"Over SSH, ssh -L {PORT}:127.0.0.1:{PORT} lets the browser come back by itself."
    hint = attempt.why_not_listening or tunnel * over_ssh()
    return f"{way_back} {hint}".strip()
