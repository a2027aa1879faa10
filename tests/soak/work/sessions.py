"""A session's everyday work: a turn, a queue, a load, a create and a stop."""

from tests.soak.work import Work, a_new_host

EDIT = "sh date >> notes; sleep 0.2; date > more"
VERBS = ("tick 100 2", "flood 20000", "alternate 1000", "run stubborn-child", "run tool", EDIT)


def turn(machine, dice, _role):
    session = dice.choice((machine.fake, machine.native))
    prompt = machine.tagged(dice.choice(VERBS) if session == machine.fake else EDIT)
    waits = [] if "stubborn" in prompt else ["--wait"]
    machine.start("send", session, *waits, prompt)
    return Work(lambda: machine.observer.saw(prompt.split()[0]), session)


def queue(machine, _dice, _role):
    prompts = [machine.tagged("tick 100 3"), machine.tagged()]
    for prompt in prompts:
        machine.start("send", machine.fake, "--wait", prompt)
    return Work(lambda: machine.observer.saw(prompts[0].split()[0]), machine.fake)


def load(machine, dice, _role):
    machine.stop(session := dice.choice((machine.fake, machine.native)))
    through_hub, has_begun = dice.random() < 0.3, a_new_host(machine, dice)
    machine.start(
        *["new", "--load", session] if through_hub else ["send", session, machine.tagged()]
    )
    return Work(has_begun)


def create(machine, dice, _role):
    has_begun = a_new_host(machine, dice)
    machine.start("new", *dice.choice(([], ["--wait"])), machine.tagged("tick 50 2"))
    return Work(has_begun)


def stop(machine, dice, _role):
    machine.start("stop", session := dice.choice((machine.fake, machine.native)))
    return Work(lambda: (machine.entry(session) or {"stopping": True}).get("stopping"), session)
