"""What a script waits for when it hands a prompt to a session."""

import sys

from tests.bench.figures import Figure
from tests.bench.hosted import new_host
from tests.bench.measuring import FLOOR, paired_medians, timing
from tests.bench.peers import shared_agent


def measure(world):
    shared_agent(world)
    session = new_host(world).craze_session_id
    warm, cold, floor = paired_medians(
        timing(world, "craze", "send", session, "--wait", "hi", expect="echo: hi"),
        timing(world, "craze", "new", "--wait", "hi", expect="echo: hi"),
        timing(world, sys.executable, "-c", FLOOR),
    )
    for name, value in (("warm send --wait", warm), ("cold new --wait", cold)):
        yield Figure(name, value, "s", baseline=floor, against="imports")
