"""The provider table, the choice of a provider, and each one's state."""

import subprocess
import sys

import pytest

from craze.agents.availability import provider_states, start_warning, state_of
from craze.agents.permission_levels import APPROVAL_MODES
from craze.agents.provider_table import KNOWN
from craze.agents.providers import (
    chosen_agent_bin,
    find_binary,
    find_provider,
    not_found,
    refuse_launch,
    resolve_provider,
)
from craze.agents.trust.table import LOADERS, LOADS_NOTHING
from craze.errors import UsageError
from craze.store.config import Config, interpret
from protocol.control.launch import LaunchSpec

HARNESSES = """pi openclaw codex claude gemini cursor copilot droid fast-agent grok-build iflow
kilocode kimi kiro mux opencode pool qoder qwen trae zeroclaw hermes"""


def config(**document):
    return interpret(document, {})


def known(name):
    return find_provider(name, Config())


@pytest.fixture
def installed(world, monkeypatch):
    monkeypatch.setenv("PATH", str(world.bin))
    return lambda name: str(world.program(name, ""))


def test_every_harness_is_a_row_that_downloads_nothing():
    rows = [known(name) for name in HARNESSES.split()]
    assert len({row.id for row in rows}) == 22
    assert not {"npx", "uvx"} & {program for row in rows for program in row.programs}
    assert known("factory-droid").id == "droid"


@pytest.mark.parametrize(
    ("flag", "variable", "saved", "chosen", "warns", "save"),
    [
        ("gx", "grok", "native", "gx", False, True),
        ("", "grok", "native", "grok", False, True),
        ("", "", "native", "native", False, True),
        ("", "", "Grok", "grok", False, True),
        (None, "", "", "cursor", False, True),
        ("", "nope", "native", "cursor", True, False),
        ("", "", "nope", "cursor", True, False),
        ("demo", "", "", "demo", False, False),
    ],
)
def test_precedence(flag, variable, saved, chosen, warns, save):
    choice = resolve_provider(flag, config(provider=saved), {"CRAZE_PROVIDER": variable})
    assert (choice.provider.id, "nope" in choice.warning, choice.save) == (chosen, warns, save)


def test_an_unknown_flag_is_refused_and_not_echoed():
    with pytest.raises(UsageError, match="unknown provider") as refused:
        resolve_provider("sk-secret", Config())
    assert "secret" not in str(refused.value)


def test_the_config_adds_rows_and_amends_known_ones():
    agents = {
        "cursor": "/opt/c",
        "grok": {"command": ["wrap", "grok"], "label": "Mine", "asks": True},
        "say": {"command": ["echo"], "protocol": "text"},
    }
    cursor, grok, say = (find_provider(name, config(agents=agents)) for name in agents)
    assert (cursor.programs, cursor.arguments) == (("/opt/c",), ("--trust", "acp"))
    assert (grok.label, grok.dialect, grok.arguments) == ("Mine", "grok", ("grok",))
    assert (grok.bypass_arguments, grok.asks, say.kind) == ((), True, "text")


@pytest.mark.parametrize(
    ("name", "spec", "flag", "variable", "message"),
    [
        ("native", {}, "x", "", "--agent-bin cannot be used with provider native, which runs"),
        ("native", {}, "", "x", "CRAZE_AGENT_BIN cannot be used .* craze; unset it"),
        ("pi", {"permission_mode": "prompt"}, "", "", "--no-force cannot be used with provider pi"),
        ("pi-cli", {"profile": "standard"}, "", "", "--profile standard cannot"),
        ("codex-cli", {"permission_mode": "prompt"}, "", "", "never asks"),
    ],
)
def test_launches_that_are_refused(name, spec, flag, variable, message):
    refuse_launch(known(name), LaunchSpec(), "", {})
    with pytest.raises(UsageError, match=message):
        refuse_launch(known(name), LaunchSpec(**spec), flag, {"CRAZE_AGENT_BIN": variable})


def test_the_search_for_a_binary(installed, home, monkeypatch):
    assert not_found(known("cursor")) == (
        "agent binary not found: cursor-agent is not on PATH (also tried agent); "
        f"install it, or set [agents].cursor in {home}/.craze/config.toml"
    )
    second = installed("agent")
    assert find_binary(known("cursor")) == second
    assert installed("cursor-agent") == find_binary(known("cursor"))
    assert find_binary(known("cursor"), "/no/such") is None
    monkeypatch.chdir(home)
    assert chosen_agent_bin("./x", {"CRAZE_AGENT_BIN": "y"}) == f"{home}/x"
    assert chosen_agent_bin("", {"CRAZE_AGENT_BIN": "y"}) == "y"


def test_the_lists(installed):
    def ids(listing):
        return [state.id for state in provider_states(Config(), listing)]

    assert ids("usual") == ["cursor", "grok", "native"]
    for program in ("gx", "grok", "opencode"):
        installed(program)
    assert ids("usual") == ["cursor", "grok", "gx", "native", "opencode"]
    assert ids("picker") == [*ids("usual"), "demo"]
    assert set(HARNESSES.split()) < set(ids("all")) - {"demo"} == set(ids("all"))


def test_reasons_and_fixes(installed, monkeypatch):
    states = {s.id: s for s in provider_states(config(agents={"grok": "/opt/g"}), "all")}
    assert states["cursor"].reason == "cursor-agent not found on PATH"
    assert states["cursor"].fix.startswith("install cursor-agent, or set [agents].cursor in /")
    assert states["grok"].reason == "[agents].grok /opt/g not found"
    assert states["gemini"].fix.startswith("npm install -g @google/gemini-cli, or set")
    assert states["native"].state == "needs_setup"
    monkeypatch.setenv("CRAZE_AGENT_BIN", installed("other"))
    assert [state.state for state in provider_states(Config())[:2]] == ["ready", "unavailable"]
    assert provider_states(Config(), agent_bin="")[0].state == "unavailable"


def test_pis_adapter_is_not_ready_without_pi(installed):
    installed("pi-acp")
    assert state_of(known("pi")).reason == "pi not found on PATH"
    installed("pi")
    assert state_of(known("pi")).state == "ready"


def test_cursor_outside_the_macos_login_session(installed):
    assert "not found" in state_of(known("cursor"), outside=lambda: True).reason
    installed("cursor-agent")
    assert "login keychain" in state_of(known("cursor"), outside=lambda: True).reason
    assert start_warning(known("cursor"), lambda: True).startswith("cursor may not start here: ")
    assert start_warning(known("grok"), lambda: True) is None


def test_the_table_is_light_to_import():
    source = "import sys, craze.agents.availability; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", source], text=True).split()
    assert not {"trio", "protocol.acp"} & set(modules)


def test_every_provider_says_what_it_loads_from_a_project():
    """One that said nothing would start in an untrusted folder with all of its hooks on."""
    covered = [name for loader in LOADERS for name in loader.providers]
    assert sorted([*covered, *LOADS_NOTHING]) == sorted(row.id for row in KNOWN)


def test_a_greeting_name_in_a_row_has_approval_modes():
    assert {row.greets_as for row in KNOWN} - APPROVAL_MODES.keys() == {""}
