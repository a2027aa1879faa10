"""Run the benchmarks: `python -m tests.bench [NAME...]`.

Each `bench_NAME.py` beside this file has `measure(world)`, which yields `Figure`s. A missed aim is
reported and is no failure, since a busy machine can cause one. A benchmark that breaks is.
"""

import argparse
import os
import platform
import sys
import traceback
from importlib import import_module
from pathlib import Path

from tests.bench import peers
from tests.bench.figures import table
from tests.bench.worlds import temporary_world


def chosen_names():
    files = sorted(Path(__file__).parent.glob("bench_*.py"))
    known = [file.stem.removeprefix("bench_") for file in files]
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no benchmark {unknown[0]!r}; there are: {', '.join(known)}")
    return names or known


def main():
    figures, broken = [], []
    names, load = chosen_names(), os.getloadavg()[0]
    if peers.WANTED:
        peers.install_peers()
    for name in names:
        print(f"measuring {name}", file=sys.stderr)
        try:
            module = import_module(f"tests.bench.bench_{name}")
            with temporary_world() as world:
                figures.extend(module.measure(world))
        except Exception:
            traceback.print_exc()
            broken.append(name)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}, load {load:.1f} at the start\n")
    print(table(figures))
    return f"these benchmarks broke: {', '.join(broken)}" if broken else 0


sys.exit(main())
