"""The fake agent's `bench` script, as a file that any Python runs with nothing installed.

Any ACP client can drive it, so craze and its peers can be timed against the same load. It ignores
its arguments and keeps nothing on disk. `python3 -IS bench_agent.py` starts quickest.
"""

import os
import sys

if __name__ == "__main__":
    repository = os.path.realpath(__file__).rsplit("/", 3)[0]  # pathlib would slow the start
    sys.path.insert(0, repository)
    from craze.fake_agent.main import main

    sys.exit(main(["-script", "bench"]))
