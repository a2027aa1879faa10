import json
from dataclasses import replace

import pytest

from craze.agents.availability import OUTSIDE_LOGIN, ProviderState
from craze.hub.requests import as_option, create_options
from craze.store.paths import craze_dir, index_path
from craze.system.login_session import describe_login_session, keychain_hint
from tests.hub.scripted_hub import fresh_info, open_scripted_hub
from tests.support.scripted_agent import Script
from tests.support.scripted_host import scripted_host


def write_index(*rows):
    """Each row is newer than the one before it."""
    craze_dir().mkdir(exist_ok=True)
    with index_path().open("w") as index:
        for number, row in enumerate(rows):
            usual = {"sessionId": f"p{number}", "provider": "cursor", "cwd": "/"}
            updated = f"2026-01-01T03:{number:02}:00+02:00"
            print(json.dumps({**usual, "updatedAt": updated, **row}), file=index)


@pytest.mark.parametrize(
    ("params", "listed", "more"),
    [
        ({}, ["leaving", "elsewhere", "grok:old"], False),
        ({"subAgents": True, "limit": 2}, ["delegated", "leaving"], True),
        ({"workspace": "/no/../gone/"}, ["elsewhere"], False),
    ],
)
async def test_which_sessions_count_as_saved(mock_clock, params, listed, more):
    write_index(
        {"provider": "grok", "sessionId": "old"},
        {"crazeId": "elsewhere", "cwd": "/gone"},
        {"crazeId": "leaving"},
        {"crazeId": "delegated", "unattended": {}},
        {"crazeId": "running"},
        {"sessionId": "running-too"},
        {"crazeId": "moved"},
        {"crazeId": "moved", "provider": "from-a-later-release"},
        {"crazeId": "not an id"},
        {"crazeId": "relative", "cwd": "here"},
        {"sessionId": "x" * 600},
    )
    async with open_scripted_hub() as hub:
        hub.hosts.enlist(fresh_info(), craze_session_id="running")
        hub.hosts.enlist(fresh_info(), provider="cursor", provider_session_id="running-too")
        hub.hosts.enlist(fresh_info(), craze_session_id="leaving", stopping=True)
        saved = await (await hub.connect()).call("sessions.saved", **params)
    assert ([each["id"] for each in saved["sessions"]], saved["more"]) == (listed, more)
    assert saved["sessions"][0]["createdAt"] == "0001-01-01T00:00:00Z"
    assert saved["sessions"][0]["updatedAt"].startswith("2026-01-01T01:0")


async def test_an_unreadable_index_lists_nothing_and_reopens_nothing(mock_clock, caplog):
    index_path().mkdir(parents=True)
    async with open_scripted_hub() as hub:
        client = await hub.connect()
        assert await client.call("sessions.saved") == {"sessions": [], "more": False}
        assert (await client.call("sessions.createOptions"))["recentDirs"] == []
        assert await client.call("session.reopen", id="one") == "not_resumable"
    assert "sessions.jsonl" in caplog.text


@pytest.mark.parametrize(
    ("row", "wanted", "reason"),
    [
        ({"crazeId": "a-long-id"}, "long-id", "unknown_session"),
        ({"crazeId": "one", "cwd": "/gone"}, "one", "not_resumable"),
        ({"crazeId": "one", "provider": "from-a-later-release"}, "one", "not_resumable"),
    ],
)
async def test_what_cannot_be_reopened(autojump_clock, row, wanted, reason):
    write_index(row)
    async with open_scripted_hub() as hub:
        assert await (await hub.connect()).call("session.reopen", id=wanted) == reason
        assert hub.hosts.requests == []


async def test_a_reopen_follows_an_old_id_and_keeps_a_session_unattended(autojump_clock):
    write_index({"crazeId": "one", "unattended": {}})
    async with open_scripted_hub() as hub:
        reopened = await (await hub.connect()).call("session.reopen", id="cursor:p0")
        assert (reopened["session"]["sessionId"], reopened["joined"]) == ("one", False)
        assert hub.hosts.requests[0].spec.unattended


async def test_a_reopened_host_that_fails_to_start_is_ended(autojump_clock):
    write_index({"crazeId": "one"})
    async with open_scripted_hub() as hub:
        info = replace(fresh_info(), session_id="one")
        hub.hosts.open_host = lambda request: scripted_host(
            Script(start_error="no"), **hub.hosts.settings_for(request, info)
        )
        assert await (await hub.connect()).call("session.reopen", id="one") == "start_failed"
        assert len(hub.hosts.ended) == 1


def test_recent_directories_are_distinct_existing_and_at_most_twenty(tmp_path):
    folders = [tmp_path / str(number) for number in range(22)]
    for folder in folders:
        folder.mkdir()
    write_index(*({"cwd": str(cwd)} for cwd in [*folders, folders[5], "/gone", "."]))
    recent = [each.dir.rpartition("/")[2] for each in create_options({}).recent_dirs]
    assert recent == [str(n) for n in (5, *range(21, 5, -1), 4, 3, 2)]


@pytest.mark.parametrize(
    ("flags", "logged", "hinted"),
    [
        (None, "", False),
        (0x2030, "macOS login session: GUI (audit flags 0x2030)", False),
        (0x5020, "macOS login session: not GUI (audit flags 0x5020)", True),
    ],
)
def test_what_a_hub_says_of_the_macos_login_session(flags, logged, hinted):
    assert describe_login_session(lambda: flags) == logged
    assert ("kill 4242 (no session ends)" in keychain_hint(4242, lambda: flags)) == hinted


def test_outside_the_login_session_the_fix_is_to_replace_the_hub():
    state = ProviderState("cursor", "cursor", "unavailable", OUTSIDE_LOGIN, "run craze elsewhere")
    assert as_option(state).fix.startswith("kill ")
