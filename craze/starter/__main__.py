"""`python -m craze.starter [IDLE_SECONDS]`. The starter serves, and each child runs craze."""

import sys

from craze.starter.server import serve

if __name__ == "__main__" and (connection := serve(*map(float, sys.argv[1:2]))):
    from craze.starter.child import run_request

    sys.exit(run_request(connection))
