"""A prompt from a paired page, which is sent again at the next connection as a browser does."""

from tests.soak.work import Work
from tests.support.waiting import wait_until


def web_prompt(machine, dice, _role):
    session, prompt = machine.fake, machine.tagged("tick 50 2")
    tag = prompt.split()[0]
    if dice.random() < 0.3:  # Then the server loads it.
        machine.stop(session)
    page = machine.web.open(session)
    action = page.prompt_action(prompt)
    page.send(action)

    def finish(role):
        page.close()
        had_run = machine.times_heard(prompt)
        with machine.web.open(session) as again:
            error = again.answer_to(action).get("error")
            is_unharmed = role not in ("host", "agent")
            if is_unharmed and (had_run or role != "web"):
                assert not error, f"the page was told: {error}"
            if is_unharmed and not error:
                wait_until(lambda: machine.times_heard(prompt), "the agent to have the prompt")
            if machine.times_heard(prompt):
                again.read_until(lambda: tag in again.transcript, f"{tag} on the page")

    stages = (lambda: True, lambda: machine.entry(session), lambda: machine.observer.saw(tag))
    return Work(dice.choice(stages), session, finish)
