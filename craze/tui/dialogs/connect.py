"""The dialogs of `/connect`: pick a model provider, then enter its key or sign in to it."""

from collections.abc import Callable
from typing import Final, Literal

import trio

from actors import Latest, open_tasks
from craze.errors import Failure
from craze.llm.auth.credentials import Credential, connections, key_file, save_key
from craze.llm.auth.sign_in import (
    OTHER_ATTEMPT,
    PORT,
    SignIn,
    new_log,
    open_sign_in,
    signed_in_lines,
)
from craze.store.paths import display_path
from craze.system.terminal_text import cut_cells
from craze.tui.desktop.clipboard import over_ssh
from craze.tui.dialogs.picker import Picker
from craze.tui.events import Input, Key
from craze.tui.frame import Frame, RenderContext
from craze.tui.keymap import Keymap
from craze.tui.screens import Dialog, ScreenManager
from craze.tui.state.draft import Draft
from craze.tui.state.popups import MenuItem
from craze.tui.text.spans import ACCENT, DIM, ERR, PLAIN, ClickTarget, Line, Style, with_target
from craze.tui.text.wrap import wrap_text
from craze.tui.widgets.controls import box, short_field
from protocol.frozen import frozen

BACK: Final = "back"
"""The outcome of a dialog that the user left with Esc, to return to the list of providers."""
_SAVE_SECONDS = 15


@frozen
class ConnectResult:
    """A saved key or a finished sign-in."""

    provider: Credential
    is_usable: bool
    """False if the account is signed in but its plan cannot be used."""
    notes: list[str]


def unconnected() -> list[Credential]:
    """Return the model providers that still need a key or a sign-in."""
    return [each for each in connections() if not (each.connected or each.keyless)]


async def connect(screens: ScreenManager) -> ConnectResult | None:
    """Run the dialogs. Return None if the user closed them. Raises `Failure`."""
    providers = {each.id: each for each in connections() if not each.keyless}
    start = next((each.id for each in unconnected()), "")
    rows = [MenuItem(each.id, each.name, tag=_provider_tag(each)) for each in providers.values()]
    while choice := await screens.ask(Picker(screens.keys, "Connect a provider", rows, start)):
        start, provider = choice.id, providers[choice.id]
        if provider.signs_in:
            outcome = await _sign_in(screens, provider)
        else:
            outcome = await _ask_for_key(screens, provider)
        if outcome != BACK:
            return outcome
    return None


def _provider_tag(provider: Credential) -> str:
    if provider.stored_key_fault:
        return "stored key unusable"
    if provider.plan_off:
        return "plan usage off"
    return "✓" if provider.connected else ""


async def _ask_for_key(
    screens: ScreenManager, provider: Credential
) -> ConnectResult | Literal["back"] | None:
    """Ask for an API key until one is saved or the user leaves."""

    async def save_each() -> None:
        while True:
            key = await entered.wait_for(lambda key: key is not None)
            entered.publish(None)
            dialog.busy = "saving…"
            screens.invalidate()
            try:
                await _save(provider, key or "")
                dialog.close("saved")
                return
            except Failure as error:
                dialog.busy, dialog.error = "", f"Not saved: {error}"
                screens.invalidate()

    about = f"It is stored in {display_path(key_file())}."
    if provider.variable:
        about += f"\n{provider.variable} is set, and is used ahead of a stored key."
    entered = Latest[str | None](None)
    dialog = SecretDialog(screens.keys, f"{provider.name} API key", about, entered.publish)
    async with open_tasks() as tasks:
        tasks.start_soon(save_each)
        ending = await screens.ask(dialog)
    if ending == BACK:
        return BACK
    return ConnectResult(provider, is_usable=True, notes=[]) if ending else None


async def _save(provider: Credential, key: str) -> None:
    with trio.move_on_after(_SAVE_SECONDS) as timeout:
        await save_key(provider.id, key)
    if timeout.cancelled_caught:
        raise Failure("the key file stayed locked")


async def _sign_in(
    screens: ScreenManager, provider: Credential
) -> ConnectResult | Literal["back"] | None:
    """Sign in with ChatGPT. The listener for the browser's redirect closes on return."""
    log = new_log("tui")
    async with open_sign_in(log) as attempt:
        attempt.cancel_reason = "shutdown"
        outcome = await _run_sign_in_dialog(screens, provider, attempt)
    if isinstance(outcome, ConnectResult) and log.note:
        outcome.notes.append(log.note)
    return outcome


async def _run_sign_in_dialog(
    screens: ScreenManager, provider: Credential, attempt: SignIn
) -> ConnectResult | Literal["back"] | None:
    outcome: ConnectResult | None = None

    def paste(line: str) -> None:
        dialog.error = (attempt.paste(line) or "") if line else ""

    def copy() -> None:
        attempt.address_copied()
        if screens.display:
            tasks.start_soon(screens.display.copy, attempt.address)

    async def show_other_attempt() -> None:
        await attempt.other_attempt.wait()
        dialog.error = OTHER_ATTEMPT
        screens.invalidate()

    async def finish() -> None:
        nonlocal outcome
        await attempt.redirected.wait()
        dialog.busy, dialog.error = "signing in…", ""
        screens.invalidate()
        outcome = await _finish_sign_in(provider, attempt)
        dialog.close()

    dialog = SignInDialog(screens.keys, attempt.address, _instructions(attempt), paste, copy)
    async with open_tasks() as tasks:
        for job in (attempt.open_browser, show_other_attempt, finish):
            tasks.start_soon(job)
        went_back = await screens.ask(dialog) == BACK
    attempt.cancel_reason = "esc" if went_back else "dialog"
    return BACK if went_back else outcome


async def _finish_sign_in(provider: Credential, attempt: SignIn) -> ConnectResult:
    signed_in = await attempt.finish()
    notes = signed_in_lines(signed_in, "/connect")
    try:
        if signed_in.plan_usage:
            await attempt.fetch_models()
    except Failure as error:
        notes.append(f"The plan's model list was not fetched ({error}).")
    return ConnectResult(provider, signed_in.plan_usage, notes)


def _instructions(attempt: SignIn) -> str:
    way_back = "If the page that it ends on does not load, paste that page's address here."
    tunnel = f"Over SSH, ssh -L {PORT}:127.0.0.1:{PORT} lets the browser come back by itself."
    hint = attempt.why_not_listening or (tunnel if over_ssh() else "")
    return f"{way_back} {hint}".strip()


class SecretDialog(Dialog[str]):
    """A dialog with one masked field, which is wiped when the dialog closes.

    Enter passes the text to `submit`. Esc closes the dialog with `BACK`. While `busy` holds a
    progress message, input is ignored.
    """

    width = 72

    def __init__(self, keys: Keymap, title: str, about: str, submit: Callable[[str], None]) -> None:
        super().__init__(keys)
        self.title, self.about, self._submit = title, about, submit
        self.error = ""
        self.busy = ""

        self.field: Draft = Draft()

    def close(self, outcome: str | None = None) -> None:
        self.field = Draft()
        super().close(outcome)

    def click_outside(self) -> None:
        """Ignore the click: it may only have been meant to focus the window."""

    def handle(self, event: Input) -> None:
        actions = {"menu_accept": self._enter, "menu_close": lambda: self.close(BACK)}
        if not self.busy and not (isinstance(event, Key) and self.keys.dispatch(event, actions)):
            self.field.handle(event, self.keys)

    def above(self, width: int, rows: int) -> list[Line]:
        """Return at most `rows` lines to show above the field."""
        return wrap_text(self.about, DIM, width)[:rows]

    def footer(self) -> str:
        return f"{self.keys.label('menu_accept')} save · {self.keys.label('menu_close')} back"

    def render(self, context: RenderContext) -> Frame:
        width = min(self.width, context.width)
        error = wrap_text(self.error, ERR, width - 4)[:3] if self.error else []
        body = Frame([*self.above(width - 4, context.height - 4 - len(error)), ()])
        if self.busy:
            body.lines.append((ACCENT(f"{context.spinner()} {self.busy}"),))
        else:
            body.add(short_field(self.field, ACCENT("❯ "), width - 4, "paste it here", masked=True))
        body.lines += error
        return box(self.title, body, width, self.footer())

    def _enter(self) -> None:
        secret, self.field, self.error = self.field.text, Draft(), ""
        self._submit(secret)


class SignInDialog(SecretDialog):
    """Shows the sign-in address, and accepts the pasted address that the browser ends on."""

    width = 104

    def __init__(
        self,
        keys: Keymap,
        address: str,
        about: str,
        submit: Callable[[str], None],
        copy: Callable[[], None],
    ) -> None:
        super().__init__(keys, "Sign in with ChatGPT", about, submit)
        self._address, self._copy, self._was_copied = address, copy, False

    def handle(self, event: Input) -> None:
        if isinstance(event, Key) and self.keys.means(event, "copy"):
            self.click(ClickTarget("dialog-address"))
        else:
            super().handle(event)

    def click(self, target: ClickTarget) -> None:
        if target.kind == "dialog-address":
            self._was_copied = True
            self._copy()

    def above(self, width: int, rows: int) -> list[Line]:
        about = super().above(width, max(rows - 4, 0))
        shown = cut_cells(self._address, width * max(rows - len(about) - 3, 1))
        link = wrap_text(shown, Style("teal", underline=True, link=self._address), width)
        opening = (PLAIN("Open this in a browser, and approve:"),)
        return [
            opening,
            (),
            *(with_target(line, ClickTarget("dialog-address")) for line in link),
            (),
            *about,
        ]

    def footer(self) -> str:
        copy = "address copied" if self._was_copied else f"{self.keys.label('copy')} copy"
        return f"{copy} · {self.keys.label('menu_close')} back"
