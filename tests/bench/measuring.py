"""Measure time and memory so that the machine's mood cancels out."""

import statistics
import threading
import time
from contextlib import contextmanager, suppress

import psutil

FLOOR = "import trio, cattrs, cyclopts"
"""What no command of craze's can be quicker than. Tables call it "imports"."""


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def timing(world, *command, expect="", **options):
    """A sampler of the seconds that a command takes. It must succeed and print `expect`."""

    def run():
        done = world.run(*command, **options)
        assert done.returncode == 0, f"{command} exited {done.returncode}: {done.stderr}"
        assert expect in done.stdout, f"{command} did not print {expect!r}"

    return lambda: seconds(run)


def paired_medians(*samplers, runs=9):
    """The median of each sampler's results, after one run to warm up.

    They take turns, in an order that flips each round, so a change of load hits them alike.
    """
    series = [(sampler, []) for sampler in samplers]
    for number in range(runs + 1):
        for sampler, samples in reversed(series) if number % 2 else series:
            samples.append(sampler())
    return [statistics.median(samples[1:]) for _, samples in series]


def pss_mib(processes):
    """Their memory, each shared page split among its users. Off Linux, private pages only."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.uss)
    return total / 2**20


@contextmanager
def watching_pss(processes, every=0.05):
    """Yield a list that fills with samples of `pss_mib` while the block runs; take its `max`."""
    samples, over = [pss_mib(processes)], threading.Event()

    def watch():
        while not over.wait(every):
            samples.append(pss_mib(processes))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        over.set()
        watcher.join()
        samples.append(pss_mib(processes))
