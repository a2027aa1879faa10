"""The tables of `config.toml` as types, each with its reader.

They are agents, MCP servers, machines, pools, keys, the sandbox, notifications and messages. A
reader takes a TOML value and returns it typed, or raises a `ValueError`. The error never quotes the
value, since that may be a secret.
"""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from typing import ClassVar, Literal, TypeAlias, TypeVar

from craze.store.host_patterns import LOCALHOST, HostPattern
from craze.system.terminal_text import row_text
from craze.system.units import parse_duration
from protocol.codec import from_json
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern


@frozen(kw_only=True)
class ConfigTable:
    """A table with snake_case keys, which keeps the keys that it does not know in `unknown`."""

    SNAKE_CASE: ClassVar[bool] = True
    unknown: Mapping[str, object] = field(
        default_factory=dict, metadata={"leftovers": True}, repr=False
    )


@frozen(kw_only=True)
class AgentConfig(ConfigTable):
    """`[agents.NAME]`: an agent that speaks ACP, or a command that answers in plain text."""

    command: tuple[str, ...] = ()
    """Empty only in a table that does nothing but give a known provider its `fallback`."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    label: str = ""
    protocol: Literal["acp", "text"] = "acp"
    asks: bool = False
    """The user vouches that this agent asks for permission before every change."""
    state: tuple[str, ...] = ()
    """The paths that it may write in a sandbox, besides the workspace."""
    fallback: tuple[str, ...] = ()
    """The providers that take over at a usage limit, in order."""


@frozen(kw_only=True)
class McpCommand(ConfigTable):
    """`[mcp.NAME]`: a server that the agent starts."""

    command: str
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)


@frozen(kw_only=True)
class McpUrl(ConfigTable):
    """`[mcp.NAME]`: a server that the agent reaches over HTTP."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


McpServer: TypeAlias = McpCommand | McpUrl


@frozen
class IntegrationConfig:
    """`[integrations.NAME]`: a server that the runner searches. No session is given it."""

    server: McpServer
    description: str = ""
    tool: str = ""
    argument: str = ""


@frozen(kw_only=True)
class MachineConfig(ConfigTable):
    """`[machines.NAME]`: how to run a command there, and craze's path over there."""

    ssh: str = ""
    args: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    """A prefix that takes the place of `ssh`, such as `docker exec -i NAME`."""
    craze: str = "craze"


@frozen(kw_only=True)
class PoolConfig(ConfigTable):
    """`[pools.NAME]`: a cluster, and the job that each session gets in it."""

    engine: str
    args: tuple[str, ...] = ()
    """Options for each call of `nomad` or `kubectl`."""
    image: str = ""
    command: str = "craze"
    """The path of craze in the image, or else on the nodes."""
    driver: str = ""
    cpu: int = 500
    """In the engine's own unit: MHz for Nomad, and thousandths of a core for Kubernetes."""
    memory: int = 2048
    """In MiB."""
    env: tuple[str, ...] = ()
    config: str = ""
    """A file here, which becomes each job's `config.toml`."""
    idle: str = "10m"


@frozen(kw_only=True)
class SandboxConfig(ConfigTable):
    """`[sandbox]`. With a `fault` it is enabled and cannot start, so a typo never unconfines."""

    enabled: bool = False
    remote_work: bool = True
    """Confine what runs here of work that came from another machine."""
    network: tuple[str, ...] = ("*",)
    """The hosts that the agent may reach, besides its model's."""
    runner_network: tuple[str, ...] = ()
    """More hosts for the runner's assignments, to which `network` does not apply."""
    offline: bool = False
    """Set by `network = false`, which blocks the model's host too."""
    env: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()
    fault: str = ""


_TableT = TypeVar("_TableT", bound=ConfigTable)


def read_agent(name: str, value: object) -> AgentConfig | str:
    """Read an agent's definition, or the path of a known agent's binary."""
    if isinstance(value, dict) and value.keys() == {"fallback"}:
        return _read_table(AgentConfig, value)
    if name == "native":
        raise ValueError("native runs inside craze and has no command")
    if not isinstance(value, dict):
        if not isinstance(value, str) or not value.startswith("/"):
            raise ValueError("it must be an absolute path, or a table with a command")
        return value
    if isinstance(command := value.get("command"), str):
        value = {**value, "command": _words(command)}
    agent = _read_table(AgentConfig, value)
    if not agent.command or not agent.command[0]:
        raise ValueError(f"command is {'empty' if 'command' in value else 'missing'}")
    _check_paths("state", agent.state)
    return agent


def read_sandbox(value: object) -> SandboxConfig:
    """Read `[sandbox]`. Unlike the other readers it does not raise, but sets `fault`."""
    try:
        if not isinstance(value, dict):
            raise ValueError("it must be a table")
        network = value.get("network", True)
        lists = {
            "network": _hosts("network", ["*"] if isinstance(network, bool) else network),
            "runner_network": _hosts("runner_network", value.get("runner_network", [])),
        }
        sandbox = from_json(SandboxConfig, {**value, **lists})
        sandbox = replace(sandbox, offline=network is False)
        for key in [*sandbox.unknown, *(value.keys() & {"fault", "offline"})]:
            raise ValueError(f"{row_text(key, 80)} is not a setting")
        for key in ("read", "write", "hide"):
            _check_paths(key, getattr(sandbox, key))
    except ValueError as error:
        return SandboxConfig(enabled=True, fault=f"config.toml: [sandbox]: {error}")
    return sandbox


def read_private_hosts(value: object) -> tuple[HostPattern, ...]:
    return tuple(map(HostPattern.parse, _hosts("allow_private", value)))


def read_mcp_server(_name: str, value: object) -> McpServer:
    if not isinstance(value, dict) or ("command" in value) == ("url" in value):
        raise ValueError("it must be a table with either a command or a url")
    if "command" in value:
        if value["command"] == "":
            raise ValueError("command is empty")
        return _read_table(McpCommand, value)
    server = _read_table(McpUrl, value)
    if not server.url.lower().startswith(("http://", "https://")):
        raise ValueError("url must start with http:// or https://")
    return server


def read_integration(name: str, value: object) -> IntegrationConfig:
    server, texts = read_mcp_server(name, value), {}
    for key in ("description", "tool", "argument"):
        if not isinstance(text := server.unknown.get(key, ""), str):
            raise ValueError(f"{key} must be a string")
        texts[key] = text
    return IntegrationConfig(server, **texts)


def read_machine(name: str, value: object) -> MachineConfig:
    machine = _read_table(MachineConfig, value)
    if machine.command and (machine.ssh or machine.args):
        raise ValueError("command takes the place of ssh and args")
    if isinstance(value, dict) and "command" in value:
        if not (machine.command and all(machine.command)):
            raise ValueError("command must be a list of words")
        return machine
    destination = machine.ssh or name
    if destination.startswith("-") or destination.split() != [destination]:
        raise ValueError("ssh must be a host or user@host; options go in args")
    return replace(machine, ssh=destination)


def read_pool(_name: str, value: object) -> PoolConfig:
    if not isinstance(value, dict):
        raise ValueError("it must be a table")
    if value.get("engine") not in ("nomad", "kubernetes"):
        raise ValueError('engine must be "nomad" or "kubernetes"')
    names = value.get("env", [])
    if not (isinstance(names, list) and all(str(each).isidentifier() for each in names)):
        raise ValueError("env must be a list of names of variables, without their values")
    _check_no_nul(pool := from_json(PoolConfig, value))
    if pool.engine == "kubernetes" and (pool.driver or not pool.image):
        raise ValueError("Kubernetes needs an image, and takes no driver")
    if not (pool.command and (pool.image or "command" in value)):
        raise ValueError("it needs an image, or in command the path of craze on the nodes")
    if pool.cpu < 1 or pool.memory < 1:
        raise ValueError("cpu and memory must be whole numbers above 0")
    if any(re.match("--?(token|password)(=|$)", each) for each in pool.args):
        raise ValueError("args are stored and shown, so a token belongs in the environment")
    _check_paths("config", (pool.config,) if pool.config else ())
    try:
        parse_duration(pool.idle)
    except ValueError as error:
        raise ValueError(f"idle {error}") from None
    return pool


def read_keys(_action: str, value: object) -> tuple[str, ...]:
    keys = value if isinstance(value, list) else [value]
    if not all(isinstance(key, str) and key for key in keys):
        raise ValueError("it must be a key's name or a list of them")
    return tuple(map(str, keys))


def _read_table(kind: type[_TableT], value: object) -> _TableT:
    if not isinstance(value, dict):
        raise ValueError("it must be a table")
    for key in ("env", "headers"):
        pairs = value.get(key, {})
        if not isinstance(pairs, dict) or not all(isinstance(v, str) for v in pairs.values()):
            raise ValueError(f"{key} must be a table of strings")
    table = from_json(kind, value)
    _check_no_nul(table)
    return table


def _check_no_nul(table: ConfigTable) -> None:
    """No command line, variable or path can hold one."""
    for key, value in vars(table).items():
        is_pairs = isinstance(value, Mapping) and key != "unknown"
        texts = (*value, *value.values()) if is_pairs else value
        if isinstance(texts, str | tuple) and "\0" in "".join(texts):
            raise ValueError(f"{key} holds a NUL character")


def _check_paths(key: str, paths: tuple[str, ...]) -> None:
    if not all(path.startswith(("/", "~/")) and "\0" not in path for path in paths):
        raise ValueError(f"each path in {key} must start with / or ~/")


def _hosts(key: str, value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(host, str) for host in value):
        raise ValueError(
            f"{key} must be {'true, false or ' if key == 'network' else ''}a list of hosts"
        )
    if HostPattern(LOCALHOST) in [*map(HostPattern.parse, value)]:
        raise ValueError(f"in {key}, this machine needs a port, as in localhost:5432")
    return value


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        raise ValueError("command has an unclosed quote") from None


T = TypeVar("T")
_BACKENDS = ("auto", "notify-send", "osascript", "command", "ntfy")
_TOPIC_URL = lazy_pattern(r"https?://[^\s/@?#]+(/[^\s?#]+)?/[A-Za-z0-9_-]{1,64}")
_WEB_URL = lazy_pattern(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?/?(\?\S*)?")
_DAYS = lazy_pattern(r"([0-9]{1,5})d")
_CLOCK = lazy_pattern(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(:00)?")


def _setting(default: T, read: Callable[[object], T], *, secret: bool = False) -> T:
    """A field of a settings class, with the function that reads its TOML value."""
    return field(default=default, metadata={"read": read}, repr=not secret)


def read_flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def _count(value: object) -> int:
    if type(value) is not int or value < 0:
        raise ValueError("must be a whole number, 0 or more")
    return value


def _backend(value: object) -> str:
    if value not in _BACKENDS:
        raise ValueError(f"must be one of {', '.join(_BACKENDS)}")
    return str(value)


def _command(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        return ("/bin/sh", "-c", value) if value.strip() else ()
    if not isinstance(value, list) or not all(isinstance(word, str) for word in value):
        raise ValueError("must be a shell command, or a list of a program and its arguments")
    return tuple(value)


def _matching(pattern: re.Pattern[str], wanted: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if not isinstance(value, str) or not pattern.fullmatch(text := value.strip().rstrip("/")):
            raise ValueError(f"must be {wanted}")
        return text

    return read


def _clock(value: object) -> str:
    if not (found := _CLOCK.fullmatch(str(value).strip())):
        raise ValueError('must be a time of day such as "22:00"')
    return f"{found[1]:0>2}:{found[2]}"


def _duration(value: object) -> float:
    return parse_duration(str(value))


def read_age(value: object) -> float:
    days = _DAYS.fullmatch(str(value).strip())
    try:
        return int(days[1]) * 86400.0 if days else _duration(value)
    except ValueError:
        raise ValueError("must be an age such as 7d or 12h") from None


@frozen(kw_only=True)
class NotificationSettings:
    """`[notifications]`."""

    enabled: bool = _setting(True, read_flag)
    on_finished: bool = _setting(True, read_flag)
    from_sessions: bool = _setting(False, read_flag)
    backend: str = _setting("auto", _backend)
    command: tuple[str, ...] = _setting((), _command)
    max_per_hour: int = _setting(30, _count)
    quiet_hours_start: str = _setting("", _clock)
    quiet_hours_end: str = _setting("", _clock)
    coalesce_window: float = _setting(30.0, _duration)
    ntfy_url: str = _setting("", _matching(_TOPIC_URL, "like https://ntfy.sh/TOPIC"), secret=True)
    ntfy_token: str = _setting("", _matching(re.compile(r"[!-~]+"), "a token"), secret=True)
    ntfy_details: bool = _setting(False, read_flag)
    web_url: str = _setting("", _matching(_WEB_URL, "like https://box.example.net"))


@frozen(kw_only=True)
class MessageLimits:
    """`[messages]`."""

    max_hops: int = _setting(10, _count)
    wakes_per_hour: int = _setting(30, _count)
    max_age: float = _setting(0.0, read_age)
    max_per_stream: int = _setting(0, _count)
    """0 means no limit, as it does for `max_age`."""
