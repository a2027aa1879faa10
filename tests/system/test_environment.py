import pytest

from craze.system.environment import agent_environment, caller_environment, host_environment
from craze.system.login_session import outside_login_session

PASSED_ON = ["PATH", "XAI_API_KEY", "SSH_AUTH_SOCK", "CRAZE_JOURNAL", "CLAUDE_CODE_OAUTH_TOKEN"]
OF_THE_LAUNCH = ["CRAZE_AGENT_BIN", "CRAZE_DETACH", "TMUX", "HERDR_ENV", "ROOST_AGENT_HOOK"]
NEVER = ["CLAUDECODE", "CODEX_THREAD_ID", "CRAZE_SESSION_ID", "CRAZE_READY_FD", "CRAZE_SPAWNED_BY"]
ENVIRON = dict.fromkeys(PASSED_ON + OF_THE_LAUNCH + NEVER, "1")


@pytest.mark.parametrize(
    ("inherited", "also_lost"),
    [
        (caller_environment(ENVIRON), OF_THE_LAUNCH),
        (host_environment(ENVIRON), []),
        (host_environment(ENVIRON, own_provider=False), ["CRAZE_AGENT_BIN"]),
        (agent_environment(environ=ENVIRON), []),
        (agent_environment(reporting_to=["herdr"], environ=ENVIRON), ["HERDR_ENV"]),
        (agent_environment(reporting_to=["roost"], environ=ENVIRON), ["ROOST_AGENT_HOOK"]),
    ],
)
def test_what_each_child_loses(inherited, also_lost):
    assert set(ENVIRON) ^ set(inherited) == {*NEVER, *also_lost}


def test_an_agents_own_variables_come_last():
    inherited = agent_environment({"CRAZE_SESSION_ID": "s", "PATH": "/x"}, environ=ENVIRON)
    assert (inherited["CRAZE_SESSION_ID"], inherited["PATH"]) == ("s", "/x")


def test_a_relative_craze_home_survives_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CRAZE_HOME", "state")
    assert caller_environment()["CRAZE_HOME"] == str(tmp_path / "state")


@pytest.mark.parametrize(("attributes", "outside"), [(None, False), (0x30, False), (0x1020, True)])
def test_the_login_session_is_the_one_with_graphics(attributes, outside):
    assert outside_login_session(lambda: attributes) is outside
