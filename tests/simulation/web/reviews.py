"""A review from a page and from a terminal at once, while the agent edits. The page also lands.

The terminal's commands are killed at any step, as the page's server is.
The screen, the comments' store, the finisher and the host that gets the comments are real.
`reviewed_work.py` models git and the landing, and `page.py` the page.
"""

import re
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import trio

from actors import move_on_when
from craze.errors import Failure
from craze.store.reviews import ReviewStore
from craze.tasks import comments
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.web.backend import open_machine
from tests.simulation.web.page import eventually, is_uncertain, open_page
from tests.simulation.web.reviewed_work import PATH, ReviewedWork
from tests.support.scheduling import run_seeded
from tests.support.scripted_agent import Script, echo


class _Told(NamedTuple):
    """What a person did, and what they were told of it."""

    action: str
    text: str
    """A comment's text, which keeps its first word through edits, or a finishing's name."""
    seen: object
    """The line that they commented on, or all those that they meant to land."""
    error: str

    @property
    def may_have_run(self):
        return not self.error or is_uncertain(self.error)


def simulate_review(seed):
    """Returns how often each action worked."""
    with simulation("reviews", seed), empty_home() as home:
        return run_seeded(seed, _run, SeededRandom(seed), home)


async def _run(rng, home):
    work, script = ReviewedWork(rng, home), Script(on_prompt=echo)
    async with open_machine(rng) as machine:
        await machine.start_host(work.session.id, script)
        with work.standing_in(machine.locator):
            async with open_page(rng, f"/s/{work.session.id}/review") as page:
                people = _People(rng, work, page)
                async with trio.open_nursery() as parties:
                    for step in (people.tap, people.tap, people.type_a_command, people.edit):
                        parties.start_soon(_now_and_then, rng, step)
                await page.calm_down()
                await eventually(people.untruth_on_the_page)
                people.check_finishings()
            with suppress(Failure):  # There may be none left.
                await comments.send_comments(work.session)
            await trio.sleep(1)
    _check_comments(people.told, "\n\n".join(script.prompts))
    return Counter(each.action for each in people.told if not each.error)


async def _now_and_then(rng, step):
    for _ in range(rng.few(4, 14)):
        await trio.sleep(rng.choice([0, 0.5, 0.5, 1]))
        await step()


async def _until_killed(rng):
    if rng.chance(0.5):
        await trio.sleep_forever()
    for _ in range(rng.randrange(100)):
        await trio.lowlevel.checkpoint()


class _People:
    def __init__(self, rng, work, page):
        self._rng, self._work, self._page = rng, work, page
        self.told, self._has_stopped_one = [], False

    async def edit(self):
        if self._rng.chance(0.4):
            self._work.edit()

    async def tap(self):
        rng, page = self._rng, self._page
        lines = tuple(re.findall(r"<code>(code-\d+)", page.html()))
        choices = [("reload", {}, "", None)]
        choices += [
            ("comment", {**field, "text": text}, text, line)
            for field, line in zip(page.buttons("line"), lines, strict=True)
            for text in [rng.name("note-")]
        ]
        for number, text in self._shown_comments().items():
            changed = f"{text.split()[0]} {rng.name('v')}"
            choices.append(("edit", {"comment": number, "text": changed}, changed, None))
            choices.append(("remove", {"comment": number}, text, None))
        choices += [("send", {}, "", None)] * 2 * len(page.buttons("send"))
        choices += [("cancel_run", {}, "", None)] * len(page.buttons("cancel_run"))
        for action, name in (("land", rng.name("landing-")), ("pull", "pull")):
            forms = [] if page.is_waiting_for(action) else page.forms(action)
            choices += [(action, {**form, "message": name}, name, lines) for form in forms]
        if lines:
            action, fields, text, seen = rng.choice(choices)
            self._has_stopped_one |= action == "cancel_run"
            page.begin(action, fields, partial(self._note, action, text, seen))
            if rng.chance(0.1):
                page.fall_asleep(rng.choice([2, 2, 10, 130]))

    async def type_a_command(self):
        rng, session = self._rng, self._work.session
        text, seen = rng.name("note-"), self._work.lines[1]
        choices = [("comment", text, comments.add_comment_at, PATH, "new", 2, 2, text)]
        for each in ReviewStore(session.id).read().comments[-1:]:
            changed = f"{each.text.split()[0]} {rng.name('v')}"
            choices.append(("edit", changed, comments.edit_comment, each.id, changed))
            choices.append(("remove", each.text, comments.remove_comments, [each.id]))
            choices += [("send", "", comments.send_comments)] * 2
        action, text, command, *arguments = rng.choice(choices)
        error = "it was killed, and may not have run"
        async with move_on_when(partial(_until_killed, rng)):
            try:
                await command(session, *arguments)
                error = ""
            except Failure as failure:
                error = str(failure)
        self._note(action, text, seen, error)

    def _note(self, *facts):
        self.told.append(_Told(*facts))

    def _shown_comments(self):
        return dict(re.findall(r'id="comment-(\d+)".*?<p>(.*?)</p>', self._page.html(), re.DOTALL))

    def untruth_on_the_page(self):
        stored = ReviewStore(self._work.session.id).read().comments
        if (shown := self._shown_comments()) != {str(each.id): each.text for each in stored}:
            return f"the page shows the comments {shown}, and not {stored}"
        if any(each.ended_at > trio.current_time() for each in self._work.finishings):
            return "a landing does not end"
        banner = "".join(re.findall('<div class="run .*?</div>', self._page.html(), re.DOTALL))
        for last in self._work.finishings[-1:]:
            if last.began_at > max(self._page.kills, default=-1):
                words = (last.report or "bad Stopped").split()
                return any(each not in banner for each in words) and f"{last} shows as {banner}"
        return banner and not self._work.finishings and f"nothing ran, yet it shows {banner}"

    def check_finishings(self):
        finishings = self._work.finishings
        for each, following in zip(finishings, [*finishings[1:], None], strict=False):
            assert not following or each.ended_at <= following.began_at, "two ran at once"
            has_cause = self._has_stopped_one or each.ended_at in self._page.kills
            assert each.report or has_cause, f"{each} was cut off"
            assert any(
                self._work.was_current(told.seen, each.began_at)
                for told in self.told
                if told.text == each.name
            ), f"{each} took work that was not seen"
        taps = [each for each in self.told if each.action in ("land", "pull")]
        runs = Counter(each.name for each in finishings)
        assert Counter(each.text for each in taps if not each.error) <= runs, "one did not run"
        assert runs <= Counter(each.text for each in taps if each.may_have_run), "one too many ran"


def _check_comments(told, prompts):
    """By now every comment that was left has been sent."""
    quoted = re.findall(r"```\n(code-\d+)\n```\n(.*)", prompts)
    heard = Counter(text for _, text in quoted)
    cut_sends = sum(each.action == "send" and is_uncertain(each.error) for each in told)
    assert sum(heard.values()) == prompts.count("note-"), "a comment quotes no line"
    assert all(times == 1 for times in heard.values()), f"sent twice: {heard}"
    for each in told:
        if each.action in ("comment", "edit") and not each.may_have_run:
            assert not heard[each.text], f"{each} was refused, and sent"
    for added in (each for each in told if each.action == "comment" and each.may_have_run):
        later = [each for each in told if each.text.partition(" ")[0] == added.text]
        edits = [each for each in later if each.action == "edit" and each.may_have_run]
        removals = [each for each in later if each.action == "remove" and each.may_have_run]
        lines = {line for line, text in quoted if text.split()[0] == added.text}
        assert lines <= {added.seen}, f"{added} quotes another line: {lines}"
        if not removals:
            is_changed = any(not each.error for each in edits)
            texts = [each.text for each in edits] + ([] if is_changed else [added.text])
            assert added.error or any(map(heard.get, texts)), f"{texts} is lost"
        elif any(not each.error for each in removals) and not (edits or cut_sends):
            assert not lines, f"{added.text} was removed, and sent all the same"
