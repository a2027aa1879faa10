"""Which hosts a sandbox reaches: as a table, and through the real proxy to servers on loopback."""

import socket
import sys
from contextlib import asynccontextmanager
from functools import partial
from ipaddress import ip_address

import pytest
import trio

from actors import open_supervisor, open_tasks
from craze.cli.commands.sandbox import watch
from craze.store.host_patterns import HostPattern
from craze.workspace.sandbox.network import HostDenied, Network
from craze.workspace.sandbox.policy_builder import build_policy
from craze.workspace.sandbox.proxy import Listeners, serve_proxy
from tests.support.repository import write
from tests.workspace.sandbox.conftest import configure, request_for, sandbox_for

PUBLIC = "198.51.100.7"
FETCH = """
import http.client, os, socket, sys, urllib.parse, urllib.request
proxy = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"])
for how, host in (word.split("=") for word in sys.argv[1:]):
    try:
        if how == "url":
            print(urllib.request.urlopen(f"http://{host}/path?q", b"body").read().decode())
            continue
        address = (proxy.hostname, proxy.port) if how == "tunnel" else (host,)
        client = http.client.HTTPConnection(*address)
        if how == "tunnel":
            client.set_tunnel(host)
        client.request("POST", "/path?q", b"body")
        print(client.getresponse().read().decode())
    except OSError:
        print("denied")
"""
SERVED = "POST /path?q HTTP/1.1"


@pytest.mark.parametrize(
    ("network", "launch", "host", "address", "is_allowed"),
    [
        ("", None, "example.org:443", PUBLIC, True),
        ("", None, "build.lan:80", "10.1.2.3", True),
        ("", None, "localhost:5432", "127.0.0.1", False),
        ("", None, "rebound.example:80", "127.0.0.1", False),
        ("", None, "metadata.example:80", "169.254.169.254", False),
        ("", ("pypi.org",), "pypi.org:443", PUBLIC, True),
        ("", ("pypi.org",), "pypi.org:443", "0.0.0.0", False),
        ("", ("pypi.org",), "example.org:443", PUBLIC, False),
        ("", ("pypi.org",), "api.openai.com:443", PUBLIC, True),
        ("", ("pypi.org",), "api.anthropic.com:443", PUBLIC, False),
        ("", ("pypi.org",), "localhost:11434", "127.0.0.1", True),
        ("", None, "localhost:3000", "127.0.0.1", False),
        ("network = true", None, "example.org:443", PUBLIC, True),
        ("network = true", ("pypi.org",), "example.org:443", PUBLIC, False),
        ("network = ['*']", ("pypi.org",), "example.org:443", PUBLIC, False),
        ("network = ['localhost:5432']", ("pypi.org",), "localhost:5432", "127.0.0.1", False),
        ("runner_network = ['example.org']", ("pypi.org",), "example.org:443", PUBLIC, True),
        ("runner_network = ['example.org']", ("pypi.org",), "pypi.org:443", PUBLIC, True),
        ("network = false", None, "api.openai.com:443", PUBLIC, False),
        ("network = false", None, "localhost:11434", "127.0.0.1", False),
        ("network = ['*.Example.org']", None, "a.b.EXAMPLE.org.:22", PUBLIC, True),
        ("network = ['*.example.org']", None, "badexample.org:443", PUBLIC, False),
        ("network = ['example.org:443']", None, "example.org:80", PUBLIC, False),
        ("network = ['*', '[::1]:5432']", None, "127.0.0.1:5432", "127.0.0.1", True),
        ("network = ['*:5432']", None, "localhost:5432", "127.0.0.1", False),
        ("network = ['db.test:5432']", None, "db.test:5432", "127.0.0.1", True),
    ],
)
def test_which_hosts_are_allowed(home, network, launch, host, address, is_allowed):
    configure(home, f"[sandbox]\n{network}")
    settings = """
        base_url = "http://127.0.0.1:11434/v1"
        mcp_servers.grafana.env.GRAFANA_BASE_URL = "http://localhost:3000"
    """
    write(home, {".codex/config.toml": settings, ".codex/auth.json": '"base_url": "http://x:1"'})
    allowed = build_policy(request_for(home / "work", "codex", allowed_hosts=launch)).network
    assert HostPattern("x", 1) not in allowed.hosts, "an agent can write its login file"
    try:
        allowed.pattern_for(wanted := HostPattern.parse(host))
        allowed.check_addresses(wanted, [ip_address(address)])
    except HostDenied:
        assert not is_allowed
    else:
        assert is_allowed


async def answer(stream):
    """Says the request's first line. As a proxy, it first agrees to a tunnel."""
    data = b""
    while not data.endswith(b"body"):
        data += await stream.receive_some()
        if data.startswith(b"CONNECT") and data.endswith(b"\r\n\r\n"):
            assert b"Proxy-Authorization: Basic bWU6cHc=" in data
            await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
            data = b""
    await stream.send_all(b"HTTP/1.0 200 OK\r\n\r\n" + data.partition(b"\r\n")[0])


@asynccontextmanager
async def servers(*addresses):
    async with open_tasks() as tasks:
        started = [await tasks.start(partial(trio.serve_tcp, answer, 0, host=a)) for a in addresses]
        yield [listeners[0].socket.getsockname()[1] for listeners in started]


async def fetch(sandbox, *questions):
    async with open_supervisor() as children:
        await children.start("proxy", sandbox.serve)
        argv = sandbox.confine([sys.executable, "-IS", "-c", FETCH, *questions])
        done = await trio.run_process(argv, capture_stdout=True, cwd="/")
    return dict(zip(questions, done.stdout.decode().splitlines(), strict=True))


@pytest.mark.usefixtures("bubblewrap")
async def test_only_listed_ports_and_the_models_are_open_here(home, project, monkeypatch, capsys):
    async with servers("127.0.0.1", "127.0.0.1", "127.0.0.1", "127.0.0.2") as ports:
        listed, model, closed, named = ports
        configure(home, f"[sandbox]\nnetwork = ['*', 'localhost:{listed}', '127.0.0.2:{named}']")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{model}")
        disguises = ("localhost", "127.0.0.1", "2130706433", "127.1", "[::ffff:127.0.0.1]")
        wanted = {
            f"direct=localhost:{listed}": SERVED,
            f"url=127.0.0.1:{model}": SERVED,
            f"url=127.0.0.2:{named}": SERVED,
            f"tunnel=127.0.0.2:{named}": SERVED,
            f"direct=127.0.0.2:{named}": "denied",
            f"direct=127.0.0.1:{closed}": "denied",
            **{f"tunnel={name}:{closed}": "denied" for name in disguises},
        }
        assert await fetch(sandbox_for(project, "claude"), *wanted) == wanted
    await watch(recent=True)
    assert f" 00000001 denied localhost:{closed}: this machine's own" in capsys.readouterr().out


@pytest.mark.usefixtures("bubblewrap")
async def test_the_users_own_proxy_carries_what_is_allowed(home, project, monkeypatch):
    configure(home, f"[sandbox]\nnetwork = ['{PUBLIC}']")
    async with servers("127.0.0.1") as (port,):
        monkeypatch.setenv("ALL_PROXY", f"http://me:pw@127.0.0.1:{port}")
        wanted = {
            f"tunnel={PUBLIC}:443": SERVED,
            f"url={PUBLIC}": f"POST http://{PUBLIC}:80/path?q HTTP/1.1",
            "tunnel=198.51.100.8:443": "denied",
        }
        assert await fetch(sandbox_for(project), *wanted) == wanted


@pytest.mark.parametrize(
    ("sent", "heard"),
    [
        (f"GET https://{PUBLIC}/ HTTP/1.1\r\nHost: a", ""),
        (f"GET http://other.test?@{PUBLIC}/ HTTP/1.1\r\nHost: a", ""),
        (f"GET http://other.test\\@{PUBLIC}?q HTTP/1.1\r\nHost: other.test", "GET http://IT:80/?q"),
        (f"CONNECT other.test:443@{PUBLIC}:443 HTTP/1.1\r\nHost: other.test", "CONNECT IT:443"),
        (f"CONNECT {PUBLIC}:1 HTTP/1.1\r\nHost: a\r\n\r\nCONNECT other.test:443", "CONNECT IT:1"),
    ],
)
async def test_the_users_proxy_hears_only_the_host_that_was_checked(monkeypatch, sent, heard):
    received = bytearray()

    async def refuse_and_listen_on(stream):
        async for data in stream:
            received.extend(data)
            await stream.send_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

    network = Network((HostPattern(PUBLIC),))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        async with open_tasks() as tasks:
            serve = partial(trio.serve_tcp, refuse_and_listen_on, 0, host="127.0.0.1")
            port = (await tasks.start(serve))[0].socket.getsockname()[1]
            for name in ("http_proxy", "https_proxy"):
                monkeypatch.setenv(name, f"127.0.0.1:{port}")
            tasks.start_soon(serve_proxy, Listeners(listening, {}), network, lambda *_: None)
            async with await trio.open_tcp_stream(*listening.getsockname()) as client:
                await client.send_all(f"{sent}\r\n\r\n".encode())
                await client.send_eof()
                reply = b"".join([data async for data in client])
    assert reply.startswith((b"HTTP/1.1 4", b"HTTP/1.1 5"))
    assert b"other.test" not in received
    assert received.decode().partition(" HTTP/")[0] == heard.replace("IT", PUBLIC)


@pytest.mark.usefixtures("bubblewrap")
async def test_one_command_reaches_the_server_that_another_started(project):
    sandbox = sandbox_for(project)
    serve = (
        "import socket; server = socket.create_server(('127.0.0.1', 8000)); print(flush=True); "
        "peer = server.accept()[0]; "
        "peer.sendall(b'HTTP/1.0 200 OK\\r\\nContent-Length: 2\\r\\n\\r\\nhi');"
        "peer.makefile().read()"
    )
    argv = sandbox.confine([sys.executable, "-IS", "-c", serve])
    async with open_tasks() as tasks:
        server = await tasks.start(partial(trio.run_process, argv, stdout=-1, cwd="/", check=False))
        async with server.stdout:
            await server.stdout.receive_some()
            assert [*(await fetch(sandbox, "direct=localhost:8000")).values()] == ["hi"]
            await server.wait()
