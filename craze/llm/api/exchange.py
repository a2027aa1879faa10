"""One streamed request to a model, from the POST to the finished step."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

import trio

from craze.llm.api.anthropic_messages import MESSAGES
from craze.llm.api.chat_completions import CHAT_COMPLETIONS
from craze.llm.api.errors import ApiErrorBody, model_error
from craze.llm.api.interface import ApiTarget, BadReply, Driver, ModelApi, Reader
from craze.llm.api.messages import ModelError, ModelRequest, ModelStep, OnDeltas, TokenUsage
from craze.llm.api.responses import RESPONSES
from craze.llm.api.sse import EVENT_BYTES, EventSplitter, EventTooLarge
from craze.system.http import HttpClient, HttpFailed, HttpStream
from protocol import json_text
from protocol.codec import DecodeError
from protocol.text import KIB, MIB

APIS: Mapping[Driver, ModelApi] = {
    "anthropic": MESSAGES,
    "openai-compat": CHAT_COMPLETIONS,
    "openrouter": CHAT_COMPLETIONS,
    "openai-responses": RESPONSES,
    "chatgpt": RESPONSES,
}
REPLY_BYTES = 128 * MIB
_COMPLAINT_BYTES = 64 * KIB
_GOODBYE_SECONDS = 0.2
_HEADERS = {"content-type": "application/json", "accept": "text/event-stream"}


async def exchange(
    http: HttpClient,
    target: ApiTarget,
    request: ModelRequest,
    on_deltas: OnDeltas,
    redact: Callable[[str], str],
) -> ModelStep:
    """Every failure is a `ModelError`. What the service says in one passes through `redact`."""
    name = target.service
    try:
        step = await _stream(http, target, request, on_deltas)
    except ApiErrorBody as complaint:
        raise model_error(complaint, target, now=time.time(), redact=redact) from None
    except HttpFailed as error:
        raise ModelError(
            f"the connection to {name} at {urlsplit(target.base_url).netloc} failed: {error}",
            "network",
            retryable=error.cause not in ("tls", "config", "unsendable"),
        ) from None
    except EventTooLarge:
        limit = EVENT_BYTES // MIB
        raise ModelError(f"{name} sent an event of over {limit} MiB", "malformed") from None
    except (BadReply, DecodeError) as error:
        raise ModelError(f"{name} sent a malformed reply: {error}", "malformed") from None
    if step.stop == "end_turn" and not step.message.content and step.usage == TokenUsage():
        raise ModelError(f"{name} sent an empty reply", "empty")
    return step


async def _stream(
    http: HttpClient, target: ApiTarget, request: ModelRequest, on_deltas: OnDeltas
) -> ModelStep:
    api = APIS[target.driver]
    call, reader = api.call(target, request), api.reader(target)
    with trio.move_on_after(target.idle_timeout) as idle:
        url, headers = target.base_url + call.path, {**_HEADERS, **call.headers}
        async with http.stream("POST", url, headers, call.body) as incoming:
            await _expect_events(incoming)
            await _Pump(reader, on_deltas, idle, target.idle_timeout).run(incoming)
    if reader.is_whole():
        return reader.step()
    if idle.cancelled_caught:
        silence = f"{target.service} sent nothing for {target.idle_timeout:g}s"
        raise ModelError(silence, "timeout", retryable=True)
    raise ModelError(f"the reply from {target.service} was cut short", "truncated", retryable=True)


async def _expect_events(incoming: HttpStream) -> None:
    kind = incoming.headers.get("content-type", "")
    if incoming.status == 200 and "json" not in kind and "html" not in kind:
        return
    if 300 <= incoming.status < 400:
        raise ApiErrorBody("craze follows no redirect; check base_url", incoming.status)
    body = await incoming.read(_COMPLAINT_BYTES)
    # A page, or text cut at the limit, is not quoted: half a key would escape redaction.
    is_prose = "html" not in kind and len(body) <= _COMPLAINT_BYTES
    document: object = body.decode(errors="replace") if is_prose else None
    with suppress(ValueError):
        document = json_text.loads(body)
    if incoming.status >= 400:
        raise ApiErrorBody(document, incoming.status, incoming.headers)
    if isinstance(document, dict) and document.get("error"):
        raise ApiErrorBody(document)
    raise BadReply("it is not an event stream")


class _Pump:
    """Moves events to the reader and deltas to the listener, holding off `idle` while they come."""

    def __init__(
        self, reader: Reader, on_deltas: OnDeltas, idle: trio.CancelScope, patience: float
    ) -> None:
        self._reader, self._on_deltas = reader, on_deltas
        self._idle, self._patience = idle, patience

    async def run(self, incoming: HttpStream) -> None:
        splitter, received = EventSplitter(), 0
        async for chunk in incoming.chunks:
            if (received := received + len(chunk)) > REPLY_BYTES:
                raise BadReply(f"it is over {REPLY_BYTES // MIB} MiB")
            await self._pass_on(splitter.feed(chunk))
            if self._reader.ended:
                return await _wait_for_end(incoming)
        await self._pass_on(splitter.finish())
        return None

    async def _pass_on(self, events: Iterable[bytes]) -> None:
        advanced = False
        try:
            for event in events:
                advanced |= not self._reader.ended and self._reader.read(event)
        finally:  # What preceded an error in the same read is shown as well.
            if deltas := self._reader.take_deltas():
                self._idle.deadline = float("inf")  # A slow listener is no silence.
                await self._on_deltas(deltas)
        if advanced:
            self._idle.deadline = trio.current_time() + self._patience


async def _wait_for_end(incoming: HttpStream) -> None:
    """A connection can serve the next step only if this reply was read to its last byte."""
    with trio.move_on_after(_GOODBYE_SECONDS), suppress(Exception):
        async for _ in incoming.chunks:
            pass
