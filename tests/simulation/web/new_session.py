"""A person who starts a session from a page, trying until it works, and then changes its model.

The hub is killed meanwhile, and some starts fail. All from the page's connection to the hosts is
real; `page.py` and `backend.py` have the models.
"""

import re
from collections import Counter
from functools import partial

import trio

from protocol.control.session_info import Catalogs, Model
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.web.backend import open_machine
from tests.simulation.web.page import eventually, is_uncertain, open_page
from tests.support.scheduling import run_seeded
from tests.support.scripted_agent import Script, echo

_DRAFT = "fix the basket"
_MODELS = tuple(Model(f"model-{number}", f"Model {number}") for number in range(5))


def simulate_new_session(seed):
    """Returns what the page was told of its creates."""
    with simulation("new_session", seed), empty_home() as home:
        return run_seeded(seed, _run, SeededRandom(seed), str(home))


async def _run(rng, directory):
    scripts, told = [], []

    def make_script():
        scripts.append(Script(catalogs=Catalogs(_MODELS), on_prompt=echo))
        scripts[-1].start_error = "no key" if rng.chance(0.15) else ""
        scripts[-1].on_change = lambda _: rng.pause()
        return scripts[-1]

    async with open_machine(rng, make_script) as machine, open_page(rng, "/new") as page:
        form = {"provider": "cursor", "directory": directory, "prompt": _DRAFT}
        for _ in range(rng.few(4, 10)):
            await trio.sleep(rng.choice([0.1, 1]))
            if 'name="provider"' in page.html() and not page.is_waiting_for("create"):
                page.begin("create", {**page.forms("create")[0], **form}, told.append)
                while rng.chance(0.3):
                    for _ in range(rng.randrange(150)):
                        await trio.lowlevel.checkpoint()
                    machine.kill_hub()
        is_on_its_page = page.url != "/new"
        taps = await _change_the_model(page, rng) if is_on_its_page else {}
        await page.calm_down()
        started = [each for each in scripts if not each.start_error]
        assert len(started) <= 1, f"one draft started {len(started)} sessions, after {told}"
        assert all(len(each.prompts) <= 1 for each in started), "the prompt came twice"
        if "" in told:
            assert [each.prompts for each in started] == [[_DRAFT]], "the draft is lost"
            await eventually(lambda: f"echo: {_DRAFT}" not in page.html() and "another page shows")
            await _check_settings(page, started[0], taps)
    return Counter(told) + Counter(f"set: {error}" for error in taps.values())


async def _change_the_model(page, rng):
    """Returns the answer to each tap. No model is chosen twice."""
    answers = {}
    for model in rng.sample(_MODELS, rng.few(2, 5)):
        await trio.sleep(rng.choice([0, 0.1, 1]))
        for form in page.forms("set"):
            if form["kind"] == "model":
                fields = {**form, "value": model.id}
                page.begin("set", fields, partial(answers.__setitem__, model.id))
    return answers


async def _check_settings(page, script, taps):
    def changes():
        return [value for name, value in script.calls if name == "change"]

    def untruth():
        pressed = re.findall(r'value="(model-\d)" aria-pressed="true"', page.html())
        return pressed != changes()[-1:] and f"the sheet shows {pressed} after {changes()}"

    await eventually(untruth)
    for model, error in taps.items():
        allowed = (0, 1) if is_uncertain(error) else (0,) if error else (1,)
        assert changes().count(model) in allowed, f"{model}: {error or 'set'}, but {changes()}"
