"""`python -m tests.soak FIRST ROUNDS [NAME...]`: the soak, in batches that run side by side.

A NAME such as `kills` picks `test_kills.py`. Each batch has a PID namespace of its own, so no kill
can reach another process, and nothing outlives the batch.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROUNDS_IN_A_BATCH = 50
FOLDER = Path(__file__).parent
UNSHARE = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
AS_USER = ["--map-current-user"] if os.geteuid() else []
# The shell stays as pid 1. It reaps the orphans, which would else stay as zombies.
INIT = ["sh", "-c", '"$@"; exit', "sh"]
PYTEST = [
    sys.executable,
    "-m",
    "pytest",
    "-qraP",
    "--tb=short",
    "-p",
    "no:cacheprovider",
    "--timeout=3600",
]


def batches(first, rounds, names):
    for name in names:
        if name != "kills":
            yield name, range(first, first)
    for start in range(first, first + rounds, ROUNDS_IN_A_BATCH) if "kills" in names else ():
        yield "kills", range(start, min(start + ROUNDS_IN_A_BATCH, first + rounds))


def run_batch(name, seeds):
    """Print its result, and return its exit code and output. A failed batch leaves its files."""
    folder = tempfile.mkdtemp(prefix="soak-")
    done = subprocess.run(
        [*UNSHARE, *AS_USER, *INIT, *PYTEST, f"--basetemp={folder}", FOLDER / f"test_{name}.py"],
        env=os.environ | {"SOAK_FIRST": str(seeds.start), "SOAK_ROUNDS": str(len(seeds))},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    title = f"{name} {seeds[0]} to {seeds[-1]}" if seeds else name
    if done.returncode:
        print(f"{done.stdout}{title}: FAILED; its files are in {folder}")
    else:
        print(f"{title}: {done.stdout.splitlines()[-1]}")
        shutil.rmtree(folder)
    return done


def main(first, rounds, *names):
    sys.stdout.reconfigure(line_buffering=True)
    names = names or sorted(path.stem.removeprefix("test_") for path in FOLDER.glob("test_*.py"))
    # A round spends about half of its time waiting.
    with ThreadPoolExecutor(min(2 * os.cpu_count(), 8)) as pool:
        results = [
            *pool.map(lambda each: run_batch(*each), batches(int(first), int(rounds), names))
        ]
    passed = [each.stdout for each in results if not each.returncode]
    print(f"{len(passed)} of {len(results)} batches passed")
    for label in ("work", "victim"):
        if counts := Counter(re.findall(rf"^  {label}: (\w+)$", "".join(passed), re.M)):
            print(f"{counts.total()} rounds, by {label}: {dict(counts.most_common())}")
    return len(passed) < len(results)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
