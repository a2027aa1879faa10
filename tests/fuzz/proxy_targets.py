"""The requests that an agent can send to the sandbox's proxy and to the runner's forge proxy."""

import json
import re
import socket
from contextlib import suppress

import h11
import trio

from craze.runner.forge_tools.proxy import ProxyGrant, _serve_connection
from craze.runner.forge_tools.requests import ROUTES, check_texts
from craze.store.host_patterns import HostPattern
from craze.workspace.sandbox.network import Network
from craze.workspace.sandbox.proxy import _proxy
from tests.fuzz.outside import MemorySocket, sealed
from tests.fuzz.shaping import as_bytes, damaged, edited, spelled
from tests.fuzz.text_targets import NUMBERS

HTTP = (
    *("\r\n", "\n", " ", "\0", "\udcff", "%00", "%2e%2e/", "../", "//", "?", "#", "HTTP/1.0", "*"),
    *("\r\nTransfer-Encoding: chunked", "\r\nContent-Length: ", "\r\nExpect: 100-continue"),
    *("\r\nHost: denied.test", "\r\nConnection: Upgrade\r\nUpgrade: h2c", "HEAD", *NUMBERS),
)
HOSTS = (
    *("ok.test", "denied.test", ".sub.test", "inside", "localhost", "127.0.0.1", "[::1]", "a"),
    *(":443", ":5432", ":0", ":", "@", ".", "[", "]", "[:::]", "[1.2]", "\\", "/", "a" * 64),
)
HEADS = (
    "CONNECT {} HTTP/1.1\r\nHost: ok.test\r\n\r\nearly",
    "GET http://{}/a?b HTTP/1.1\r\nHost: denied.test\r\nProxy-Connection: keep-alive\r\n\r\n",
    "POST http://{} HTTP/1.1\r\nHost: ok.test\r\nContent-Length: 2\r\n\r\nhi",
)
LISTED = ("ok.test:443", "ok.test:80", "*.sub.test", "localhost:5432")
ALLOWED = re.compile(r"ok\.test:(443|80)|[\w.-]+\.sub\.test:\d+|localhost:5432")
FAR_ADDRESS, OWN_PROXY = "192.0.2.1", "proxy.test"


def sandbox_proxy(data):
    """A denied host is neither looked up nor dialled, and nor is a closed port of this machine."""
    choice, length = data[:2].ljust(2, b"\0")
    is_open, has_own_proxy, end = choice & 4, choice & 8, 2 + length % 6
    head = HEADS[choice % len(HEADS)].format(spelled(data[2:end], HOSTS) or "ok.test")
    client = MemorySocket(as_bytes(edited([head], b"\0" + data[end:], HTTP))).ended()
    looked_up, dialled = [], {}

    def getaddrinfo(name, port, **_):
        looked_up.append(f"{name}:{port}")
        if not re.search(b"test|localhost", name.encode("idna")):
            raise socket.gaierror
        return [(0, 0, 0, "", ("127.0.0.1" if re.match("inside|local", name) else FAR_ADDRESS,))]

    async def dial(host, port):
        return dialled.setdefault((host, port), MemorySocket(b"HTTP/1.1 200 OK\r\n\r\n").ended())

    network = Network(tuple(map(HostPattern.parse, (*LISTED, "*") if is_open else LISTED)))
    fakes = {"socket.getaddrinfo": getaddrinfo, "trio.open_tcp_stream": dial}
    with sealed(fakes, all_proxy=f"http://{OWN_PROXY}" if has_own_proxy else ""):
        trio.run(_proxy, network, lambda *_: None, client)
    assert client.sent.startswith(b"HTTP/1.1 ")
    assert is_open or all(map(ALLOWED.fullmatch, looked_up))
    for (host, port), server in dialled.items():
        assert host in (FAR_ADDRESS, OWN_PROXY) or looked_up == [f"localhost:{port}"]
        assert host != "127.0.0.1" or port == 5432
        if server.sent and (host == OWN_PROXY or not head.startswith("CONNECT")):
            named = re.search(rb"(?i)\nhost: (.*)\r", server.sent)[1].decode()
            assert looked_up[0].startswith(re.sub(r"[][]", "", named))


BEARER = "the-bearer"
BODY = {
    **dict.fromkeys(("title", "content", "summary", "integration", "query"), "t"),
    "number": 1,
    "nextSteps": ["s"],
    "expectedVersion": 1,
    "status": "done",
    "before": 2,
}


def forge_proxy(data):
    """Only a request with the bearer is served, and a write only if the grant allows it."""
    route, place, how = data[:3].ljust(3, b"\xff")
    path = list(ROUTES)[route % len(ROUTES)]
    body = json.dumps(damaged({**BODY, "id": "d" if "doc" in path else 1}, place, how))
    head = f"POST {path} HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {BEARER}\r\n"
    whole = f"{head}Content-Length: {len(body)}\r\n\r\n"
    chunked = f"{head}Transfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n"
    sent = as_bytes(edited([whole, chunked], data[3:], HTTP) + body + "\r\n0\r\n\r\n")
    client, grant = MemorySocket(sent).ended(), ProxyGrant(BEARER, 0, may_write=route < 128)

    async def serve(request):
        assert BEARER.encode() in sent
        assert grant.may_write or not request.WRITES
        check_texts(request)
        return request

    with suppress(trio.BrokenResourceError, h11.RemoteProtocolError):
        trio.run(_serve_connection, client, serve, grant)
        assert isinstance(json.loads(client.sent.partition(b"\r\n\r\n")[2]), dict)
