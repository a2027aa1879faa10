"""From the message box's form to a prompt, with its photos saved on the session's machine."""

import base64
from collections.abc import Sequence

import trio

from craze.client.images import attach_image
from craze.client.machines.machine import Machine
from craze.client.machines.transfer import ask_machine
from craze.client.session import RemoteSession
from craze.errors import Failure
from craze.web.screen import PageAction
from protocol.control import commands, limits
from protocol.control.errors import Refusal
from protocol.transfer import SavedImage, SaveImage


async def save_photos(machine: Machine, data_urls: Sequence[str]) -> list[str]:
    """Return their paths on that machine."""
    if len(data_urls) > limits.PROMPT_IMAGES:
        raise Failure(f"a prompt takes at most {limits.PROMPT_IMAGES} photos")
    try:
        return [await _save_photo(machine, url.partition(",")[2]) for url in data_urls]
    except (Failure, ValueError) as error:
        raise Failure(f"cannot attach the photo: {error}") from None


async def send_prompt(session: RemoteSession, form: PageAction, photo_paths: list[str]) -> None:
    can = session.mirror.info.capabilities
    mode: commands.PromptMode = "queue"
    if form.get("mode") == "now":
        mode = "interject" if can.interject else "send_now"
    images = tuple(photo_paths) if can.prompt_images and mode != "interject" else ()
    marks = [f"[Image #{n}{'' if images else f': {p}'}]" for n, p in enumerate(photo_paths, 1)]
    text = " ".join((form.get("text").strip(), *marks)).strip()
    try:
        await session.call(commands.Prompt(mode, text, images=images))
    except Refusal as refusal:
        if mode == "queue" or refusal.reason not in ("not_in_turn", "foreign_turn"):
            raise
        await session.call(commands.Prompt("queue", text, images=images))  # The turn is over.


async def _save_photo(machine: Machine, data: str) -> str:
    if machine.is_local:
        return str(await trio.to_thread.run_sync(attach_image, base64.b64decode(data)))
    return (await ask_machine(machine, SaveImage(data), SavedImage)).path
