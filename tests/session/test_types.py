"""mypy rejects the mistakes that the session's typed messages are meant to rule out."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PLANTED = "tests/session/planted_mistakes.py"
# mypy reads only these, and skips what they import, which keeps a run without a cache short.
DEFINITIONS = [
    "actors",
    "protocol/codec.py",
    "protocol/frozen.py",
    "protocol/control",
    *(f"craze/session/{name}.py" for name in ("actor", "agent_calls", "messages", "turns")),
]


def test_mypy_rejects_each_planted_mistake_and_nothing_else(tmp_path):
    command = [sys.executable, "-m", "mypy", "--follow-imports=skip", f"--cache-dir={tmp_path}"]
    ran = subprocess.run(
        [*command, PLANTED, *DEFINITIONS], cwd=ROOT, capture_output=True, text=True
    )
    errors = re.findall(rf"^{PLANTED}:(\d+): error: .*\[([\w-]+)\]$", ran.stdout, re.MULTILINE)
    planted = {
        (str(number), marked[1])
        for number, line in enumerate((ROOT / PLANTED).read_text().splitlines(), 1)
        if (marked := re.search(r"# rejected: (\S+)$", line))
    }
    assert planted
    assert set(errors) == planted, ran.stdout + ran.stderr
