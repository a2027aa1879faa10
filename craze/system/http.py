"""The HTTP client for everything that craze calls: model APIs, sign-ins and forges.

It trusts the system's certificates, obeys the proxy variables, and follows no redirect. Every
failure is an `HttpFailed` in craze's own words, because a library's message could quote a header,
and headers carry keys.

httpx2 takes a quarter of a second to import, so it is imported at the first request.
"""

import ipaddress
import os
import re
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, TypeAlias
from urllib.parse import urlsplit

import trio

from craze import __version__
from protocol.frozen import frozen
from protocol.text import MIB

if TYPE_CHECKING:
    import httpx2

Cause: TypeAlias = Literal["timeout", "network", "dns", "tls", "config", "unsendable", "too_large"]
_CONNECT_SECONDS = 30
_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST_AND_PORT = re.compile(r"(\[.*\]|[^:]*):([0-9]{1,5})")


class HttpFailed(Exception):
    """A request got no complete response. The text quotes nothing of the request."""

    def __init__(self, cause: Cause, why: str) -> None:
        super().__init__(why)
        self.cause = cause


@frozen
class HttpResponse:
    """A response that was read to its end. Its headers' names are in lower case."""

    status: int
    headers: Mapping[str, str]
    body: bytes = b""


class HttpStream(NamedTuple):
    """A response whose body is still arriving."""

    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]

    async def read(self, limit: int) -> bytes:
        """Read the body, but stop once it is over `limit`. A longer result is incomplete."""
        body = bytearray()
        while len(body) <= limit and (chunk := await anext(self.chunks, None)) is not None:
            body += chunk
        return bytes(body)


class HttpClient:
    """Makes requests, and keeps their connections for reuse until its `async with` block ends."""

    def __init__(self) -> None:
        self._pools: dict[tuple[str | None, bool], httpx2.AsyncClient] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with trio.move_on_after(1, shield=True):
            while self._pools:
                await self._pools.popitem()[1].aclose()

    async def fetch(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        *,
        within: float,
        limit: int,
    ) -> HttpResponse:
        """Read a whole response of at most `limit` bytes, in at most `within` seconds.

        The body is never decompressed, so that `limit` bounds memory too.
        """
        with trio.move_on_after(within):
            async with self.stream(method, url, headers, body, decompress=False) as response:
                received = await response.read(limit)
            if len(received) > limit:
                raise HttpFailed("too_large", f"the reply is over {limit // MIB} MiB")
            return HttpResponse(response.status, dict(response.headers), received)
        raise HttpFailed("timeout", f"timed out after {within:g}s")

    @asynccontextmanager
    async def stream(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        *,
        decompress: bool = True,
        address: str = "",
    ) -> AsyncIterator[HttpStream]:
        """Send a request and yield its response. The caller bounds its time and its size.

        With `address`, the connection goes to that IP address, and the name is not looked up again.
        """
        import httpx2
        from socksio import SOCKSError

        content = None
        if body is not None:
            content, headers = _SentOnce(body), {**headers, "content-length": str(len(body))}
        try:
            target, extensions = httpx2.URL(url), {}
            pool = self._pool_for(target)
            if address and not proxy_for(url):
                headers = {**headers, "host": target.netloc.decode(), "connection": "close"}
                extensions["sni_hostname"] = target.raw_host.decode()
                target = target.copy_with(host=address)
            async with pool.stream(
                method, target, headers=headers, content=content, extensions=extensions
            ) as response:
                chunks = response.aiter_bytes() if decompress else response.aiter_raw()
                try:
                    yield HttpStream(response.status_code, response.headers, chunks)
                finally:
                    await _close_chunks(chunks)
        except (
            httpx2.HTTPError,
            httpx2.InvalidURL,
            SOCKSError,
            ssl.SSLError,
            UnicodeError,
        ) as error:
            raise describe_failure(error) from None

    def _pool_for(self, url: "httpx2.URL") -> "httpx2.AsyncClient":
        proxy, is_https = proxy_for(str(url)), url.scheme == "https"
        if (proxy, is_https) not in self._pools:
            self._pools[proxy, is_https] = _new_pool(proxy, is_https)
        return self._pools[proxy, is_https]


def is_loopback(url: str) -> bool:
    """Whether the URL's host is `localhost` or a loopback address."""
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for `url`. A server on this machine never has one.

    httpx2 could read the variables itself, but it ignores ranges in `NO_PROXY`, and refuses every
    request if any of them has a form that it does not know.
    """
    from urllib.request import getproxies

    proxies, parts = getproxies(), urlsplit(url)
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or is_loopback(url):
        return None
    port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    exemptions = proxies.get("no", "").lower().replace(",", " ").split()
    if any(_exempts(entry, parts.hostname or "", port) for entry in exemptions):
        return None
    # GNOME writes `socks://` for SOCKS 5.
    return re.sub("^socks://", "socks5://", proxy) if "://" in proxy else f"http://{proxy}"


def _exempts(entry: str, host: str, port: int | None) -> bool:
    """Whether one entry of `NO_PROXY` covers a host. It is `*`, a domain, an address or a range."""
    entry = entry.rpartition("://")[2]
    if with_port := _HOST_AND_PORT.fullmatch(entry):
        return int(with_port[2]) == port and _exempts(with_port[1], host, port)
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        with suppress(ValueError):
            return address in ipaddress.ip_network(re.sub(r"[][]", "", entry), strict=False)
        return entry == "*"
    return entry == "*" or f".{host.rstrip('.')}".endswith(f".{entry.strip('*.')}")


def _new_pool(proxy_url: str | None, is_https: bool) -> "httpx2.AsyncClient":
    import httpx2

    try:
        proxy = None
        if proxy_url:
            has_tls = proxy_url.lower().startswith("https:")
            proxy = httpx2.Proxy(proxy_url, ssl_context=system_certificates() if has_tls else None)
        return httpx2.AsyncClient(
            headers={"user-agent": f"craze/{__version__}", "accept-encoding": "identity"},
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(keepalive_expiry=60),
            trust_env=False,
            proxy=proxy,
            # Plain HTTP gets an empty context, or httpx2 would load its own certificates.
            verify=system_certificates() if is_https else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )
    except (ValueError, httpx2.InvalidURL):
        raise HttpFailed("config", "the proxy that the environment names cannot be used") from None
    except OSError:
        raise HttpFailed("config", "SSL_CERT_FILE or SSL_CERT_DIR cannot be read") from None


def system_certificates() -> ssl.SSLContext:
    """Trust the system's store, and what `SSL_CERT_FILE` and `SSL_CERT_DIR` name."""
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if file or folder:  # The store of macOS does not read these variables.
        context.load_verify_locations(file or None, folder or None)
    return context


class _SentOnce:
    """A request body that is freed as soon as it is sent.

    httpx2 keeps each request in a reference cycle, which is collected late. Given bytes, it would
    hold a copy of a model's whole conversation for each of hundreds of requests.
    """

    def __init__(self, body: bytes) -> None:
        self._unsent = [body]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if not self._unsent:
            raise StopAsyncIteration
        return self._unsent.pop()


async def _close_chunks(chunks: AsyncIterator[bytes]) -> None:
    """Close a half-read body by cancelling a read: `aclose` misses httpx2's inner generators."""
    import httpx2

    with trio.CancelScope(shield=True) as scope, suppress(httpx2.HTTPError):
        scope.cancel()
        async for _ in chunks:
            pass


def describe_failure(error: BaseException) -> HttpFailed:
    """Say why a request failed, in words that quote nothing of it."""
    import httpx2
    from socksio import SOCKSError

    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return HttpFailed("tls", f"its certificate is not trusted ({cause.verify_message})")
        if isinstance(cause, socket.gaierror):
            return HttpFailed("dns", "its name does not resolve")
        if isinstance(cause, ssl.SSLError):
            return HttpFailed("network", "the TLS connection failed")
        if isinstance(cause, OSError) and cause.errno:
            return HttpFailed("network", os.strerror(cause.errno).lower())
    if isinstance(error, httpx2.TimeoutException):
        return HttpFailed("timeout", f"no connection after {_CONNECT_SECONDS}s")
    if isinstance(error, httpx2.InvalidURL | httpx2.LocalProtocolError | UnicodeError):
        return HttpFailed("unsendable", "the address or the key cannot be sent")
    if isinstance(error, httpx2.ProxyError | SOCKSError):
        return HttpFailed("network", "the proxy refused the connection")
    return HttpFailed("network", "the connection was lost")


def _causes(error: BaseException | None) -> list[BaseException]:
    """The error and all that led to it, outermost first. A group can be its member's context."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        error = members[0] if members else error.__cause__ or error.__context__
    return chain
