"""HTTP for one session: pooled connections, no redirects, bounded bodies and plain errors."""

import os
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, TypeAlias
from urllib.parse import urlencode, urlsplit

import trio

from craze import __version__
from craze.llm.api.addresses import is_loopback
from protocol import json_text
from protocol.text import MIB

if TYPE_CHECKING:
    import httpx

Cause: TypeAlias = Literal["timeout", "network", "dns", "tls", "config", "bad_reply"]
_DOCUMENT_BYTES = 8 * MIB
_CONNECT_SECONDS = 30


class Unreachable(Exception):
    """No whole answer came. The text is ours: a library's could quote a header."""

    def __init__(self, cause: Cause, why: str) -> None:
        super().__init__(why)
        self.cause = cause


class Answer(NamedTuple):
    status: int
    document: object
    """The body's JSON value, or None if it has none."""


class Incoming(NamedTuple):
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]

    async def read(self, limit: int) -> bytes:
        """The body, or as much of it as passes `limit`."""
        body = bytearray()
        while len(body) <= limit and (chunk := await anext(self.chunks, None)) is not None:
            body += chunk
        return bytes(body)


class _SentOnce:
    """A body that is let go once it is sent.

    httpx keeps each request in a reference cycle, which is collected late. Given bytes, it would
    hold a copy of the whole conversation for each of hundreds of requests.
    """

    def __init__(self, body: bytes) -> None:
        self._unsent = [body]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if not self._unsent:
            raise StopAsyncIteration
        return self._unsent.pop()


class Http:
    """httpx takes a quarter of a second to load, so that waits for the first request."""

    def __init__(self) -> None:
        self._clients: dict[bool, httpx.AsyncClient] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with trio.move_on_after(1, shield=True):
            while self._clients:
                await self._clients.popitem()[1].aclose()

    @asynccontextmanager
    async def request(
        self, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[Incoming]:
        """A GET, or with a body a POST. The caller sets the deadline. Raises `Unreachable`."""
        import httpx

        method, sent = ("GET", None) if body is None else ("POST", _SentOnce(body))
        if body is not None:
            headers = {**headers, "content-length": str(len(body))}
        try:
            async with self._client(url).stream(method, url, headers=headers, content=sent) as got:
                chunks = got.aiter_bytes()
                try:
                    yield Incoming(got.status_code, got.headers, chunks)
                finally:
                    await _unwind(chunks)
        except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError, UnicodeError) as error:
            raise _unreachable(error) from None

    async def fetch(
        self,
        url: str,
        *,
        within: float,
        headers: Mapping[str, str] | None = None,
        form: Mapping[str, str] | None = None,
    ) -> Answer:
        """One JSON document. With a `form`, it is a POST. Raises `Unreachable`."""
        sent = {"accept": "application/json", **(headers or {})}
        if form:
            sent["content-type"] = "application/x-www-form-urlencoded"
        with trio.move_on_after(within):
            async with self.request(url, sent, urlencode(form).encode() if form else None) as got:
                body = await got.read(_DOCUMENT_BYTES)
            if len(body) > _DOCUMENT_BYTES:
                raise Unreachable("bad_reply", f"the reply is over {_DOCUMENT_BYTES // MIB} MiB")
            with suppress(ValueError):
                return Answer(got.status, json_text.loads(body))
            return Answer(got.status, None)
        raise Unreachable("timeout", f"timed out after {within:g}s")

    def _client(self, url: str) -> "httpx.AsyncClient":
        parts = urlsplit(url)
        is_near = parts.hostname == "localhost" or is_loopback(parts.hostname)
        is_local = is_near and parts.scheme == "http"
        if is_local not in self._clients:
            self._clients[is_local] = _new_client(is_local)
        return self._clients[is_local]


def _new_client(is_local: bool) -> "httpx.AsyncClient":
    """A local server is never reached through a proxy, and needs no certificates loaded."""
    import httpx

    try:
        return httpx.AsyncClient(
            headers={"user-agent": f"craze/{__version__}", "accept-encoding": "identity"},
            timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx.Limits(keepalive_expiry=60),
            trust_env=not is_local,
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_local else True,
        )
    except (ImportError, ValueError, httpx.InvalidURL):
        raise Unreachable("config", "the proxy that the environment names cannot be used") from None
    except OSError:
        raise Unreachable("config", "SSL_CERT_FILE or SSL_CERT_DIR cannot be read") from None


async def _unwind(chunks: AsyncIterator[bytes]) -> None:
    """httpx nests generators that `aclose` does not reach. A cancellation passes through all."""
    import httpx

    with trio.CancelScope(shield=True) as scope, suppress(httpx.HTTPError):
        scope.cancel()
        async for _ in chunks:
            pass


def _unreachable(error: BaseException) -> Unreachable:
    import httpx

    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Unreachable("tls", f"its certificate is not trusted ({cause.verify_message})")
        if isinstance(cause, socket.gaierror):
            return Unreachable("dns", "its name does not resolve")
        if isinstance(cause, ssl.SSLError):
            return Unreachable("network", "the TLS connection failed")
        if isinstance(cause, OSError) and cause.errno:
            return Unreachable("network", os.strerror(cause.errno).lower())
    if isinstance(error, httpx.TimeoutException):
        return Unreachable("timeout", f"no connection after {_CONNECT_SECONDS}s")
    if isinstance(error, httpx.InvalidURL | httpx.LocalProtocolError | UnicodeError):
        return Unreachable("config", "the address or the key cannot be sent")
    if isinstance(error, httpx.ProxyError):
        return Unreachable("network", "the proxy refused the connection")
    return Unreachable("network", "the connection was lost")


def _causes(error: BaseException | None) -> list[BaseException]:
    if error is None:
        return []
    if isinstance(error, BaseExceptionGroup):
        return _causes(error.exceptions[0])
    return [error, *_causes(error.__cause__ or error.__context__)]
