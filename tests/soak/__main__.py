"""`python -m tests.soak FIRST ROUNDS [NAME...]`: the soak, in batches that run side by side.

A NAME such as `kills` picks `test_kills.py`. Each batch has a PID namespace of its own, so no kill
can reach another process, and nothing outlives the batch.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROUNDS_IN_A_BATCH = 50
FOLDER = Path(__file__).parent
UNSHARE = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
AS_USER = ["--map-current-user"] if os.geteuid() else []
# The shell stays as pid 1. It reaps the orphans, so their CPU time is counted too.
INIT = ["sh", "-c", '"$@"; exit', "sh"]
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--timeout=3600"]


def batches(first, rounds, names):
    for name in names:
        if name != "kills":
            yield name, range(first, first)
    for start in range(first, first + rounds, ROUNDS_IN_A_BATCH) if "kills" in names else ():
        yield "kills", range(start, min(start + ROUNDS_IN_A_BATCH, first + rounds))


def run_batch(name, seeds):
    """Print its result, and return whether it passed. A failed batch leaves its files."""
    folder, began = Path(tempfile.mkdtemp(prefix="soak-")), time.monotonic()
    pytest = [*PYTEST, f"--basetemp={folder / 'tests'}", FOLDER / f"test_{name}.py"]
    env = os.environ | {"SOAK_FIRST": str(seeds.start), "SOAK_ROUNDS": str(len(seeds))}
    with (folder / "output").open("w") as output:
        command = [*UNSHARE, *AS_USER, *INIT, *pytest]
        batch = subprocess.Popen(command, env=env, stdout=output, stderr=output)
        _, batch.returncode, usage = os.wait4(batch.pid, 0)
    said, cpu = (folder / "output").read_text(errors="replace"), usage.ru_utime + usage.ru_stime
    title = f"{name} {seeds[0]} to {seeds[-1]}" if seeds else name
    cost = f"{cpu / len(seeds):.2f} s of CPU a round" if seeds else f"{cpu:.0f} s of CPU"
    if batch.returncode:
        print(f"{said}{title}: FAILED after {time.monotonic() - began:.0f} s; see {folder}")
    else:
        print(f"{title}: {said.splitlines()[-1]}; {cost}")
        shutil.rmtree(folder)
    return not batch.returncode


def main(first, rounds, *names):
    sys.stdout.reconfigure(line_buffering=True)
    names = names or sorted(path.stem.removeprefix("test_") for path in FOLDER.glob("test_*.py"))
    # A round spends about half of its time waiting.
    with ThreadPoolExecutor(min(2 * os.cpu_count(), 8)) as pool:
        passed = [*pool.map(lambda each: run_batch(*each), batches(int(first), int(rounds), names))]
    print(f"{sum(passed)} of {len(passed)} batches passed")
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
