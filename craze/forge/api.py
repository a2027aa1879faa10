"""Typed calls to a forge's REST API: paging, rate limits, cached replies and redirects."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import TypeAlias, TypeVar
from urllib.parse import urlencode, urljoin, urlsplit

import trio

from craze.errors import Failure
from craze.forge.address import ForgeAddress
from craze.forge.errors import Rejected, Unavailable, failure_of, rate_limit_wait
from craze.system.http import HttpClient, HttpFailed, HttpResponse
from protocol import json_text
from protocol.codec import DecodeError, from_json
from protocol.text import KIB, MIB

T = TypeVar("T")
Query: TypeAlias = Mapping[str, str | int]
LIST_ITEMS = 10_000
LIST_BYTES = 64 * MIB
REPLY_BYTES = 16 * MIB
REQUEST_SECONDS = 60
_MAX_WAIT_SECONDS = 10
"""A shorter rate limit is waited out. A longer one raises `Unavailable`."""
_INVALID_URL = "the request, or the forge's redirect, has no valid URL"
_TRIES = 3
_PAGE_SIZE = 100
_REDIRECT_STATUSES = (301, 302, 307, 308)
_CACHED_REPLIES = 256
_CACHED_BYTES = 256 * KIB


class ForgeApi:
    """Calls one forge's API with one token.

    Methods raise the errors of `forge.errors`, or a plain `Failure` if the environment's proxy or
    certificates cannot be used.
    """

    def __init__(
        self, http: HttpClient, address: ForgeAddress, token: str, headers: Mapping[str, str]
    ) -> None:
        self._http, self._root, self._token = http, address.api, token
        self._headers = {"authorization": f"Bearer {token}", **headers}
        self._always_links_pages = address.kind == "github"
        self._blocked_until = -math.inf
        self._cache: dict[str, HttpResponse] = {}

    async def get(self, kind: type[T], path: str) -> T:
        return _decode(kind, _parse_json(await self._call("GET", path)))

    async def send(self, kind: type[T], method: str, path: str, **members: object) -> T:
        """Write to the forge, with `members` as the JSON body."""
        return _decode(kind, _parse_json(await self._call(method, path, json_text.dumps(members))))

    async def delete(self, path: str) -> None:
        await self._call("DELETE", path, b"")

    async def list_all(
        self, kind: type[T], path: str, query: Query | None = None, *, inside: str = ""
    ) -> list[T]:
        """Read every page of a list.

        If the forge wraps each page in an object, `inside` names the member that holds the items.
        """
        items: list[T] = []
        previous, size = None, 0
        for number in count(1):
            paging = {"page": number, "per_page": _PAGE_SIZE, "limit": 50}
            reply = await self._call("GET", f"{path}?{urlencode({**(query or {}), **paging})}")
            page = _items(_parse_json(reply), inside)
            # Some of Gitea's lists have no links, and some ignore the page's number.
            if not page or page[0] == previous:
                break
            items += [_decode(kind, item) for item in page]
            previous, size = page[0], size + len(reply.body)
            if len(items) > LIST_ITEMS or size > LIST_BYTES:
                raise Rejected(f"the forge's list is over {LIST_ITEMS:,} items or 64 MiB")
            link = reply.headers.get("link", "")
            # A full page stays "not modified" when a page is added after it, so its cached links
            # can be stale. Only a short page proves that the list has ended.
            if (
                (link or self._always_links_pages)
                and 'rel="next"' not in link
                and len(page) < _PAGE_SIZE
            ):
                break
        return items

    async def ask_beside(self, kind: type[T], url: str, **members: object) -> T:
        """Read from an address of the forge outside its REST API. `members` make it a POST."""
        body = json_text.dumps(members) if members else None
        reply = await (self._write("POST", url, body) if body else self._read(url))
        if reply.status != 200:
            raise failure_of(reply, time.time(), self._token)
        return _decode(kind, _parse_json(reply))

    async def tail(self, path: str, size: int) -> str:
        """The last `size` bytes of a text, or "" if it cannot be had.

        GitHub redirects to a file store, which must not get the token.
        """
        url, headers, end = self._root + path, self._headers, b""
        with suppress(HttpFailed, ValueError), trio.move_on_after(REQUEST_SECONDS):
            for _ in range(_TRIES):
                async with self._http.stream("GET", url, headers) as reply:
                    if reply.status == 200:
                        async for chunk in reply.chunks:
                            end = (end + chunk)[-size:]
                        return end.decode("utf-8", "replace").replace(self._token, "[token]")
                    if reply.status not in _REDIRECT_STATUSES:
                        break
                    url = urljoin(url, reply.headers.get("location", "/"))
                    headers = self._headers if url.startswith(f"{self._root}/") else {}
        return ""

    async def _call(self, method: str, path: str, body: bytes | None = None) -> HttpResponse:
        """Make a request.

        Only a rate-limited one is retried, since only that surely had no effect.
        """
        for _ in range(_TRIES):
            await self._wait_for_rate_limit()
            try:
                reply = await self._follow_redirects(method, self._root + path, body)
            except ValueError:
                raise Rejected(_INVALID_URL) from None
            if 200 <= reply.status < 300:
                return reply
            failure = failure_of(reply, time.time(), self._token)
            if isinstance(failure, Unavailable):
                self._blocked_until = trio.current_time() + failure.retry_after
            if rate_limit_wait(reply, time.time()) is None:
                break
        raise failure

    async def _wait_for_rate_limit(self) -> None:
        if (left := self._blocked_until - trio.current_time()) > _MAX_WAIT_SECONDS:
            raise Unavailable(f"the forge wants no requests for {math.ceil(left)} s", left)
        await trio.sleep(max(left, 0))

    async def _follow_redirects(self, method: str, url: str, body: bytes | None) -> HttpResponse:
        """Follow a renamed repository's redirects, but never take the token outside the API."""
        for _ in range(_TRIES):
            reply = await (self._read(url) if body is None else self._write(method, url, body))
            keeps_method = body is None or reply.status in (307, 308)
            if reply.status not in _REDIRECT_STATUSES or not keeps_method:
                break
            url = urljoin(url, reply.headers.get("location", "/"))
            if not url.startswith(f"{self._root}/"):
                break
        return reply

    async def _write(self, method: str, url: str, body: bytes) -> HttpResponse:
        return await self._fetch(method, url, {"content-type": "application/json"}, body)

    async def _fetch(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> HttpResponse:
        try:
            return await self._http.fetch(
                method,
                url,
                {**self._headers, **headers},
                body,
                within=REQUEST_SECONDS,
                limit=REPLY_BYTES,
            )
        except HttpFailed as error:
            raise _forge_error(error, url) from None

    async def _read(self, url: str) -> HttpResponse:
        """GET through a cache of ETags: a "not modified" costs none of GitHub's rate limit."""
        cached = self._cache.pop(url, None)
        headers = {"if-none-match": cached.headers["etag"]} if cached else {}
        reply = await self._fetch("GET", url, headers)
        if cached and reply.status == 304:
            reply = cached
        if reply.status == 200 and "etag" in reply.headers and len(reply.body) <= _CACHED_BYTES:
            self._cache[url] = reply
            if len(self._cache) > _CACHED_REPLIES:
                del self._cache[next(iter(self._cache))]
        return reply


def _forge_error(error: HttpFailed, url: str) -> Failure:
    match error.cause:
        case "too_large":
            return Rejected(f"the forge's reply is over {REPLY_BYTES // MIB} MiB")
        case "unsendable":
            return Rejected(_INVALID_URL)
        case "config":
            return Failure(str(error))
        case _:
            return Unavailable(f"cannot reach {urlsplit(url).netloc}: {error}")


def _parse_json(reply: HttpResponse) -> object:
    try:
        return json_text.loads(reply.body)
    except ValueError:
        raise Unavailable("the forge's reply is not JSON: are its kind and URL right?") from None


def _items(document: object, inside: str) -> list[object]:
    page = document.get(inside) if inside and isinstance(document, dict) else document
    if not isinstance(page, list | None):
        raise Unavailable("the forge's reply is not a list")
    return page or []


def _decode(kind: type[T], value: object) -> T:
    try:
        return from_json(kind, value)
    except DecodeError as error:
        raise Unavailable(f"the forge's reply cannot be read: {error}") from None
