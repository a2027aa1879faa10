"""Many connections at once through the sandbox's proxy, to servers that behave badly.

The proxy and its rules are real. TCP, DNS, the clients, the servers and the user's own proxy are
models. Each visit has a port of its own, which tells whose a lookup or a connection is.
"""

import re
from contextlib import closing, suppress
from unittest.mock import patch

import trio

from actors import open_tasks
from craze.store.host_patterns import HostPattern
from craze.workspace.sandbox.network import Network
from craze.workspace.sandbox.proxy import Listeners, serve_proxy
from tests.simulation.harness import simulation
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.tcp import OWN_ADDRESS, connected_ends, modelled_network, read_head, refused
from tests.support.scheduling import run_seeded

LISTED, UNLISTED = ["ok.test", "a.sub.test"], ["sub.test", "notsub.test", "localhost"]
FAR, OWN = ["198.51.100.1", "198.51.100.2", "2001:db8::1"], ["127.0.0.1", OWN_ADDRESS]
USERS_PROXY = "proxy.test"
HEALTHY = ("talks", "answers")
_BRISK_SECONDS = 150
"""No healthy visit takes longer, whatever the others do."""
_SETTLED_SECONDS = 1000


class Party:
    """A client or a server. One that `answers` hears the other out first, and the rest do not."""

    def __init__(self, rng, data, manner):
        self._rng, self.data, self.manner = rng, data, manner
        self.sent = self.got = b""
        self.saw_end = False

    async def converse(self, stream):
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            if self.manner == "answers":
                await self._listen(stream)
            async with trio.open_nursery() as tasks:
                if self.manner not in ("answers", "stalls"):
                    tasks.start_soon(self._listen, stream)
                tasks.start_soon(self._speak, stream)

    async def _listen(self, stream):
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            while data := await stream.receive_some():
                self.got += data
                await self._rng.pause()
            self.saw_end = True

    async def _speak(self, stream):
        rng, is_healthy = self._rng, self.manner in HEALTHY
        with suppress(trio.BrokenResourceError):
            while len(self.sent) < len(self.data) and (is_healthy or rng.chance(0.6)):
                await rng.pause()
                piece = self.data[len(self.sent) :][: rng.randint(100, 900)]
                await stream.send_all(piece)
                self.sent += piece
        if is_healthy:
            await stream.send_eof()
        elif self.manner in ("leaves", "resets"):
            stream.close(reset=self.manner == "resets")
        else:
            await trio.sleep_forever()


class Visit:
    def __init__(self, rng, port, is_open):
        self.port, self.way = port, rng.choice(["tunnel", "tunnel", "plain", "forwarded"])
        self.host = "localhost" if self.way == "forwarded" else rng.choice(LISTED * 3 + UNLISTED)
        self.is_listed_with_port = self.way == "forwarded" or rng.chance(0.15)
        self.is_listed = self.is_listed_with_port or (
            self.host != "localhost" if is_open else self.host in LISTED
        )
        faults = ["leaves", "resets", "hangs", "stalls"]
        self.client = Party(rng, _payload(rng), rng.choice(["talks"] * 7 + faults))
        self.download, self.manner = _payload(rng), rng.choice([*HEALTHY * 4, *faults])
        self.servers, self.ends, self.addresses = [], [], None
        self.status, self.took = None, _SETTLED_SECONDS

    @property
    def is_denied(self):
        is_here = any(address in OWN for address in self.addresses or ())
        return not self.is_listed or (is_here and not self.is_listed_with_port)


def _payload(rng):
    return rng.randbytes(rng.few(1, 4000))


class Listener:
    """Stands for a listening socket, and for the `trio.SocketListener` that is made of it."""

    def __init__(self, rng):
        self._rng = rng
        self.arrivals, self._backlog = trio.open_memory_channel(100)

    def dup(self):
        return self

    async def accept(self):
        if self._rng.chance(0.05):
            await trio.lowlevel.checkpoint()
            raise OSError("too many open files")
        return await self._backlog.receive()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for _ in range(self._backlog.statistics().current_buffer_used):
            self._backlog.receive_nowait().close(reset=True)


class World:
    def __init__(self, rng):
        self.rng, is_open = rng, rng.chance(0.2)
        self.visits = {port: Visit(rng, port, is_open) for port in range(1000, rng.few(1002, 1030))}
        hosts = ["*"] if is_open else ["ok.test", "*.sub.test"]
        hosts += [f"{v.host}:{v.port}" for v in self.visits.values() if v.is_listed_with_port]
        self.network = Network(tuple(map(HostPattern.parse, hosts)))
        self.denials, self.ends = [], []

    async def run(self):
        forwarded = {port: Listener(self.rng) for port in self.network.local_ports}
        self._listeners = Listeners(Listener(self.rng), forwarded)
        is_stopped_early = self.rng.chance(0.15)
        async with open_tasks() as self._outside:
            async with open_tasks() as host:
                host.start_soon(serve_proxy, self._listeners, self.network, self._on_denied)
                for visit in self.visits.values():
                    self._outside.start_soon(self._visit, visit)
                await trio.sleep(self.rng.randrange(6) if is_stopped_early else _SETTLED_SECONDS)
                await self.rng.pause()
                for visit in () if is_stopped_early else self.visits.values():
                    self._check_settled(visit)
                self._listeners = None
            await trio.sleep(_BRISK_SECONDS)
            assert all(end.is_closed for end in self.ends), "a stream outlived the proxy"
        for visit in self.visits.values():
            _check_bytes(visit)

    def look_up(self, name, port):
        """Each lookup has a new answer, which may be this machine."""
        visit, rng = self.visits[port], self.rng
        assert visit.is_listed, "a name that is not listed was looked up"
        found = rng.sample(FAR, rng.choice([0, 1, 1, 1, 2, 2, 3])) + OWN * rng.chance(0.1)
        visit.addresses = OWN[:1] if name == "localhost" else rng.sample(found, len(found))
        return visit.addresses

    async def dial(self, host, port):
        visit = self.visits.get(port)
        if visit and visit.way != "forwarded":
            assert not visit.is_denied, "a denied host was reached"
            assert host in visit.addresses, "an address was dialled without a check"
        await self.rng.pause()
        if self.rng.chance(0.1):
            raise refused()
        if self.rng.chance(0.1):  # The kernel gives up at last.
            await trio.sleep(127)
            raise TimeoutError
        near, far = connected_ends()
        self.ends.append(near)
        self._outside.start_soon(self._serve, far, visit)
        return near

    def _on_denied(self, wanted, _why):
        self.denials.append(wanted.port)

    async def _visit(self, visit):
        await self.rng.pause()
        if not (listeners := self._listeners):
            return
        (near, far), began = connected_ends(), trio.current_time()
        visit.ends.append(far)
        self.ends.append(far)
        listener = listeners.forwarded[visit.port] if visit.way == "forwarded" else listeners.proxy
        listener.arrivals.send_nowait(far)
        with closing(near), suppress(trio.BrokenResourceError):
            if visit.way == "forwarded" or await self._ask(near, visit):
                await visit.client.converse(near)
        visit.took = trio.current_time() - began
        if visit.way == "plain" and visit.client.got.startswith(b"HTTP/1.1 "):
            visit.status, visit.client.got = visit.client.got[9:12].decode(), b""

    async def _ask(self, stream, visit):
        """Send a request's head in two pieces, and say whether to go on."""
        target = f"{visit.host}:{visit.port}"
        line = f"CONNECT {target}" if visit.way == "tunnel" else f"POST http://{target}/"
        head = f"{line} HTTP/1.1\r\nHost: ok.test\r\n\r\n".encode()
        await stream.send_all(head[: (cut := self.rng.randrange(len(head)))])
        await self.rng.pause()
        if visit.client.manner not in HEALTHY and self.rng.chance(0.2):
            await trio.sleep(self.rng.choice([0, 2 * _BRISK_SECONDS]))
            return False
        await stream.send_all(head[cut:])
        if visit.way == "plain":
            return True
        answer, visit.client.got = await read_head(stream)
        if (status := answer[9:12]) != "200":
            visit.status, visit.client.got = status, b""
        return status == "200"

    async def _serve(self, stream, visit):
        """Be a visit's server, or with no visit the user's proxy and the server behind it."""
        with closing(stream), suppress(trio.BrokenResourceError):
            head, early = "", b""
            if not visit or visit.way == "plain":
                head, early = await read_head(stream)
                if not head:
                    return
                visit = self.visits[int(re.search(r"\nHost: \S+:(\d+)", head)[1])]
                assert not visit.is_denied, "a denied host was reached"
            if head.startswith("CONNECT"):
                if self.rng.chance(0.2):
                    await trio.sleep(self.rng.choice([0, 2 * _BRISK_SECONDS]))
                    await stream.send_all(self.rng.choice([b"HTTP/1.1 503 No\r\n\r\n", b""]))
                    stream.close(reset=self.rng.chance(0.5))
                    return
                await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
            visit.servers.append(server := Party(self.rng, visit.download, visit.manner))
            visit.ends.append(stream.peer)
            server.got = early
            await server.converse(stream)

    def _check_settled(self, visit):
        client, reports = visit.client, self.denials.count(visit.port)
        assert reports <= visit.is_denied, "a false denial was reported"
        if client.manner in HEALTHY and visit.is_denied:
            assert (visit.status, reports) == ("403", 1), "a denial was not reported"
        elif client.manner in HEALTHY and not visit.servers:
            is_told = visit.way == "forwarded" or visit.status in ("502", "504")
            assert is_told, "a client was not told that its server cannot be reached"
        elif client.manner in HEALTHY and visit.manner in HEALTHY:
            assert visit.took < _BRISK_SECONDS, "a healthy connection was held up"
            is_whole = client.got == visit.download and client.saw_end
            assert is_whole, "a download was not whole"
            assert client.data in [each.got for each in visit.servers], "an upload was not whole"
        # Behind bytes that a stalled party does not take, nobody can see the other's end.
        manners = {client.manner, visit.manner}
        if "stalls" not in manners and not manners <= {"hangs", "answers"}:
            is_left = visit.servers and not all(end.is_closed for end in visit.ends)
            assert not is_left, "a connection that one side had ended was kept for ever"


def _check_bytes(visit):
    for server in visit.servers:
        for one, other in ((visit.client, server), (server, visit.client)):
            assert other.data.startswith(one.got), "bytes were changed, or were another's"
    for server in (each for each in visit.servers if each.got):
        for one, other in ((visit.client, server), (server, visit.client)):
            is_cut = len(one.got) < len(other.sent) or other.manner not in (*HEALTHY, "leaves")
            assert not (one.saw_end and is_cut), "a cut looked like a proper end"


def simulate_proxy(seed):
    """Returns the visits."""
    world = World(rng := SeededRandom(seed))
    proxies = {"all": f"http://{USERS_PROXY}:3128"} if rng.chance(0.2) else {}
    with (
        simulation("sandbox_proxy", seed),
        modelled_network(world.look_up, world.dial, proxies),
        patch.object(trio.socket, "from_stdlib_socket", lambda listener: listener),
        patch.object(trio, "SocketListener", lambda listener: listener),
    ):
        run_seeded(seed, world.run)
    return list(world.visits.values())
