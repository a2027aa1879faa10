"""`python -m tests.simulation FIRST COUNT` runs one simulation for each seed of that range."""

import argparse
import gc
import os
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.simulation.catalog import SIMULATIONS, name_of
from tests.simulation.harness import MEMORY

_BATCH = 500
_LONGEST_SEED_SECONDS = 30
"""Of CPU. A loop that never waits would stop the virtual clock, and so the whole run."""


def _give_up(*_):
    raise TimeoutError("the run spins")


def _cpu_seconds():
    """With those of git, which a landing runs."""
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


def _run_seed(name, seed):
    """Locks are under `HOME`, so two seeds that shared one could hold each other up."""
    with tempfile.TemporaryDirectory(dir=MEMORY) as home:
        os.environ["HOME"] = home
        SIMULATIONS[name][0](seed)


def run_batch(only, seeds):
    """Returns the runs and the CPU seconds of each simulation, and the seeds that failed."""
    runs, seconds, failed = Counter(), Counter(), []
    gc.collect()
    gc.freeze()  # Otherwise each full collection walks every imported module.
    gc.set_threshold(50_000)
    signal.signal(signal.SIGPROF, _give_up)
    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, _LONGEST_SEED_SECONDS, _LONGEST_SEED_SECONDS)
        name, began = only or name_of(seed), _cpu_seconds()
        try:
            _run_seed(name, seed)
        except Exception:
            traceback.print_exc()
            failed.append(seed)
        runs[name] += 1
        seconds[name] += _cpu_seconds() - began
    return runs, seconds, failed


def run_range(seeds, only, workers):
    """Returns the seeds that failed. Each line of progress counts all the seeds up to there."""
    batches = [seeds[start : start + _BATCH] for start in range(0, len(seeds), _BATCH)]
    runs, seconds, failed = Counter(), Counter(), []
    with ProcessPoolExecutor(workers) as pool:
        for batch, done in zip(batches, pool.map(partial(run_batch, only), batches), strict=True):
            runs, seconds, failed = runs + done[0], seconds + done[1], failed + done[2]
            print(
                f"seeds {seeds[0]} to {batch[-1]}: {runs.total() - len(failed)} passed, "
                f"{len(failed)} failed, {1000 * seconds.total() / runs.total():.1f} ms of CPU each",
                flush=True,
            )
    for name, count in runs.items():
        print(f"{name}: {count} seeds, {1000 * seconds[name] / count:.1f} ms of CPU each")
    return failed


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation")
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--only", choices=SIMULATIONS, help="run this simulation for every seed")
    parser.add_argument("--workers", type=int, help="processes; by default, one for each core")
    given = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("CRAZE_", "XDG_"))]:
        del os.environ[name]
    failed = run_range(range(given.first, given.first + given.count), given.only, given.workers)
    if failed:
        sys.exit(f"these seeds failed: {' '.join(map(str, failed))}")


if __name__ == "__main__":
    main()
