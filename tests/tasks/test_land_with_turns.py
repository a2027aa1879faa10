"""A whole turn runs between two of a landing's git calls. `landings.py` simulates all the rest."""

from pathlib import Path
from unittest.mock import patch

import pytest
import trio

from craze.client import transport
from craze.client.find import running_sessions
from craze.store.turn_results import ResultsState, ResultStore
from tests.simulation.workspace.live_session import LiveSessions
from tests.support.repository import commit, git, write
from tests.tasks.landing_shop import Shop


@pytest.fixture
def shop(tmp_path, home):
    return Shop(tmp_path / "shop", home)


@pytest.fixture
def turn_before(monkeypatch):
    def plan(words, session, work):
        run_process, waiting = trio.run_process, [work]

        async def run(command, **options):
            if waiting and words in " ".join(command):
                waiting.pop()()
                ResultStore(session.id).save_state(ResultsState(count=1))
            return await run_process(command, **options)

        monkeypatch.setattr(trio, "run_process", run)

    return plan


@pytest.mark.parametrize("step", ["--others", "craze: squash ", "craze: squashed", "-m craze refs"])
async def test_the_landing_starts_over_and_takes_its_work_along(shop, turn_before, step):
    session, path = await shop.session({"a": "uno\n"})
    commit(path, {})
    commits = []

    def work():
        commits.append(commit(path, {"b": "dos\n"}))
        write(path, {"new": ""})

    turn_before(step, session, work)
    result = await shop.land(session, check="true")
    assert (result.status, result.notes) == ("landed", ())
    assert shop.git("show", "--format=", "--name-only", "main") == "a\nb\nnew"
    assert shop.git("for-each-ref", "--contains", *commits)


async def test_work_that_came_too_late_is_named(shop, turn_before):
    session, path = await shop.session({"a": "uno\n"})
    turn_before("--ff-only", session, lambda: write(path, {"late": ""}))
    result = await shop.land(session)
    assert (result.status, git(path, "status", "--short")) == ("landed", "?? late")
    assert result.notes == ("it may have newer work, which has not landed: the session ran a turn",)


@pytest.mark.parametrize(
    ("step", "note"), [("merge --quiet", "was not undone"), ("merge --quit", "was undone")]
)
async def test_its_edit_outlasts_a_merge_that_is_given_up(shop, turn_before, step, note):
    session, path = await shop.session({"a": "uno\n"})
    commit(shop.root, {"a": "eins\n"})
    turn_before(step, session, lambda: write(path, {"b": "dos\n"}))
    result = await shop.land(session)
    assert (result.reason, (path / "b").read_text()) == ("agent_failed", "dos\n")
    assert note in result.notes[0]


async def test_a_host_that_cannot_stop_only_if_idle_runs_on(shop):
    async def dial_an_older_host(path):
        stream = await sessions.dial(path)
        send_all = stream.send_all
        stream.send_all = lambda data: send_all(bytes(data).replace(b"ifIdle", b"unheardOf"))
        return stream

    sessions = LiveSessions(trio.lowlevel.checkpoint)
    session = await sessions.add(shop.root, "old", None)
    write(Path(session.workspace), {"a": "uno\n"})
    async with trio.open_nursery() as sessions.nursery:
        await sessions.ensure_host(session.rows[0])
        with patch.object(transport, "dial", dial_an_older_host):
            result = await shop.land(session)
        assert running_sessions()
        sessions.stop_all()
    why = f"it runs in an older craze; `craze stop {session.short}` stops it"
    assert (result.status, result.notes) == ("landed", (f"it was not stopped: {why}",))
