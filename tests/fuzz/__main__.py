"""`python -m tests.fuzz SECONDS [TARGET...]` runs each target under atheris for that long.

`python -m tests.fuzz TARGET FILE` runs one input that an earlier run has saved.
"""

import subprocess
import sys
from pathlib import Path

FOUND = Path(".fuzz")
LIMITS = ("-max_len=256", "-timeout=30", "-rss_limit_mb=1024", "-verbosity=0")


def fuzz(name, *arguments):
    import atheris

    with atheris.instrument_imports(include=["craze", "protocol"]):
        from tests.fuzz.targets import TARGETS
    atheris.Setup([name, *arguments], TARGETS[name])
    atheris.Fuzz()


def fuzz_each(seconds, names):
    """In a process each, since libFuzzer exits when it is done."""
    from tests.fuzz.targets import TARGETS

    failed = []
    for name in names or TARGETS:
        (corpus := FOUND / name).mkdir(parents=True, exist_ok=True)
        options = f"-max_total_time={seconds}", f"-artifact_prefix={corpus}-", *LIMITS
        command = [sys.executable, "-m", "tests.fuzz", name, corpus, *options]
        done = subprocess.run([*command, "-print_final_stats=1"], capture_output=True, text=True)
        if done.returncode:
            failed.append(name)
            print(f"{name} FAILED\n{done.stdout[-4000:]}{done.stderr[-700:]}", flush=True)
        else:
            runs = done.stderr.partition("number_of_executed_units:")[2].split()[0]
            print(f"{name}: {runs} inputs passed", flush=True)
    return f"failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    first, *rest = sys.argv[1:]
    sys.exit(fuzz_each(first, rest) if first.isdigit() else fuzz(first, *rest))
