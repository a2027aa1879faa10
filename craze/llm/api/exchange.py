"""One streamed request to a model, from the POST to the finished step."""

import codecs
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

import trio

from craze.llm.api.anthropic_messages import MESSAGES
from craze.llm.api.chat_completions import CHAT_COMPLETIONS
from craze.llm.api.errors import ApiErrorBody, model_error
from craze.llm.api.interface import ApiTarget, BadReply, Driver, ModelApi, ReplyReader
from craze.llm.api.messages import ModelError, ModelRequest, ModelStep, OnDeltas, TokenUsage
from craze.llm.api.openai_responses import RESPONSES
from craze.system.http import HttpClient, HttpFailed, HttpStream
from protocol import json_text
from protocol.codec import DecodeError
from protocol.text import KIB, MIB

EVENT_BYTES = 16 * MIB


class EventTooLarge(ValueError):
    pass


class EventSplitter:
    """Splits server-sent events, and yields the data of each, which repeats the event's name.

    It works on bytes, because text splitters also break lines at U+2028, which JSON may contain.
    """

    def __init__(self, limit: int = EVENT_BYTES) -> None:
        self._limit = limit
        self._line = bytearray()
        self._data = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the events that `chunk` completes. The stream may be cut anywhere."""
        if self._after_cr and chunk:
            self._after_cr, chunk = False, chunk.removeprefix(b"\n")
        events = []
        for piece in chunk.splitlines(keepends=True):
            self._line += piece
            self._after_cr = piece.endswith(b"\r")
            if len(self._line) + len(self._data) > self._limit:
                raise EventTooLarge
            if piece.endswith((b"\n", b"\r")) and (event := self._end_line()):
                events.append(event)
        return events

    def finish(self) -> list[bytes]:
        """Return the last event of a server that omits the final blank line, if it is whole."""
        if self._line and self._line.strip() != b"data: [DONE]":
            return []
        return self.feed(b"\r\n\n")

    def _end_line(self) -> bytes:
        line = self._line.rstrip(b"\r\n").removeprefix(codecs.BOM_UTF8)
        self._line.clear()
        if line.startswith(b"data:"):
            self._data += line[5:] + b"\n"
        elif not line:
            event, self._data = bytes(self._data.strip()), bytearray()
            return event
        return b""


APIS: Mapping[Driver, ModelApi] = {
    "anthropic": MESSAGES,
    "openai-compat": CHAT_COMPLETIONS,
    "openrouter": CHAT_COMPLETIONS,
    "openai-responses": RESPONSES,
    "chatgpt": RESPONSES,
}
REPLY_BYTES = 128 * MIB
_ERROR_BODY_BYTES = 64 * KIB
_DRAIN_SECONDS = 0.2
_HEADERS = {"content-type": "application/json", "accept": "text/event-stream"}


async def exchange(
    http: HttpClient,
    target: ApiTarget,
    request: ModelRequest,
    on_deltas: OnDeltas,
    redact: Callable[[str], str],
) -> ModelStep:
    """Send one request, stream its deltas to `on_deltas`, and return the whole reply.

    Every failure is a `ModelError`, and any text from the service in it has passed through
    `redact`.
    """
    name = target.service
    try:
        step = await _stream(http, target, request, on_deltas)
    except ApiErrorBody as error_body:
        raise model_error(error_body, target, now=time.time(), redact=redact) from None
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
        async with http.stream("POST", url, headers, call.body) as response:
            await _expect_events(response)
            await _EventPump(reader, on_deltas, idle, target.idle_timeout).run(response)
    if reader.is_whole():
        return reader.step()
    if idle.cancelled_caught:
        silence = f"{target.service} sent nothing for {target.idle_timeout:g}s"
        raise ModelError(silence, "timeout", retryable=True)
    raise ModelError(f"the reply from {target.service} was cut short", "truncated", retryable=True)


async def _expect_events(response: HttpStream) -> None:
    """Raise the service's error unless the response is an event stream."""
    kind = response.headers.get("content-type", "")
    if response.status == 200 and "json" not in kind and "html" not in kind:
        return
    if 300 <= response.status < 400:
        raise ApiErrorBody("craze follows no redirect; check base_url", response.status)
    body = await response.read(_ERROR_BODY_BYTES)
    # A page, or text cut at the limit, is not quoted: half a key would escape redaction.
    is_prose = "html" not in kind and len(body) <= _ERROR_BODY_BYTES
    document: object = body.decode(errors="replace") if is_prose else None
    with suppress(ValueError):
        document = json_text.loads(body)
    if response.status >= 400:
        raise ApiErrorBody(document, response.status, response.headers)
    if isinstance(document, dict) and document.get("error"):
        raise ApiErrorBody(document)
    raise BadReply("it is not an event stream")


class _EventPump:
    """Feeds events to the reader and deltas to the listener, and extends `idle` on progress."""

    def __init__(
        self, reader: ReplyReader, on_deltas: OnDeltas, idle: trio.CancelScope, idle_seconds: float
    ) -> None:
        self._reader, self._on_deltas = reader, on_deltas
        self._idle, self._idle_seconds = idle, idle_seconds

    async def run(self, response: HttpStream) -> None:
        splitter, received = EventSplitter(), 0
        async for chunk in response.chunks:
            if (received := received + len(chunk)) > REPLY_BYTES:
                raise BadReply(f"it is over {REPLY_BYTES // MIB} MiB")
            await self._feed(splitter.feed(chunk))
            if self._reader.ended:
                await _drain(response)
                return
        await self._feed(splitter.finish())

    async def _feed(self, events: Iterable[bytes]) -> None:
        advanced = False
        try:
            for event in events:
                advanced |= not self._reader.ended and self._reader.read(event)
        finally:  # Text that came before an error in the same read is still shown.
            if deltas := self._reader.take_deltas():
                # Time in the listener is not the service's silence.
                self._idle.deadline = float("inf")
                await self._on_deltas(deltas)
        if advanced:
            self._idle.deadline = trio.current_time() + self._idle_seconds


async def _drain(response: HttpStream) -> None:
    """Read the reply to its last byte, so that the next request can reuse the connection."""
    with trio.move_on_after(_DRAIN_SECONDS), suppress(Exception):
        async for _ in response.chunks:
            pass
