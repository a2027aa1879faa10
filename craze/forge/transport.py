"""One HTTP exchange, bounded in size and time, with errors that quote no header."""

import os
import socket
import ssl
from collections.abc import Iterator, Mapping

import httpx
import trio

from craze import __version__
from craze.errors import Failure
from craze.forge.address import is_loopback
from craze.forge.errors import Rejected, Unavailable
from craze.forge.responses import HttpResponse
from protocol.text import MIB

REPLY_BYTES = 16 * MIB
REQUEST_SECONDS = 60


def new_client(url: str, headers: Mapping[str, str]) -> httpx.AsyncClient:
    """It trusts the system's certificates. A local server is never reached through a proxy."""
    try:
        return httpx.AsyncClient(
            # Uncompressed, so that the limit on a reply bounds memory too.
            headers={
                "user-agent": f"craze/{__version__}",
                "accept-encoding": "identity",
                **headers,
            },
            timeout=None,
            trust_env=not is_loopback(url),
            verify=_system_certificates(),
        )
    except (ImportError, ValueError, httpx.InvalidURL):
        raise Failure("the proxy that the environment names cannot be used") from None


async def exchange(client: httpx.AsyncClient, request: httpx.Request) -> HttpResponse:
    """Raises `Unavailable`, or `Rejected` for a reply that is too large."""
    why = f"no answer in {REQUEST_SECONDS} s"
    try:
        with trio.move_on_after(REQUEST_SECONDS):
            response = await client.send(request, stream=True)
            try:
                return HttpResponse(
                    response.status_code, dict(response.headers), await _body(response)
                )
            finally:
                with trio.move_on_after(1, shield=True):
                    await response.aclose()
    except (httpx.HTTPError, ssl.SSLError) as error:
        why = next(_explanations(error), "the connection was lost")
    raise Unavailable(f"cannot reach {request.url.netloc.decode()}: {why}")


async def _body(response: httpx.Response) -> bytes:
    body = bytearray()
    # Leaving the loop would strand the generators that httpx nests. A cancellation unwinds them.
    with trio.CancelScope() as reading:
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > REPLY_BYTES:
                reading.cancel()
    if len(body) > REPLY_BYTES:
        raise Rejected(f"the forge's reply is over {REPLY_BYTES // MIB} MiB")
    return bytes(body)


def _system_certificates() -> ssl.SSLContext:
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _explanations(error: BaseException | None) -> Iterator[str]:
    while error:
        match error:
            case ssl.SSLCertVerificationError():
                yield "this system does not trust its certificate"
            case ssl.SSLError():
                yield "the TLS connection failed"
            case socket.gaierror():
                yield "its name does not resolve"
            case OSError(errno=int(number)):
                yield os.strerror(number).lower()
            case BaseExceptionGroup():
                yield from _explanations(error.exceptions[0])
        error = error.__cause__ or error.__context__
