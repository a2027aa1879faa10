"""craze beside acpx, with the same agent. It measures nothing without `BENCH_PEERS=1`."""

import json
import statistics
import subprocess
from functools import partial

from tests.bench.figures import Figure
from tests.bench.hosted import chunk_latency, end_hosts, have_hosts, idle_mib, new_host, tick_delays
from tests.bench.measuring import paired_medians, pss_mib, timing
from tests.bench.peers import ACPX_COMMAND, WANTED, shared_agent

SESSIONS = 20
FLOOD = "flood 100000"


def measure(world):
    if not WANTED:
        return
    acpx = (*ACPX_COMMAND, "--agent", shared_agent(world))
    entry = new_host(world)
    send = ("craze", "send", entry.craze_session_id, "--wait")
    assert world.run(*acpx, "sessions", "new").returncode == 0

    def race(name, ours, theirs, aim, *, expect="echo: hi", runs=9):
        samplers = (
            timing(world, *ours, expect=expect),
            timing(world, *acpx, *theirs, expect=expect),
        )
        value, baseline = paired_medians(*samplers, runs=runs)
        against = " ".join(("acpx", *theirs[: -1 if expect else None]))
        return Figure(name, value, "s", baseline=baseline, against=against, ratio_under=aim)

    yield race("one-shot prompt", ("craze", "prompt", "hi"), ("exec", "hi"), 0.35)
    yield race("warm send --wait", (*send, "hi"), ("prompt", "hi"), 0.06)
    latencies = partial(chunk_latency, entry), partial(acpx_latency, world, acpx)
    ours, theirs = paired_medians(*latencies, runs=3)
    yield Figure("chunk latency, p50", ours, "s", baseline=theirs, against="acpx", ratio_under=1)
    yield race("cold new --wait", ("craze", "new", "--wait", "hi"), ("exec", "hi"), 0.25)

    hosts = have_hosts(world, SESSIONS)
    for number in range(1, SESSIONS):
        assert world.run(*acpx, "sessions", "new", "--name", f"s{number}").returncode == 0
        assert world.run(*acpx, "prompt", "--session", f"s{number}", "hi").returncode == 0
    owners = world.processes("__queue-owner")
    assert len(owners) == len(hosts) == SESSIONS
    ours, theirs = idle_mib(world, hosts), pss_mib(owners) / SESSIONS
    name = f"idle host, each of {SESSIONS}, the starter included"
    yield Figure(name, ours, "MiB", baseline=theirs, against="acpx", under=12)
    listing = ("sessions", "list", "--local")
    for command in (("craze", "ps"), (*acpx, *listing)):
        assert len(world.run(*command).stdout.splitlines()) >= SESSIONS
    yield race(f"ps, {SESSIONS} sessions", ("craze", "ps"), listing, 0.15, expect="")

    # Once, on sessions with one short turn: a warm-up would leave each a long history to carry.
    fresh = new_host(world).craze_session_id
    ours = timing(world, "craze", "send", fresh, "--wait", FLOOD, expect="99999")
    theirs = timing(world, *acpx, "prompt", "--session", "s1", FLOOD, expect="99999")
    name = f"send --wait, {FLOOD}"
    yield Figure(name, ours(), "s", baseline=theirs(), against="acpx prompt", ratio_under=0.06)
    end_hosts(world)


def acpx_latency(world, acpx):
    command, delays = [*acpx, "--format", "json", "prompt", "tick 200 10"], []
    options = {"env": world.environment(), "cwd": world.workspace, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as client:
        for line in client.stdout:
            if b"agent_message_chunk" in line:
                delays += tick_delays(json.loads(line)["params"]["update"]["content"]["text"])
    assert len(delays) == 200
    return statistics.median(delays)
