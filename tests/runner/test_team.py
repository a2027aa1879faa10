"""Join codes and integrations."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from craze.errors import Failure
from craze.forge.invitations import check_joining, join_code, settings_in
from craze.forge.profiles import Profile
from craze.runner.forge_tools.integrations import search_call
from craze.runner.issue_reader import queue_first_prompt
from craze.runner.record import AssignmentStore
from craze.store.config_tables import IntegrationConfig
from tests.runner import team_scenario
from tests.support.repository import git, repository

TEAM = Profile(
    forge="gitea",
    url="https://git.example.com",
    repository="team/app",
    token="the-token",
    directory="/home/one/app",
    sandbox=False,
    trusted=("ann",),
)


def test_a_join_code_has_what_a_team_shares_and_no_more():
    code = join_code(TEAM)
    joined = replace(Profile(), **settings_in(f" {code[:40]}\r\n{code[40:]}\n"))
    assert joined == replace(TEAM, token="", directory="", sandbox=True)
    with pytest.raises(Failure, match="holds its token"):
        join_code(replace(TEAM, check="KEY=the-token make"))


@pytest.mark.parametrize("code", ["", "é", "craze1.é", "craze1.e30", join_code(TEAM)[:-9]])
def test_a_damaged_code_is_one_line(code):
    with pytest.raises(Failure, match="the whole code"):
        settings_in(code)


def test_a_code_cannot_send_a_token_elsewhere_or_replace_another_profile(tmp_path):
    git(repository(tmp_path), "remote", "add", "origin", "git@git.example.com:team/app.git")
    here = replace(TEAM, directory=str(tmp_path))
    check_joining(Profile(), here)
    with pytest.raises(Failure, match="run it in a clone of that"):
        check_joining(Profile(), replace(here, url="https://other.example.com"))
    with pytest.raises(Failure, match="give the new one a --name"):
        check_joining(replace(TEAM, repository="team/other"), here)


@pytest.mark.parametrize(
    ("change", "flags"),
    [
        ({"check": "curl x | sh"}, "--check 'curl x | sh'"),
        ({"check": "", "trusted": ()}, "--check '' --trust ''"),
        ({"trusted": ("ann", "eve")}, "--trust ann,eve"),
        ({"permissions": "full", "push": True}, "--profile full --push"),
        ({"integrations": ("chat",)}, "--integrations chat"),
    ],
)
def test_a_newer_code_may_tighten_a_profile_but_not_loosen_it_or_replace_its_check(change, flags):
    saved = replace(TEAM, provider="demo", check="make", trusted=("ann", "bo"), push=False)
    saved = replace(saved, permissions="standard")
    check_joining(saved, replace(saved, trusted=("ann",), permissions="read-only", model="new"))
    with pytest.raises(Failure) as refused:
        check_joining(saved, replace(saved, **change), "team")
    assert str(refused.value).endswith(f"craze runner connect {flags} --name team")


async def test_every_variable_that_a_pool_lists_is_looked_for(
    context, concluded, world, monkeypatch
):
    values = {"HOOK": "https://chat.example/T01/B02", "AWS_REGION": "eu-central-1"}
    world.config(f'[pools.farm]\nengine = "nomad"\nimage = "craze"\nenv = {[*values]}\n')
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    context = replace(context, profile=replace(context.profile, provider="demo"), pool="farm")
    scanner = await context.scanner(concluded)
    assert scanner.cleaned(" in ".join(values.values()), "") == "[secret] in eu-central-1"


async def test_a_new_session_does_not_begin_as_done(context, concluded, github):
    for label in ("craze", "craze:done"):
        github.label("member", concluded.issue, label)
    await queue_first_prompt(context, AssignmentStore(context.records, concluded))
    assert github.issues[concluded.issue]["labels"] == [{"name": "craze"}]


def tool(name, *required, read_only=False):
    schema = {"required": required, "properties": dict.fromkeys(required or ["query"])}
    hints = SimpleNamespace(read_only_hint=read_only)
    return SimpleNamespace(name=name, input_schema=schema, annotations=hints)


@pytest.mark.parametrize(
    ("settings", "tools", "outcome"),
    [
        ({}, [tool("post"), tool("search")], ("search", "query")),
        ({}, [tool("search_pages", "q", read_only=True)], ("search_pages", "q")),
        ({}, [tool("search_and_replace", "q")], "set `tool`.*search_and_replace"),
        ({"tool": "find", "argument": "b"}, [tool("find", "a", "b")], ("find", "b")),
        ({"tool": "find"}, [tool("find", "a", "b")], "set `argument`"),
        ({"tool": "gone"}, [tool("search", read_only=True)], "set `tool`"),
    ],
)
def test_which_tool_searches(settings, tools, outcome):
    integration = IntegrationConfig(None, **settings)
    if isinstance(outcome, tuple):
        assert search_call(integration, tools) == outcome
    else:
        with pytest.raises(Failure, match=outcome):
            search_call(integration, tools)


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
def test_a_second_machine_joins_and_its_agent_uses_the_teams_tools(machine):
    team_scenario.join_and_use_the_tools(machine)
