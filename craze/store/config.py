"""Reading `config.toml`.

A bad value is replaced by its default and reported in one line. It never stops craze from starting.
"""

import math
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import field, fields
from pathlib import Path
from typing import Any

from craze.errors import Failure
from craze.store.budget_rules import Measure, parse_amount
from craze.store.config_section import TableReader
from craze.store.config_tables import (
    AgentConfig,
    IntegrationConfig,
    MachineConfig,
    McpServer,
    MessageLimits,
    NotificationSettings,
    PoolConfig,
    SandboxConfig,
    read_age,
    read_agent,
    read_flag,
    read_integration,
    read_keys,
    read_machine,
    read_mcp_server,
    read_pool,
    read_private_hosts,
    read_sandbox,
)
from craze.store.host_patterns import HostPattern
from craze.store.paths import config_path, display_path
from craze.system.files import decode_text, os_error_text, read_bytes
from craze.system.terminal_text import row_text
from craze.system.units import parse_limit
from protocol.control.launch import PERMISSIONS, Permissions, UsageBudget
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern
from protocol.text import MIB

_ERROR_POSITION = lazy_pattern(r"\(at line (\d+), column (\d+)\)$")
_LOOKALIKES = {
    "\0": "a NUL, so this is not UTF-8 text",
    "```": "a Markdown code fence",
    "[\xa0\u2000-\u200d\u202f\u2060\u3000\ufeff]": "a no-break or invisible space",
    "[“”‘’„]": "a curly quote",
}


def lookalike_hint(text: str, error: Exception) -> str:
    """Name the character at which `tomllib` failed, if it is one that people cannot see is wrong.

    Web pages, chats and word processors put such characters into text. The hint is worded to end
    the parser's message, is `""` if there is none, and quotes nothing from the file.
    """
    if position := _ERROR_POSITION.search(str(error)):
        rest = text.split("\n")[int(position[1]) - 1][int(position[2]) - 1 :]
        for pattern, name in _LOOKALIKES.items():
            if re.match(pattern, rest):
                return f", which is {name}"
    return ""


_SWITCHES = ("journal", "control_socket", "detach", "starter", "checkpoints")
_DAILY_CAPS = ("max_daily_cost", "max_daily_tokens")
_SETTINGS = (
    *_SWITCHES,
    "background",
    "host_idle_exit",
    "host_idle_exit_unattended",
    "host_status",
    "max_working",
    *_DAILY_CAPS,
    "permissions",
    "provider",
    "provider_retries",
    "purge_after",
    "terminal_title",
    "theme",
)
"""The keys that belong above the first table."""
_NAMES_PERMISSIONS = lazy_pattern(r"^[ \t]*permissions?\b", re.MULTILINE)
_NAMES_DAILY_CAP = lazy_pattern(r"^[ \t]*max_daily_", re.MULTILINE)
_NO_CHECKPOINTS = lazy_pattern(r"^[ \t]*checkpoints *= *false\b", re.MULTILINE)


@frozen(kw_only=True)
class ClaudeCompat:
    """Which of Claude Code's files the native agent reads."""

    instructions: bool = True
    rules: bool = True
    skills: bool = True
    commands: bool = True
    plugins: bool = True
    agents: bool = True


@frozen(kw_only=True)
class Config:
    """The settings in force.

    `journal`, `control_socket`, `detach` and `starter` already reflect their `CRAZE_*` variables.
    """

    theme: str = "craze-dark"
    provider: str = ""
    """The name as the file has it. Only the provider table knows whether it exists."""
    permissions: Permissions | None = None
    """The permissions of a new session that is started without a flag for them."""
    journal: bool = True
    control_socket: bool = True
    detach: bool = True
    starter: bool = True
    host_idle_exit: float = 3600.0
    """In seconds; `never` is infinity."""
    host_idle_exit_unattended: float = 600.0
    purge_after: float = math.inf
    """How many seconds a deleted session is kept."""
    max_working: float = math.inf
    """How many sessions may work at once, before new work waits."""
    terminal_title: bool = True
    background: bool = True
    host_status: bool = True
    provider_retries: int = 3
    checkpoints: bool = True
    daily_budget: UsageBudget | None = None
    """What all sessions together may use in a day."""
    worktree_setup: str = ""
    worktree_teardown: str = ""
    land_check: str = ""
    sandbox: SandboxConfig = field(default_factory=SandboxConfig)
    agent_paths: Mapping[str, str] = field(default_factory=dict)
    agents: Mapping[str, AgentConfig] = field(default_factory=dict)
    mcp: Mapping[str, McpServer] = field(default_factory=dict)
    integrations: Mapping[str, IntegrationConfig] = field(default_factory=dict)
    machines: Mapping[str, MachineConfig] = field(default_factory=dict)
    pools: Mapping[str, PoolConfig] = field(default_factory=dict)
    keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    private_hosts: tuple[HostPattern, ...] = ()
    """The hosts with private addresses that native's `webfetch` may reach."""
    compat_claude: ClaudeCompat = ClaudeCompat()
    notifications: NotificationSettings = field(default_factory=NotificationSettings)
    messages: MessageLimits = field(default_factory=MessageLimits)
    problems: tuple[str, ...] = ()
    """One line for each thing that the user should fix. A broken file is a single problem."""
    broken: str = ""
    """Why the file could not be read at all."""


class BrokenConfig(Failure):
    """The file exists, and is unreadable or not TOML."""


def pool_named(name: str, config: Config) -> PoolConfig:
    """Raises `Failure`, with the config's own problem if that is why there is none."""
    if pool := config.pools.get(name):
        return pool
    problems = (each for each in config.problems if config.broken or f" pools.{name} " in each)
    raise Failure(next(problems, f"config.toml has no [pools.{row_text(name, 64)}]"))


def load_config() -> Config:
    """Read the user's settings. It never raises: see `Config.problems`."""
    try:
        _, document = read_config_file(config_path())
    except BrokenConfig as error:
        # What the file switched off is unknown, so nothing that could expose a session runs.
        # Checkpoints protect the user's files, and only a line that says so turns them off.
        text = _legible_text()
        problem = f"{error}; the journal, the control socket and detached sessions are off"
        return Config(
            journal=False,
            control_socket=False,
            detach=False,
            starter=False,
            checkpoints=not _NO_CHECKPOINTS.search(text),
            permissions="read-only" if _NAMES_PERMISSIONS.search(text) else None,
            daily_budget=UsageBudget(cost_pico_usd=0) if _NAMES_DAILY_CAP.search(text) else None,
            sandbox=_sandbox_despite(error, text),
            problems=(problem,),
            broken=str(error),
        )
    return interpret(document, os.environ)


def _legible_text() -> str:
    """Whatever can be read of a broken file, to search it for settings that must fail closed."""
    try:
        return decode_text(read_bytes(config_path())).replace("\0", "")
    except OSError:
        return ""


def _sandbox_despite(broken: BrokenConfig, text: str) -> SandboxConfig:
    """The sandbox of a broken file.

    If the file may ask for one, no agent starts until it is fixed.
    """
    return SandboxConfig(enabled=True, fault=str(broken)) if "sandbox" in text else SandboxConfig()


def read_config_file(path: Path) -> tuple[bytes, dict[str, Any]]:
    """The file's bytes and its TOML, both empty if it is missing. Raises `BrokenConfig`."""
    try:
        data = read_bytes(path, MIB)
        text = decode_text(data, "strict")
        return data, tomllib.loads(text)
    except FileNotFoundError:
        return b"", {}
    except OSError as error:
        cause = f"cannot be read: {os_error_text(error)}"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"is not UTF-8 text (at line {line})"
    except RecursionError:
        cause = "is nested too deeply"
    except ValueError as error:
        cause = f"is not valid TOML: {row_text(str(error))}{lookalike_hint(text, error)}"
    raise BrokenConfig(f"{display_path(path)} {cause}")


def interpret(document: dict[str, Any], environ: Mapping[str, str]) -> Config:
    """Turn a parsed file and an environment into a `Config`.

    Misplaced settings are removed from `document` on the way.
    """
    problems: list[str] = []
    top, default = TableReader(document, "", problems), Config()
    for key, value in top.misplaced(_SETTINGS):
        is_limit = key == "permissions" and value not in ("bypass", "full")
        if is_limit or key in _DAILY_CAPS or (key in _SWITCHES and value is not True):
            document[key] = value  # A restriction applies even if it is misplaced.
    socket = top.switch("control_socket", "control socket", environ)
    agents = top.entries("agents", read_agent)
    claude = top.section("compat").section("claude")
    worktree, land = top.section("worktree"), top.section("land")
    webfetch = top.section("webfetch")
    return Config(
        theme=top.value("theme", _text, "") or default.theme,
        provider=top.value("provider", _text, ""),
        permissions=_permissions(top, document, problems),
        journal=top.switch("journal", "journal", environ),
        control_socket=socket,
        detach=socket and top.switch("detach", "detached sessions", environ),
        starter=top.switch("starter", "the warm starter", environ),
        host_idle_exit=top.value("host_idle_exit", _limit, default.host_idle_exit),
        host_idle_exit_unattended=top.value(
            "host_idle_exit_unattended", _limit, default.host_idle_exit_unattended
        ),
        purge_after=top.value("purge_after", _age, default.purge_after),
        max_working=top.value("max_working", _slots, default.max_working),
        terminal_title=top.value("terminal_title", read_flag, True),
        background=top.value("background", read_flag, True),
        host_status=top.value("host_status", read_flag, True),
        provider_retries=top.value("provider_retries", _retries, default.provider_retries),
        checkpoints=top.value("checkpoints", read_flag, True),
        daily_budget=_daily_budget(top, problems),
        worktree_setup=worktree.value("setup", _text, ""),
        worktree_teardown=worktree.value("teardown", _text, ""),
        land_check=land.value("check", _text, ""),
        sandbox=top.value("sandbox", read_sandbox, default.sandbox),
        agent_paths={name: path for name, path in agents.items() if isinstance(path, str)},
        agents={name: agent for name, agent in agents.items() if isinstance(agent, AgentConfig)},
        mcp=top.entries("mcp", read_mcp_server),
        integrations=top.entries("integrations", read_integration),
        machines=top.entries("machines", read_machine),
        pools=top.entries("pools", read_pool),
        keys=top.entries("keys", read_keys),
        private_hosts=webfetch.value("allow_private", read_private_hosts, ()),
        compat_claude=ClaudeCompat(
            **{part.name: claude.value(part.name, read_flag, True) for part in fields(ClaudeCompat)}
        ),
        notifications=top.section("notifications").settings(NotificationSettings),
        messages=top.section("messages").settings(MessageLimits),
        problems=(
            *problems,
            *top.misspellings(),
            *claude.misspellings(),
            *worktree.misspellings(),
            *land.misspellings(),
            *webfetch.misspellings(),
        ),
    )


def _permissions(
    top: TableReader, document: dict[str, Any], problems: list[str]
) -> Permissions | None:
    """Read `permissions`.

    A misspelt value means read-only, and the key `permission` is accepted too, so that a typo never
    lifts a limit.
    """
    written = top.value("permissions", lambda value: value, document.get("permission"))
    known = next((name for name in PERMISSIONS if name == written), None)
    if written is None or known:
        return known
    names = ", ".join(PERMISSIONS)
    problems.append(f"config.toml: permissions must be one of {names}; using read-only")
    return "read-only"


def _daily_budget(top: TableReader, problems: list[str]) -> UsageBudget | None:
    """Read the daily caps. One that cannot be read allows nothing, so a typo never lifts it."""

    def cap(measure: Measure) -> int | None:
        if (written := top.value(f"max_daily_{measure}", str, None)) is None:
            return None
        try:
            return round(parse_amount(measure, written))
        except ValueError as error:
            problems.append(f"config.toml: max_daily_{measure} {error}; no turn starts until it is")
            return 0

    budget = UsageBudget(cost_pico_usd=cap("cost"), tokens=cap("tokens"))
    return None if budget == UsageBudget() else budget


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("must be a string")
    return value.strip()


def _retries(value: object) -> int:
    if type(value) is not int or not 0 <= value <= 3:
        raise ValueError("must be 0, 1, 2 or 3")
    return value


def _slots(value: object) -> float:
    if type(value) is not int or value < 0:
        raise ValueError("must be a whole number, or 0 for no limit")
    return value or math.inf


def _age(value: object) -> float:
    """Read an age in seconds. `never` and zero mean no limit, as zero does in `[messages]`."""
    return math.inf if str(value).strip().lower() == "never" else read_age(value) or math.inf


def _limit(value: object) -> float:
    try:
        return parse_limit(str(value))
    except ValueError:
        raise ValueError('must be "never" or a duration such as "90s" or "1h30m"') from None
