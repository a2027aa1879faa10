"""The stored forms of an open turn and of an account's usage limit."""

import shutil
from pathlib import Path

import trio
from trio.testing import wait_all_tasks_blocked

from craze.store.turn_results import ResultStore
from craze.store.usage_limits import AccountLimit, UsageLimitStore
from craze.system.locks import take_lock

SAMPLES = Path(__file__).parent / "samples"
LIMIT = AccountLimit(met_at=1, until=2)


def test_the_first_open_turn_opens():
    store = ResultStore("sample")
    store.folder.mkdir(parents=True)
    shutil.copy(SAMPLES / "open-turn-1.json", store.folder / "state.json")
    turn = store.state().open_turn
    assert (turn.prompt.check.command, turn.hold.state) == ("make test", "limited")


async def test_the_first_limit_opens_and_a_damaged_one_is_absent(tmp_path):
    store = UsageLimitStore(tmp_path / "limits")
    await store.change("claude/", lambda _: LIMIT)
    (path,) = (tmp_path / "limits").glob("*.json")
    shutil.copy(SAMPLES / "usage-limit-1.json", path)
    assert store.find("claude/").until == 1767225660.5
    path.write_text("{")
    assert store.find("claude/") is None


async def test_a_limit_that_cannot_be_written_still_holds_for_this_session(tmp_path):
    (tmp_path / "limits").touch()
    store = UsageLimitStore(tmp_path / "limits")
    await store.change("claude/", lambda _: LIMIT)
    assert store.find("claude/") == LIMIT


async def test_other_tasks_run_while_a_change_waits_for_the_lock(tmp_path, mock_clock):
    store = UsageLimitStore(tmp_path)
    async with trio.open_nursery() as tasks:
        with await take_lock(tmp_path / ".lock"):
            tasks.start_soon(store.change, "claude/", lambda _: LIMIT)
            await wait_all_tasks_blocked()
            assert store.find("claude/") is None
        mock_clock.jump(0.5)
    assert UsageLimitStore(tmp_path).find("claude/") == LIMIT
