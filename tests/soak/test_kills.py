"""`kill -9` at a random moment. A seed picks the work, the victim and the moment of one round."""

import os
import random
import time

import pytest

from tests.soak import checks
from tests.soak.machine import killed
from tests.soak.work import landing, sessions, stored, web

FIRST, ROUNDS = int(os.environ.get("SOAK_FIRST", 0)), int(os.environ.get("SOAK_ROUNDS", 1000))
ROUNDS_IN_A_WORLD = 25
SEEDS = range(FIRST, FIRST + ROUNDS)
SERVERS = ("host", "host", "host", "hub", "hub", "agent", "agent", "starter")
COMMAND = ("client", "forked")
WORK = (
    # How often, the work, and the roles that may be killed in it.
    (5, sessions.turn, SERVERS + COMMAND),
    (2, sessions.queue, SERVERS + COMMAND),
    (2, sessions.load, SERVERS + COMMAND),
    (2, sessions.create, SERVERS + COMMAND),
    (1, sessions.stop, SERVERS + COMMAND),
    (2, landing.land, ("landing", "landing", "landing", "client", "host", "starter")),
    (2, stored.after, (*SERVERS, "hub")),
    (1, stored.limit, SERVERS),
    (1, stored.recover, SERVERS + COMMAND),
    (2, web.web_prompt, ("web", "web", "web", "host", "hub", "agent", "starter")),
)


def victims(machine, role, session):
    """Of `session`, or else the youngest."""
    callers = [each.process for each in machine.commands[-1:] if each.process.poll() is None]
    match role:
        case "client":
            return callers
        case "forked":
            return [each for caller in callers for each in machine.forked_for(caller)]
        case "landing":
            return victims(machine, "forked", session) or callers
        case "starter":
            return filter(None, [machine.world.starter()])
        case "web":
            return [machine.web.server.process]
    found = machine.processes(role)
    if session and role in ("host", "agent"):
        family = machine.family_of(session)
        found = [each for each in found if each in family]
    return found[-1:]


def await_moment(machine, work, dice):
    """It looks more often than `wait_until`, which could miss a whole step of the work."""
    commands = [each.process for each in machine.commands[-1:] if each.process.returncode is None]
    give_up = time.monotonic() + stored.PATIENCE
    while not (work.has_begun() or any(each.poll() is not None for each in commands)):
        assert time.monotonic() < give_up, "the work did not begin"
        time.sleep(0.005)
    time.sleep(0.001 * (1000 * work.longest_delay) ** dice.random())


def play(machine, seed):
    dice = random.Random(seed)
    [(_, begin, roles)] = dice.choices(WORK, [weight for weight, *_ in WORK])
    role = dice.choice(roles)
    print(f"seed {seed}\n  work: {begin.__name__}")
    await_moment(machine, work := begin(machine, dice, role), dice)
    if not any(map(killed, victims(machine, role, work.session))):
        print(f"  there was no {role} by then")
        killed(machine.hub())
        role = "hub"
    print(f"  victim: {role}")
    commands = [*machine.commands]
    work.finish(role)
    checks.check_all(machine)
    for done in (each.finish() for each in commands if role == "starter"):
        assert done.returncode == 0, f"the starter's death failed a command: {done}"
    machine.starter()  # If it was killed, the next command must bring another.


@pytest.mark.parametrize("first", SEEDS[::ROUNDS_IN_A_WORLD])
def test_kills(machine, first):
    for seed in range(first, min(first + ROUNDS_IN_A_WORLD, SEEDS.stop)):
        try:
            play(machine, seed)
        except Exception as error:
            error.add_note(
                f"seed {seed} failed: make soak SEEDS=0 FIRST={seed} ROUNDS=1 ARGS=kills"
            )
            raise
    checks.every_saved_session_loads(machine)
