"""What a session of a pool costs: make test-cluster ARGS="-s -o python_files=cost.py"."""

import time

import psutil

from craze.store.hub_record import read_hub_record
from craze.store.turn_results import ResultStore

MORE = 4
MIB = 1024**2


def _memory(processes):
    """What each has of its own, since a program's shared pages are paid for once."""
    return sum(each.memory_full_info().uss for each in processes) / MIB


def _cpu(hub):
    return sum(hub.cpu_times()[:4])


def test_cost(cluster):
    cluster.configure(cpu=100, idle="1h")

    def finish(session, turns):
        cluster.until(lambda: ResultStore(session).state().count == turns, "a turn to come home")

    def add():
        finish(session := cluster.new("--pool=farm", "sh echo 1 > a"), 1)
        return session

    first = add()
    hub = psutil.Process(read_hub_record().pid)
    time.sleep(5)
    memory, files, cpu = _memory([hub]), hub.num_fds(), _cpu(hub)
    sessions = [add() for _ in range(MORE)]
    time.sleep(5)
    print(f"\na start and one turn: {(_cpu(hub) - cpu) / MORE:.2f} s of CPU")
    print(f"the hub: {(_memory([hub]) - memory) / MORE:.2f} MiB")
    print(f"open files: {(hub.num_fds() - files) / MORE:.1f}")
    links = [each for each in hub.children() if "bridge" in " ".join(each.cmdline())]
    print(f"a link: {_memory(links) / len(links):.1f} MiB, {links[0].num_threads()} threads")
    job = cluster.job_of(first)
    inside = [p for p in psutil.process_iter(["environ"]) if job in str(p.info["environ"])]
    inside = [each for each in inside if each.name() != "nomad"]
    print(f"inside a job: {_memory(inside):.0f} MiB, in {len(inside)} processes")

    cpu = _cpu(hub)
    for session in sessions:
        cluster.craze("send", session, "--wait", "sh echo 2 >> a")
        finish(session, 2)
    time.sleep(5)
    print(f"a turn: {(_cpu(hub) - cpu) / MORE:.2f} s of CPU")
    assert len(links) == len(cluster.jobs()) == MORE + 1
