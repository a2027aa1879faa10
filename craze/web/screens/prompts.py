"""From the message box's form to a prompt, with its photos saved on the session's machine."""

import base64
import hashlib
from collections.abc import Sequence

import trio

from craze.client.images import attach_image
from craze.client.machines.machine import Machine
from craze.client.machines.transfer import ask_machine
from craze.client.prompting import attaches_images, image_mark, missed_its_turn, mode_for_now
from craze.client.session import RemoteSession
from craze.errors import Failure
from craze.system.units import instant
from craze.web.screen import PageAction
from protocol.control import commands, limits
from protocol.control.errors import Refusal
from protocol.transcript.model import SessionModel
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
    async def send(mode: commands.PromptMode) -> None:
        is_attached = attaches_images(can, mode)
        marks = (image_mark(*each, is_attached=is_attached) for each in enumerate(photo_paths, 1))
        images = tuple(photo_paths) if is_attached else ()
        await session.call(commands.Prompt(mode, " ".join((text, *marks)).strip(), images=images))

    can, text = session.mirror.info.capabilities, form.get("text").strip()
    mode = mode_for_now(text, can, session.mirror.model) if form.get("mode") == "now" else "queue"
    try:
        await send(mode)
    except Refusal as refusal:
        if not missed_its_turn(refusal, mode):
            raise
        await send("queue")


def bookmark_of(model: SessionModel) -> str:
    """How far a session has come: the time of its last entry, and a digest of each queued prompt.

    The form sends it with a prompt, so that a later server can tell whether the prompt arrived.
    """
    last_at = next((entry.at for entry in reversed(model.main.entries) if entry.at), "never")
    return " ".join((last_at, *(_digest(row.text) for row in model.queue)))


def has_arrived(form: PageAction, model: SessionModel) -> bool:
    """Whether the session has one more prompt with the form's text than it had at the bookmark."""
    if not (bookmark := form.get("bookmark").split()):
        return False
    since, queued, own = instant(bookmark[0]), bookmark[1:], _digest(form.get("text"))
    started = (e.text for e in model.main.entries if e.kind == "user" and instant(e.at) > since)
    texts = (*started, *(row.text for row in model.queue))
    return sum(_digest(text) == own for text in texts) > queued.count(own)


def _digest(text: str) -> str:
    words = text.partition("[Image #1")[0].strip()
    return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:12]


async def _save_photo(machine: Machine, data: str) -> str:
    if machine.is_local:
        return str(await trio.to_thread.run_sync(attach_image, base64.b64decode(data)))
    return (await ask_machine(machine, SaveImage(data), SavedImage)).path
