"""The native agent's own cost for a step as its history grows, and its memory under a flood.

A step is a 1 KiB `read` under `craze prompt`, against a model server on loopback. Its cost is
craze's processor time over 50 steps, divided by 50. Memory is the peak PSS of a run whose one
command prints that much. A host's memory is its highest PSS in the 50 requests up to that number.
"""

import json

import psutil

from tests.bench.figures import Figure
from tests.bench.measuring import pss_mib, watching_pss
from tests.support import model_streams
from tests.support.model_server import APIS, Call, ModelServer, Reply

TURNS, STEPS_IN_A_TURN, SAMPLE = 6, 180, 50
PROMPT = ("craze", "prompt", "--provider", "native", "go")


class Meter(ModelServer):
    """Notes craze's processor time at each request. It checks none, which would take minutes."""

    def __init__(self):
        super().__init__()
        self.process, self.cpu, self._first = None, [], None

    def _reply_to(self, api, path, headers, raw):
        self._first = self._first or json.loads(raw)
        self.cpu.append(sum(self.process.cpu_times()[:2]))
        read = Call("read", {"filePath": "page", "limit": 100 + len(self.cpu)})
        reply = Reply("Reading.", [read] if len(self.cpu) % STEPS_IN_A_TURN else [])
        return reply, list(model_streams.STREAMS[api](self._completed(reply), self._first))

    def seconds_a_step(self, history):
        return (self.cpu[history + SAMPLE] - self.cpu[history]) / SAMPLE


def measure(world):
    (world.workspace / "page").write_text(("x" * 50 + "\n") * 20)
    for api in APIS:
        with Meter() as meter:
            env = meter.configure(world.craze_home, api)
            run = world.start(*PROMPT, *["--follow-up", "more"] * (TURNS - 1), env=env)
            meter.process = psutil.Process(run.pid)
            assert run.process.wait(600) == 0, run.stderr
        early, late = meter.seconds_a_step(10), meter.seconds_a_step(1000)
        yield Figure(f"native, {api}: a step after 10", early, "s", under=0.02)
        name = f"native, {api}: a step after 1,000"
        yield Figure(name, late, "s", baseline=early, against="after 10", under=0.02)
    few, many = host_memory(world)
    yield Figure("native: a host after 100 requests", few, "MiB")
    name = "native: a host after 1,000 requests"
    yield Figure(name, many, "MiB", baseline=few, against="after 100", ratio_under=1.5)
    small, large = (peak_memory(world, size) for size in (10**6, 10**9))
    name = "native: memory under 1 GB of output"
    yield Figure(name, large, "MiB", baseline=small, against="1 MB", ratio_under=1.2)


class HostMeter(Meter):
    def __init__(self, world):
        super().__init__()
        self._world, self.memory = world, []

    def _reply_to(self, *request):
        self.process = self.process or self._world.processes(" serve ")[0]
        self.memory.append(pss_mib([self.process]))
        return super()._reply_to(*request)


def host_memory(world):
    with HostMeter(world) as meter:
        meter.configure(world.craze_home)
        first = world.start("craze", "new", "--wait", "--json", "--provider", "native", "go")
        assert first.process.wait(600) == 0, first.stderr
        session = json.loads(first.stdout)["session"]
        for _ in range(TURNS - 1):
            run = world.start("craze", "send", "--wait", session, "more")
            assert run.process.wait(600) == 0, run.stderr
        world.run("craze", "stop", session)
    return (max(meter.memory[requests - SAMPLE : requests]) for requests in (100, 1000))


def peak_memory(world, size):
    with ModelServer() as server:
        command = f"yes {'y' * 79} | head -c {size}; echo; echo over; sleep 0.2"
        server.script(Reply(calls=[Call("bash", {"command": command})]), Reply("Done."))
        run = world.start(*PROMPT, env=server.configure(world.craze_home))
        with watching_pss([psutil.Process(run.pid)]) as samples:
            assert run.process.wait(600) == 0, run.stderr
        assert server.requests[1].texts("result")[0].endswith("over")
    return max(samples)
