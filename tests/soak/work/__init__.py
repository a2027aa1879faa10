"""The kinds of work that a kill round cuts into.

Each is a function of the machine, the dice and the role that will be killed. It sets the work
going, and returns a `Work`.
"""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Work:
    has_begun: Callable[[], object]
    """The delay before the kill counts from when this holds."""
    session: str | None = None
    """The session whose host or agent is the victim. Without one, the youngest is."""
    finish: Callable[[str], None] = lambda _role: None
    """Given the role that was killed, it takes the user's next step, and checks the outcome."""
    longest_delay: float = 0.6


def a_new_host(machine, dice):
    """Half of the kills come as soon as the process exists, and half wait until it is listed."""
    hosts = machine.hosts if dice.random() < 0.5 else lambda: machine.processes("host")
    before = len(hosts())
    return lambda: len(hosts()) > before
