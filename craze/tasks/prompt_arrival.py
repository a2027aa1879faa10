"""Finding out whether a session got a prompt whose sender was killed, or lost the reply."""

import hashlib
from contextlib import suppress

import trio

from craze.client.locator import NotRunning, SessionLocator
from craze.client.machines.machine import LOCAL
from craze.client.machines.transfer import machine_of
from craze.client.session import open_session
from craze.fleet.saved_transcript import saved_transcript
from craze.fleet.sessions import KnownSession
from craze.system.units import instant
from protocol.errors import ExpectedError
from protocol.times import Time
from protocol.transcript.model import SessionModel

_LOOK_SECONDS = 15


def prompt_digest(prompt: str) -> str:
    return hashlib.sha256(prompt.encode(errors="replace")).hexdigest()


async def has_prompt(
    session: KnownSession, locator: SessionLocator, digest: str, since: Time
) -> bool:
    """Whether the prompt is queued, or has started since then. False if that cannot be told."""
    with trio.move_on_after(_LOOK_SECONDS), suppress(ExpectedError):
        model = await _model_of(session, locator)
        prompts = (each for each in model.main.entries if each.kind == "user")
        started = (each.text for each in prompts if instant(each.at) >= instant(since))
        return digest in map(prompt_digest, (*started, *(row.text for row in model.queue)))
    return False


async def _model_of(session: KnownSession, locator: SessionLocator) -> SessionModel:
    try:
        host = await locator.find(session.id)
    except NotRunning:
        machine = machine_of(session.copy) if session.copy and not session.copy.job else LOCAL
        return (await saved_transcript(machine, session.id))[0]
    async with open_session(host.dialer, "cli") as live:
        await live.attach(when="now")
        return live.mirror.model
