"""`python -m tests.fuzz SECONDS [TARGET...]` runs each target under atheris for that long.

`python -m tests.fuzz TARGET FILE` runs one input that an earlier run has saved.
"""

import multiprocessing
import os
import sys
from pathlib import Path

import atheris

FOUND = Path(".fuzz")
LIMITS = ("-max_len=256", "-timeout=30", "-rss_limit_mb=1024", "-verbosity=0")


def fuzz(target, *arguments):
    atheris.Setup([target.__name__, *arguments], target)
    atheris.Fuzz()


def fuzz_for(seconds, target, log):
    (corpus := FOUND / target.__name__).mkdir(exist_ok=True)
    for descriptor in (1, 2):
        os.dup2(log.fileno(), descriptor)
    options = f"-max_total_time={seconds}", f"-artifact_prefix={corpus}-", "-print_final_stats=1"
    fuzz(target, str(corpus), *options, "-len_control=20", *LIMITS)


def fuzz_each(seconds, targets):
    """In a process each, since libFuzzer exits when it is done. A fork needs no slow imports."""
    FOUND.mkdir(exist_ok=True)
    failed = []
    for target in targets:
        path = FOUND / f"{(name := target.__name__)}.log"
        with path.open("w") as log:
            forking = multiprocessing.get_context("fork")
            (child := forking.Process(target=fuzz_for, args=(seconds, target, log))).start()
            child.join()
        printed = path.read_text(errors="replace")
        if child.exitcode:
            failed.append(name)
            print(f"{name} FAILED\n{printed[-4000:]}", flush=True)
        else:
            runs = printed.partition("number_of_executed_units:")[2].split()[0]
            print(f"{name}: {runs} inputs passed", flush=True)
    return f"failed: {', '.join(failed)}" if failed else 0


def main(first, *rest):
    with atheris.instrument_imports(include=["craze", "protocol"]):  # Some come only on first use.
        from tests.fuzz.targets import TARGETS

        if first.isdigit():
            return fuzz_each(first, [TARGETS[name] for name in rest or TARGETS])
        return fuzz(TARGETS[first], *rest)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
