"""A rewind harms nobody, whoever else has written in the checkout, and even if it is killed.

`shared_checkout` makes the history. The rewind, its dry run and its undo are real.
"""

import math
from collections import Counter
from unittest.mock import patch

import trio

from craze.errors import Failure
from craze.tasks import rewind
from craze.workspace.checkpoints import activity
from craze.workspace.checkpoints.authorship import REPORT_SECONDS
from craze.workspace.checkpoints.log import checkpoint_log_path
from craze.workspace.checkpoints.review import preview_rewind
from protocol.control.workspace import PreviewRewind, Rewind
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.workspace.shared_checkout import SECRET, SharedCheckout
from tests.support.scheduling import run_seeded


class _Rewind:
    """One rewind of `first` and its session's later turns, and what must hold of it."""

    def __init__(self, checkout, first, force):
        self._checkout, self._session = checkout, first.session
        self._call, self._before = Rewind(first.number, force=force), checkout.files()
        self._turns = [
            t for t in checkout.turns if t.session == first.session and t.start >= first.start
        ]
        self._own = [write for write in checkout.writes if write.turn in self._turns]
        self._foreign = [write for write in checkout.writes if write.turn not in self._turns]

    async def run(self):
        """Return the names of the rarer things that happened."""
        rng, preview = self._checkout.rng, await self._dry_run()
        steps, was_killed = rng.randrange(10, 30) if rng.chance(0.4) else math.inf, False
        while (outcome := await self._attempt(self._call, steps)) is None:
            self._check_harm()
            steps, was_killed = math.inf, True
        if isinstance(outcome, Failure):
            assert str(outcome) == preview.refusal, f"the dry run did not predict: {outcome}"
            assert not self._changed(), "a refused rewind changed files"
            return ["refused"]
        self._check_harm()
        assert not preview.refusal, "the dry run did not predict that it would work"
        assert self._changed() == {*preview.files}, "the dry run did not predict the files"
        if not was_killed:
            assert (outcome.files, outcome.left) == (preview.files, preview.left), "a wrong list"
        self._check_what_stays(preview)
        for _ in range(1 + was_killed):
            if self._changed():
                await self._attempt(Rewind(0, undo=True, force=was_killed), math.inf)
        assert not self._changed(), "an undo did not bring everything back"
        return [left.why for left in preview.left] + ["killed"] * was_killed

    async def _dry_run(self):
        ledger = checkpoint_log_path(self._session).read_bytes()
        call = PreviewRewind(self._call.turn, force=self._call.force)
        preview = await preview_rewind(self._session, call)
        assert ledger == checkpoint_log_path(self._session).read_bytes(), "a dry run was recorded"
        assert not self._changed(), "a dry run changed files"
        return preview

    async def _attempt(self, call, steps):
        """Return the outcome or the refusal, or None if it was killed."""
        outcome = None
        with self._checkout.process_of(self._session, steps):
            try:
                outcome = await rewind.rewind_files(self._session, call)
            except Failure as refusal:
                outcome = refusal
        return outcome

    def _changed(self):
        now = self._checkout.files()
        return {path for path in now | self._before if now.get(path) != self._before.get(path)}

    def _check_harm(self):
        lost = _lines(self._before) - _lines(self._checkout.files())
        for write in self._checkout.writes:
            if write.line == SECRET and SECRET in lost:  # A checkpoint does not take one instant.
                assert any(t.start <= write.at <= t.began for t in self._turns), "an only copy went"
        if self._call.force:
            return
        for write in self._foreign:
            if write.line in lost:
                assert self._looks_like_its_own(write), f"somebody else's line went: {write}"
        its_own = [*self._own, *filter(self._looks_like_its_own, self._foreign)]
        assert self._changed() <= {write.path for write in its_own}, "somebody else's file changed"

    def _looks_like_its_own(self, write):
        """Whether the manual lets craze take somebody else's write for the session's."""
        turn = next((each for each in self._turns if each.start <= write.at <= each.end), None)
        if turn is None or (write.is_reported_edit and write.line):
            return False
        same_file = [w for w in self._checkout.writes if w.path == write.path]
        since = [w for w in same_file if write.at <= w.at <= turn.end]
        return any(_hides_earlier_writes(each, turn) for each in since)

    def _check_what_stays(self, preview):
        staying = _lines(self._checkout.files())
        why_left = {path: left.why for left in preview.left for path in left.paths}
        for write in (each for each in self._own if each.line in staying):
            assert write.path in {*preview.files, *why_left}, f"a path is not listed: {write}"
            if write.is_reported_edit:
                why = why_left.get(write.path)
                assert why in ("unsure", "only_copy"), f"its own edit stays: {write}"


def _hides_earlier_writes(write, turn):
    """Whether craze can take `write` for the turn's, and cannot see what the file was before it."""
    calls = [call for call in turn.calls if call.kind != "edit" or call.path == write.path]
    if write.turn is turn:
        return write.call.kind == "script"
    if write.line is None:  # A deletion has no time of its own.
        return bool(calls)
    return any(call.start - REPORT_SECONDS <= write.at <= call.end for call in calls)


def _lines(files):
    return {line for text in files.values() for line in text.split()}


async def _run(checkout):
    rng = checkout.rng

    async def step_and_call(function, *arguments, **_):
        await checkout.processes.step()  # So a rewind can be killed between two files.
        return function(*arguments)

    with checkout.times.standing_in(), patch.object(trio.to_thread, "run_sync", step_and_call):
        async with trio.open_nursery() as people:
            people.start_soon(checkout.act_as_the_user)
            people.start_soon(checkout.run_session, "one", rng.randint(1, 2))
            people.start_soon(checkout.run_session, "two", rng.few(1, 3))
        if not (turns := [turn for turn in checkout.turns if turn.number]):
            return []
        return await _Rewind(checkout, rng.choice(turns), force=rng.chance(0.25)).run()


def simulate_rewind(seed):
    """Return a count of the rarer things that happened."""
    with simulation("rewinds", seed), empty_home() as home:
        checkout = SharedCheckout(SeededRandom(seed), home)
        with (
            checkout.processes.standing_in(),
            patch.object(activity, "try_lock", checkout.try_lock),
            patch.object(rewind, "own_session_id", str),
        ):
            return Counter(run_seeded(seed, _run, checkout))
