"""Typed calls to a forge's REST API: paging, rate limits, cached replies and redirects."""

import math
import time
from collections.abc import Mapping
from itertools import count
from typing import TypeAlias, TypeVar
from urllib.parse import urlencode, urljoin

import httpx
import trio

from craze.forge.errors import Rejected, Unavailable
from craze.forge.responses import HttpResponse, failure_of, rate_limit
from craze.forge.transport import exchange
from protocol import json_text
from protocol.codec import DecodeError, from_json
from protocol.text import KIB, MIB

T = TypeVar("T")
Query: TypeAlias = Mapping[str, str | int]
LIST_ITEMS = 10_000
LIST_BYTES = 64 * MIB
_PATIENT_SECONDS = 10
_TRIES = 3
_PAGE = 100
_REDIRECTS = (301, 302, 307, 308)
_CACHED_REPLIES = 256
_CACHED_BYTES = 256 * KIB


class ForgeApi:
    """Every method raises only the errors of `forge.errors`."""

    def __init__(self, client: httpx.AsyncClient, root: str, token: str, *, links: bool) -> None:
        """With `links`, a page that names no next one is the last."""
        self._client, self._root, self._token, self._links = client, root, token, links
        self._quiet_until = -math.inf
        self._cache: dict[str, HttpResponse] = {}

    async def get(self, kind: type[T], path: str) -> T:
        return _typed(kind, _json(await self._call("GET", path)))

    async def send(self, kind: type[T], method: str, path: str, **members: object) -> T:
        return _typed(kind, _json(await self._call(method, path, json_text.dumps(members))))

    async def list_all(
        self, kind: type[T], path: str, query: Query | None = None, *, inside: str = ""
    ) -> list[T]:
        """Every page. With `inside`, each is an object whose member of that name has the items."""
        items: list[T] = []
        previous, size = None, 0
        for number in count(1):
            paging = {"page": number, "per_page": _PAGE, "limit": 50}
            reply = await self._call("GET", f"{path}?{urlencode({**(query or {}), **paging})}")
            page = _items(_json(reply), inside)
            # Some of Gitea's lists have no links, and some ignore the page's number.
            if not page or page[0] == previous:
                break
            items += [_typed(kind, item) for item in page]
            previous, size = page[0], size + len(reply.body)
            if len(items) > LIST_ITEMS or size > LIST_BYTES:
                raise Rejected(f"the forge's list is over {LIST_ITEMS:,} items or 64 MiB")
            link = reply.headers.get("link", "")
            # A full page is "not modified" when another is added, and its cached links are stale.
            if (link or self._links) and 'rel="next"' not in link and len(page) < _PAGE:
                break
        return items

    async def _call(self, method: str, path: str, body: bytes | None = None) -> HttpResponse:
        """Only a rate limit is tried again, since only that surely did nothing."""
        for _ in range(_TRIES):
            await self._keep_quiet()
            try:
                reply = await self._follow(method, self._root + path, body)
            except (httpx.InvalidURL, ValueError):
                raise Rejected("the request, or the forge's redirect, has no valid URL") from None
            if 200 <= reply.status < 300:
                return reply
            failure = failure_of(reply, time.time(), self._token)
            if isinstance(failure, Unavailable):
                self._quiet_until = trio.current_time() + failure.retry_after
            if rate_limit(reply, time.time()) is None:
                break
        raise failure

    async def _keep_quiet(self) -> None:
        if (left := self._quiet_until - trio.current_time()) > _PATIENT_SECONDS:
            raise Unavailable(f"the forge wants no requests for {math.ceil(left)} s", left)
        await trio.sleep(max(left, 0))

    async def _follow(self, method: str, url: str, body: bytes | None) -> HttpResponse:
        """A renamed repository redirects. The token goes nowhere but to this API."""
        for _ in range(_TRIES):
            reply = await (self._read(url) if body is None else self._write(method, url, body))
            keeps_method = body is None or reply.status in (307, 308)
            if reply.status not in _REDIRECTS or not keeps_method:
                break
            url = urljoin(url, reply.headers.get("location", "/"))
            if not url.startswith(f"{self._root}/"):
                break
        return reply

    async def _write(self, method: str, url: str, body: bytes) -> HttpResponse:
        headers = {"content-type": "application/json"}
        request = self._client.build_request(method, url, headers=headers, content=body)
        return await exchange(self._client, request)

    async def _read(self, url: str) -> HttpResponse:
        """GitHub does not count a request that is answered with "not modified"."""
        known = self._cache.pop(url, None)
        headers = {"if-none-match": known.headers["etag"]} if known else {}
        request = self._client.build_request("GET", url, headers=headers)
        reply = await exchange(self._client, request)
        if known and reply.status == 304:
            reply = known
        if reply.status == 200 and "etag" in reply.headers and len(reply.body) <= _CACHED_BYTES:
            self._cache[url] = reply
            if len(self._cache) > _CACHED_REPLIES:
                del self._cache[next(iter(self._cache))]
        return reply


def _json(reply: HttpResponse) -> object:
    try:
        return json_text.loads(reply.body)
    except ValueError:
        raise Unavailable("the forge's reply is not JSON: are its kind and URL right?") from None


def _items(document: object, inside: str) -> list[object]:
    page = document.get(inside) if inside and isinstance(document, dict) else document
    if not isinstance(page, list | None):
        raise Unavailable("the forge's reply is not a list")
    return page or []


def _typed(kind: type[T], value: object) -> T:
    try:
        return from_json(kind, value)
    except DecodeError as error:
        raise Unavailable(f"the forge's reply cannot be read: {error}") from None
