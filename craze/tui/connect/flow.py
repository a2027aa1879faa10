"""Pick a model provider, then store its key or sign in to it."""

from typing import Literal

import trio

from actors import Latest, open_tasks
from craze.errors import Failure
from craze.llm.auth.credentials import Credential, connections, key_file, save_key
from craze.store.paths import display_path
from craze.tui.connect.dialogs import BACK, SecretDialog
from craze.tui.dialogs.picker import Picker
from craze.tui.display import ScreenManager
from craze.tui.state.popups import MenuItem
from protocol.frozen import frozen

_SAVE_SECONDS = 15


@frozen
class ConnectResult:
    provider: Credential
    is_usable: bool
    remarks: list[str]


def unconnected() -> list[Credential]:
    return [each for each in connections() if not (each.connected or each.keyless)]


async def connect(stage: ScreenManager) -> ConnectResult | None:
    """None if the user left. Raises `Failure`."""
    providers = {each.id: each for each in connections() if not each.keyless}
    start = next((each.id for each in unconnected()), "")
    rows = [MenuItem(each.id, each.name, tag=_mark(each)) for each in providers.values()]
    while choice := await stage.ask(Picker(stage.keys, "Connect a provider", rows, start)):
        start, provider = choice.id, providers[choice.id]
        if provider.signs_in:
            from craze.tui.connect.sign_in import sign_in

            outcome = await sign_in(stage)
        else:
            outcome = await _take_key(stage, provider)
        if outcome != "back":
            return outcome and ConnectResult(provider, *outcome)
    return None


def _mark(provider: Credential) -> str:
    if provider.stored_key_fault:
        return "stored key unusable"
    return "plan usage off" if provider.plan_off else "✓" * provider.connected


async def _take_key(
    stage: ScreenManager, provider: Credential
) -> tuple[bool, list[str]] | Literal["back"] | None:
    async def save_each() -> None:
        while True:
            key = await entered.wait_for(lambda key: key is not None)
            entered.publish(None)
            dialog.busy = "saving…"
            stage.touch()
            try:
                await _save(provider, key or "")
                return dialog.close("saved")
            except Failure as error:
                dialog.busy, dialog.error = "", f"Not saved: {error}"
                stage.touch()

    about = f"It is stored in {display_path(key_file())}."
    if provider.variable:
        about += f"\n{provider.variable} is set, and is used ahead of a stored key."
    entered = Latest[str | None](None)
    dialog = SecretDialog(stage.keys, f"{provider.name} API key", about, entered.publish)
    async with open_tasks() as tasks:
        tasks.start_soon(save_each)
        ending = await stage.ask(dialog)
    return "back" if ending == BACK else (True, []) if ending else None


async def _save(provider: Credential, key: str) -> None:
    with trio.move_on_after(_SAVE_SECONDS) as patience:
        await save_key(provider.id, key)
    if patience.cancelled_caught:
        raise Failure("the key file stayed locked")
