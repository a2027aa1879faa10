"""Answers about trust race with each other, with the upgrade and with new sessions, and are killed.

`trust.json`, its lock and the index are real. A new session is only its first two writes.
"""

from functools import partial
from unittest.mock import patch

from craze.errors import Failure
from craze.store import callers
from craze.store.index import record_session
from craze.workspace import trust
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.store.lockstep import Lockstep
from tests.simulation.store.possible_values import PossibleValues


class _Folders:
    def __init__(self, rng, home):
        self._rng, self.answers = rng, {}
        for _ in range(rng.few(2, 4)):
            (folder := home.resolve() / rng.name("folder-")).mkdir()
            if had_sessions := rng.chance(0.4):
                self._save_a_session(folder)
            self.answers[folder] = PossibleValues("upgraded" if had_sessions else None)

    def _save_a_session(self, folder):
        record_session(provider="fake", session_id=self._rng.name("agent-"), cwd=str(folder))

    def begin_a_session(self, folder):
        trust.ensure_trust_file()
        self._save_a_session(folder)

    def answer(self, folder):
        with self.answers[folder].writing(answer := self._rng.choice(["trusted", "declined"])):
            trust.decide(folder, answer)

    def look(self, _):
        """What a process reads was true at some time while it read."""
        with_a_reader = {folder: each.reading() for folder, each in self.answers.items()}
        decisions = trust.read_decisions()
        for folder, possible in with_a_reader.items():
            found = decisions[str(folder)].answer if str(folder) in decisions else None
            assert found in possible(), f"the answer is {found}, and not among {possible()}"


def _must_work(command, folder):
    try:
        command(folder)
    except Failure as failure:
        raise AssertionError(f"a command failed: {failure}") from failure


def simulate_trust(seed):
    """Return the answers that the folders may have in the end."""
    world = Lockstep(rng := SeededRandom(seed))
    with (
        simulation("trust", seed),
        empty_home() as home,
        patch.object(callers, "own_session_id", str),
        world.standing_in(),
    ):
        folders = _Folders(rng, home)
        commands = [folders.answer, folders.answer, folders.begin_a_session, folders.look]
        for _ in range(rng.few(1, 8)):
            for command in rng.choices(commands, k=rng.randint(2, 4)):
                world.start(partial(_must_work, command, rng.choice([*folders.answers])))
            world.run()
        folders.look(None)
        return {answer for possible in folders.answers.values() for answer in possible}
