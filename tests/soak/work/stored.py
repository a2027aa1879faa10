"""Work that waits on disk: for another session, for a usage limit to reset, or for `recover`."""

import json

from craze.client.dependencies import read_turns
from craze.store.deferred import DeferredStore, limit_id
from craze.store.holds import saved_hold
from tests.soak import checks
from tests.soak.machine import killed
from tests.soak.work import Work, a_new_host
from tests.support.waiting import DEADLINE, wait_until

# The hub looks at a start or a reload again up to a minute after its host was killed. So does a
# session whose limit had reset by the time that it read of it.
PATIENCE = 60 + DEADLINE
SHORT = "tick 50 2"


def after(machine, dice, _role):
    gate, prompt = machine.world.fifo(machine.tagged()), machine.tagged(SHORT)
    machine.prompt(machine.fake, machine.tagged(f"hold {gate}"))
    done = machine.run("new", "--after", machine.fake, "--json", prompt)
    assert done.returncode == 0, done.stderr
    session = json.loads(done.stdout)["session"]
    at_once, has_a_host = dice.random() < 0.3, a_new_host(machine, dice)
    machine.world.release(gate)

    def finish(role):
        if at_once and role in ("host", "agent"):  # The turn that it waits for may have failed.
            checks.sessions_work(machine, [machine.fake])
            role = "another session's"
        is_cut_off = role == "host" and _recover_if_cut_off(machine, session)
        runs_once(machine, session, lambda: machine.times_heard(prompt), role, is_cut_off)

    return Work(lambda: at_once or has_a_host(), machine.fake if at_once else None, finish)


def limit(machine, dice, role):
    session, prompt = machine.fake, machine.tagged(f"limit 2 @resumed {SHORT}")
    machine.prompt(session, prompt)

    def is_stored():
        return DeferredStore().find(limit_id(session)) or has_gone_on()

    def has_gone_on():
        return machine.times_quoted(prompt)

    def finish(role):
        is_cut_off = role == "host" and _recover_if_cut_off(machine, session)
        runs_once(machine, session, has_gone_on, role, is_cut_off)

    has_begun = dice.choice((lambda: machine.times_heard(prompt), is_stored, has_gone_on))
    if dice.random() < 0.5 and role in ("hub", "starter"):  # Then it is the hub's to load.
        wait_until(is_stored, "the stored resume")
        killed(machine.host(session))
        was_cut_off = _recover_if_cut_off(machine, session)
        return Work(
            dice.choice((lambda: True, lambda: machine.entry(session) or has_gone_on())),
            finish=lambda role: runs_once(machine, session, has_gone_on, role, was_cut_off),
        )
    return Work(has_begun, session, finish)


def recover(machine, dice, _role):
    session, prompt = machine.fake, machine.tagged(f"sleep 600 @resumed {SHORT}")
    machine.prompt(session, prompt)
    wait_until(lambda: machine.times_heard(prompt), "the agent to have its prompt")
    killed(machine.host(session))
    has_begun = dice.choice((a_new_host(machine, dice), lambda: machine.times_quoted(prompt)))
    machine.start("recover", session)

    def finish(role):
        checks.no_command_hangs(machine)
        checks.hosts_settle(machine)
        again = machine.run("recover", session)
        assert again.returncode == 0, again.stderr
        runs_once(machine, session, lambda: machine.times_quoted(prompt), role, role == "host")

    return Work(has_begun, finish=finish)


def runs_once(machine, session, times_given, role, is_cut_off, within=PATIENCE):
    """The turn completes, and the agent was given it once.

    A turn that lost its host is given once more, to go on with. One that lost its agent may fail.
    """

    def turns():
        return read_turns(session, has_host=False)

    machine.hub()  # As the user's next command would.
    wait_until(
        lambda: (now := turns()).last and not now.has_more,
        lambda: f"the stored work to end: {turns()}, {DeferredStore().listing()}",
        within=within,
    )
    has_completed, times = turns().last.status == "completed", times_given()
    assert has_completed or role == "agent", f"it did not complete: {turns().last}"
    assert has_completed <= times <= 1 + is_cut_off, f"the agent was given it {times} times"


def _recover_if_cut_off(machine, session):
    """Only the user goes on with a turn that is interrupted, or whose resume was not yet stored."""
    hold = saved_hold(session)
    if not hold or (hold.state == "limited" and DeferredStore().find(limit_id(session))):
        return False
    done = machine.run("recover", session)
    assert done.returncode == 0, done.stderr
    return True
