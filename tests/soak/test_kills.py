"""`kill -9` at a random moment. A seed picks the work, the victim and the moment of one round."""

import os
import random
import time
from contextlib import suppress

import psutil
import pytest

from craze.system.processes import is_running
from tests.soak import checks
from tests.support.waiting import wait_until

FIRST, ROUNDS = int(os.environ.get("SOAK_FIRST", 0)), int(os.environ.get("SOAK_ROUNDS", 1000))
ROUNDS_IN_A_WORLD = 25
SEEDS = range(FIRST, FIRST + ROUNDS)
EDIT = "sh date >> notes; sleep 0.2; date > more"
VERBS = ("tick 100 2", "flood 20000", "alternate 1000", "run stubborn-child", "run tool", EDIT)


def turn(machine, dice):
    session = dice.choice((machine.fake, machine.native))
    prompt = machine.tagged(dice.choice(VERBS) if session == machine.fake else EDIT)
    waits = [] if "stubborn" in prompt else ["--wait"]
    machine.start("send", session, *waits, prompt)
    return session, lambda: machine.observer.saw(prompt.split()[0])


def queue(machine, _dice):
    prompts = [machine.tagged("tick 100 3"), machine.tagged()]
    for prompt in prompts:
        machine.start("send", machine.fake, "--wait", prompt)
    return machine.fake, lambda: machine.observer.saw(prompts[0].split()[0])


def load(machine, dice):
    machine.stop(session := dice.choice((machine.fake, machine.native)))
    through_hub, has_begun = dice.random() < 0.3, _a_new_host(machine, dice)
    machine.start(
        *["new", "--load", session] if through_hub else ["send", session, machine.tagged()]
    )
    return None, has_begun


def create(machine, dice):
    has_begun = _a_new_host(machine, dice)
    machine.start("new", *dice.choice(([], ["--wait"])), machine.tagged("tick 50 2"))
    return None, has_begun


def stop(machine, dice):
    machine.start("stop", session := dice.choice((machine.fake, machine.native)))
    return session, lambda: (machine.entry(session) or {"stopping": True}).get("stopping")


def _a_new_host(machine, dice):
    """Most of a start is imports, so half of the kills wait until the host is listed."""
    hosts = machine.hosts if dice.random() < 0.5 else lambda: machine.processes("host")
    before = len(hosts())
    return lambda: len(hosts()) > before


def victims(machine, role, session):
    """Of `session`, or else the youngest."""
    if role == "client":
        return [each.process for each in machine.commands[-1:] if each.process.poll() is None]
    if session and role == "host":
        pid = (machine.entry(session) or {}).get("pid")
        return [host for host in machine.processes(role) if host.pid == pid]
    return machine.processes(role)[-1:]


def killed(process):
    """The signal takes a moment, in which the checks would take the victim for alive."""
    with suppress(psutil.NoSuchProcess):
        process.kill()
        wait_until(lambda: not is_running(process.pid), "the victim to die")
        return True


def play(machine, seed):
    dice = random.Random(seed)
    work = dice.choice((turn, turn, turn, queue, load, create, stop))
    role = dice.choice(("host", "host", "hub", "agent", "client"))
    delay = 0.001 * 600 ** dice.random()
    print(f"seed {seed}: {work.__name__}; the {role} is killed {delay:.3f} s into it")
    session, has_begun = work(machine, dice)
    command = machine.commands[-1].process
    wait_until(lambda: has_begun() or command.poll() is not None, "the work to begin")
    time.sleep(delay)
    if not any(map(killed, victims(machine, role, session))):
        print("  it had gone by then, so the hub is killed")
        killed(machine.hub())
    checks.check_all(machine)


@pytest.mark.parametrize("first", SEEDS[::ROUNDS_IN_A_WORLD])
def test_kills(machine, first):
    for seed in range(first, min(first + ROUNDS_IN_A_WORLD, SEEDS.stop)):
        try:
            play(machine, seed)
        except Exception as error:
            error.add_note(
                f"seed {seed} failed: make soak SEEDS=0 FIRST={seed} ROUNDS=1 ARGS=-kkills"
            )
            raise
    checks.every_saved_session_loads(machine)
