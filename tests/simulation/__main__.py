"""`python -m tests.simulation FIRST COUNT` runs that range of seeds on every core."""

import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.run import FAILED, outcome
from tests.simulation.scheduler import simulate_night
from tests.simulation.unattended import simulate_unattended

if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as home:
        os.environ["CRAZE_HOME"] = home
        with ProcessPoolExecutor() as pool:
            causes = Counter(pool.map(outcome, range(first, first + count), chunksize=50))
            tasks = sum(pool.map(simulate_night, range(first, first + count), chunksize=50))
            nights = [*pool.map(simulate_unattended, range(first, first + count), chunksize=50)]
    print(f"the unattended sessions were seen as: {dict(Counter(s for n in nights for s in n))}")
    print(f"the scheduler ran {tasks} tasks, each once")
    failed = causes.pop(FAILED, 0)
    print(f"{count - failed} of {count} seeds passed; the hosts stopped for: {dict(causes)}")
    sys.exit(bool(failed))
