"""The stored forms of an open turn and of an account's usage limit."""

import shutil
from pathlib import Path

from craze.store.turn_results import ResultStore
from craze.store.usage_limits import AccountLimit, UsageLimitStore

SAMPLES = Path(__file__).parent / "samples"
LIMIT = AccountLimit(met_at=1, until=2)


def test_the_first_open_turn_opens():
    store = ResultStore("sample")
    store.folder.mkdir(parents=True)
    shutil.copy(SAMPLES / "open-turn-1.json", store.folder / "state.json")
    turn = store.state().open_turn
    assert (turn.prompt.check.command, turn.hold.state) == ("make test", "limited")


def test_the_first_limit_opens_and_a_damaged_one_is_absent(tmp_path):
    store = UsageLimitStore(tmp_path / "limits")
    store.change("claude/", lambda _: LIMIT)
    (path,) = (tmp_path / "limits").glob("*.json")
    shutil.copy(SAMPLES / "usage-limit-1.json", path)
    assert store.find("claude/").until == 1767225660.5
    path.write_text("{")
    assert store.find("claude/") is None


def test_a_limit_that_cannot_be_written_still_holds_for_this_session(tmp_path):
    (tmp_path / "limits").touch()
    store = UsageLimitStore(tmp_path / "limits")
    store.change("claude/", lambda _: LIMIT)
    assert store.find("claude/") == LIMIT
