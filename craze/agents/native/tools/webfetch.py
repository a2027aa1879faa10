"""The `webfetch` tool: one page from the web, as Markdown.

It runs in the host, outside any sandbox, so it applies the sandbox's rules itself. Every redirect
is checked like the first URL, and each connection goes to the very address that was checked.
"""

import subprocess
import zlib
from collections.abc import Collection
from email.message import Message
from urllib.parse import unquote, urljoin

import trio
import webencodings

from craze.agents.native.images import as_image, media_type
from craze.agents.native.tools.call import AllowRule, RunningCall
from craze.agents.native.tools.environment import ToolEnvironment
from craze.agents.native.tools.outcome import ToolError, ToolOutcome
from craze.agents.native.tools.tool import NativeTool
from craze.store.host_patterns import HostPattern, host_of_url
from craze.system.child import open_group
from craze.system.http import HttpClient, HttpFailed, HttpResponse, proxy_for
from craze.system.interpreter import module_command
from craze.system.terminal_text import row_text
from craze.workspace.sandbox.network import Address, HostDenied, Network, is_private, resolve
from protocol.frozen import frozen
from protocol.text import MIB

PAGE_BYTES = 5 * MIB
SECONDS = 30
REDIRECTS = 5
_REDIRECTING = (301, 302, 303, 307, 308)
_HEADERS = {"accept": "text/markdown, text/html;q=0.9, */*;q=0.8"}
_GZIP = 16 + zlib.MAX_WBITS
_CONVERTER = module_command("craze.agents.native.tools.html_to_markdown")


@frozen
class WebFetchArgs:
    url: str


class WebFetchTool(NativeTool[WebFetchArgs]):
    name, arguments, kind = "webfetch", WebFetchArgs, "fetch"

    def __init__(self, private_hosts: tuple[HostPattern, ...]) -> None:
        self._private = Network(private_hosts)

    def title(self, args: WebFetchArgs) -> str:
        return f"Fetch {args.url}"

    async def run(self, args: WebFetchArgs, call: RunningCall) -> ToolOutcome:
        url, permitted = args.url.strip(), set[HostPattern]()
        for _ in range(REDIRECTS + 1):
            url, host = _parsed(url, call.env)
            try:
                if call.env.network:  # First, because even a DNS lookup can carry data out.
                    call.env.network.pattern_for(host)
                if host not in permitted:
                    call.note(title=row_text(f"Fetch {url}"))
                    rule = AllowRule(f"pages of {host}")
                    await call.permit("fetch", command=f"{self.name} {url}", rule=rule)
                    permitted.add(host)
                response = await self._get(url, host, call.env)
            except HostDenied as denial:
                raise ToolError(f"The sandbox may not reach {host}: {denial}.") from None
            except HttpFailed as failure:
                raise ToolError(f"Cannot fetch {url}: {failure}.") from None
            if response.status not in _REDIRECTING or "location" not in response.headers:
                return await _outcome(url, response, call)
            try:
                url = urljoin(url, response.headers["location"])
            except ValueError:
                raise ToolError(f"{url} redirects to something that is not a URL.") from None
        raise ToolError(f"{args.url} redirects more than {REDIRECTS} times.")

    async def _get(self, url: str, host: HostPattern, env: ToolEnvironment) -> HttpResponse:
        with trio.move_on_after(SECONDS):
            addresses = await trio.to_thread.run_sync(resolve, host, abandon_on_cancel=True)
            if env.network:
                env.network.check_addresses(host, addresses)
            refuse_private(host, addresses, self._private)
            if proxy_for(url):  # It may know names that this machine does not.
                return await _download(url, "")
            failure = HttpFailed("dns", "its name does not resolve")
            # IPv4 goes first, since a broken IPv6 route just hangs.
            for address in sorted(addresses, key=lambda each: each.version):
                try:
                    return await _download(url, str(address))
                except HttpFailed as error:
                    if error.cause != "network":
                        raise
                    failure = error
            raise failure
        raise HttpFailed("timeout", f"timed out after {SECONDS} s")


def refuse_private(host: HostPattern, addresses: Collection[Address], allowed: Network) -> None:
    """Raise `ToolError` if the host has a private address, unless the user has listed it."""
    if any(map(is_private, addresses)):
        try:
            allowed.pattern_for(host)
            allowed.check_addresses(host, addresses)
        except HostDenied:
            raise ToolError(
                f"{host} has a private address. The user can allow it by adding "
                f'"{host}" to allow_private, under [webfetch] in craze\'s config.toml.'
            ) from None


def _parsed(given: str, env: ToolEnvironment) -> tuple[str, HostPattern]:
    """The URL as it will be sent, and its host. One parser serves the check and the request."""
    import httpx2

    if any(keys.finds(unquote(given)) for keys in (env.redactor, env.known_keys)):
        raise ToolError("The URL holds one of the user's keys, so it is not fetched.")
    try:
        url = httpx2.URL(given)
        host = None if url.userinfo else host_of_url(f"{url.scheme}://{url.netloc.decode()}")
    except (httpx2.InvalidURL, ValueError):
        host = None
    if host is None:
        raise ToolError(f"{given} is not an http or https URL without a user or password.")
    return str(url), host


async def _download(url: str, address: str) -> HttpResponse:
    async with (
        HttpClient() as http,
        http.stream("GET", url, _HEADERS, decompress=False, address=address) as response,
    ):
        body = await response.read(PAGE_BYTES)
    # Static hosts send what they stored compressed, though the request asks for no compression.
    if len(body) <= PAGE_BYTES and response.headers.get("content-encoding") == "gzip":
        try:
            body = zlib.decompressobj(_GZIP).decompress(body, PAGE_BYTES + 1)
        except zlib.error:
            raise HttpFailed("network", "its compressed content is damaged") from None
    if len(body) > PAGE_BYTES:
        raise HttpFailed("too_large", f"it is over {PAGE_BYTES // MIB} MiB")
    return HttpResponse(response.status, dict(response.headers), body)


async def _outcome(url: str, response: HttpResponse, call: RunningCall) -> ToolOutcome:
    header, body = Message(), response.body
    header["content-type"] = response.headers.get("content-type", "")
    kind, charset = header.get_content_type(), webencodings.lookup(header.get_content_charset(""))
    failed = response.status >= 400
    heading = f"{url} (HTTP {response.status})" if failed else url
    if media_type(body) and call.caller.settings.model.vision:
        image = await trio.to_thread.run_sync(as_image, body, abandon_on_cancel=True)
        return ToolOutcome(heading, failed, (image,))
    text, _ = webencodings.decode(body, charset or "utf-8")
    if "\0" in text or text.startswith("%PDF-"):
        raise ToolError(f"{heading} is not text ({kind}). Download it with a command.")
    if kind in ("text/html", "application/xhtml+xml"):
        text = await _as_markdown(body, url, charset.name if charset else "", call.env)
    return ToolOutcome(f"{heading}\n\n{text or '[Empty.]'}", failed)


async def _as_markdown(html: bytes, url: str, charset: str, env: ToolEnvironment) -> str:
    pipe = subprocess.PIPE
    with trio.move_on_after(SECONDS):
        async with open_group(
            [*_CONVERTER, url, charset],
            stdin=pipe,
            stdout=pipe,
            env=env.variables(),
            watcher=env.groups,
        ) as process:
            assert process.stdin
            assert process.stdout
            async with process.stdin:
                await process.stdin.send_all(html)
            markdown = b"".join([chunk async for chunk in process.stdout])
            if await process.wait() == 0:
                return markdown.decode()
    raise ToolError(f"{url} could not be turned into Markdown.")
