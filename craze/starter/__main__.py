"""`python -m craze.starter [IDLE_SECONDS]`. The starter serves, and each child runs craze."""

import sys

from craze.starter.server import serve

if __name__ == "__main__" and (starter := serve(*map(float, sys.argv[1:2]))):
    from craze.starter.child import run_request, wait_for_caller

    sys.exit(run_request(wait_for_caller(starter)))
