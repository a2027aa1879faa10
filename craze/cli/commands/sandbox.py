"""`craze sandbox`: explain what the sandbox would allow, and show what it has denied."""

import os
import sys
import time
from pathlib import Path
from typing import Annotated, Literal

import trio
from cyclopts import App, Parameter

from craze.agents.providers import resolve_provider
from craze.agents.sandbox import sandbox_request
from craze.cli.find_session import find_session
from craze.cli.flags.checks import exclusive, workspace_path
from craze.cli.output.json_lines import Json, json_line
from craze.cli.stderr import say
from craze.errors import UsageError
from craze.store.config import Config, load_config
from craze.store.host_patterns import HostPattern, host_of_url
from craze.system.ids import short_id
from craze.system.terminal_text import strip_controls
from craze.workspace.repository import real_path
from craze.workspace.sandbox.needs import expand
from craze.workspace.sandbox.network import HostDenied, Network, resolve
from craze.workspace.sandbox.policy import Access, AccessOutcome, AccessVerdict, Policy
from craze.workspace.sandbox.policy_builder import build_policy
from craze.workspace.sandbox.storage import Denial, DenialReader
from protocol.control.launch import LaunchSpec
from protocol.frozen import frozen
from protocol.times import Time, format_time

_SEATBELT_DENIALS = 'sender == "Sandbox" AND eventMessage CONTAINS "deny"'
_RECENT_MINUTES = 10
_POLL_SECONDS = 0.25
_Text = str | None

sandbox = App(name="sandbox")


@frozen
class ExplainedAccess:
    status: AccessOutcome
    question: str
    reason: str


@frozen
class ExplainedRule:
    path: str
    access: Access
    reason: str


@frozen
class ExplainedPolicy:
    rules: tuple[ExplainedRule, ...]
    variables: tuple[str, ...]
    hosts: tuple[str, ...]
    """The hosts that it may reach. `*` is any."""


@frozen
class DeniedConnection:
    at: Time
    session: str
    short: str
    host: str
    reason: str


@sandbox.command(
    help="Predict whether the sandbox allows an access. With no question, list its rules."
)
def explain(
    *,
    path: Annotated[_Text, Parameter(help="A file or directory.", metavar="PATH")] = None,
    op: Annotated[
        Literal["read", "write"] | None, Parameter(help="read or write.", metavar="OP")
    ] = None,
    host: Annotated[
        _Text, Parameter(help="A host to connect to, on port 443 or HOST:PORT.", metavar="HOST")
    ] = None,
    provider: Annotated[_Text, Parameter(help="For this agent.", metavar="ID")] = None,
    workspace: Annotated[_Text, Parameter(help="Working here.", metavar="DIR")] = None,
    session: Annotated[_Text, Parameter(help="For this session.", metavar="ID")] = None,
    json: Json = False,
) -> None:
    exclusive(path=path is not None, host=host is not None)
    exclusive(session=session, provider=provider)
    exclusive(session=session, workspace=workspace)
    if (path is None) != (op is None) or "" in (path, host):
        raise UsageError("ask either --path PATH --op read|write, or --host HOST")
    policy = _policy(load_config(), session, provider, workspace)
    assert policy.network
    if path and op:
        asked = real_path(expand(path, os.environ))
        verdict, question = policy.judge_path(asked, op), f"{op} {asked}"
    elif host:
        verdict, question = _judge_host(policy.network, host), f"connect to {host}"
    elif json:
        listed = (ExplainedRule(str(r.path), r.access, r.why) for r in policy.rules.values())
        hosts = tuple(map(str, policy.network.hosts))
        print(json_line(ExplainedPolicy(tuple(listed), policy.variables, hosts)), end="")
        return
    else:
        variables = f"it inherits the variables {', '.join(policy.variables)}"
        rules = (rule.described() for rule in policy.rules.values())
        _print(*rules, variables, policy.network.described())
        return
    if json:
        print(json_line(ExplainedAccess(verdict.outcome, question, verdict.reason)), end="")
    else:
        _print(f"{verdict.outcome}: {question}: {verdict.reason}")


@sandbox.command(help="Show the connections that sandboxes are denied; on macOS, files too.")
async def watch(
    *,
    recent: Annotated[bool, Parameter(help="Show the last ten minutes, and exit.")] = False,
    json: Json = False,
) -> None:
    follows = not recent and sys.stdout.isatty()
    async with trio.open_nursery() as tasks:
        if sys.platform == "darwin" and not json:
            tasks.start_soon(_show_seatbelt_log, follows)
        reader, since = DenialReader(), time.time() - _RECENT_MINUTES * 60
        while True:
            for denial in reader.take_new():
                if denial.at >= since:
                    _print_denial(denial, json=json)
            if not follows:
                return
            await trio.sleep(_POLL_SECONDS)


def _print_denial(denial: Denial, *, json: bool) -> None:
    session, short = denial.session_id, short_id(denial.session_id)
    if json:
        denied = DeniedConnection(format_time(denial.at), session, short, denial.host, denial.why)
        print(json_line(denied), end="", flush=True)
    else:
        at = time.strftime("%H:%M:%S", time.localtime(denial.at))
        _print(f"{at} {short} denied {denial.host}: {denial.why}")


async def _show_seatbelt_log(follows: bool) -> None:
    mode = ("stream",) if follows else ("show", "--last", f"{_RECENT_MINUTES}m")
    log = ["/usr/bin/log", *mode, "--style", "compact", "--predicate", _SEATBELT_DENIALS]
    await trio.run_process(log, check=False)


def _judge_host(network: Network, host: str) -> AccessVerdict:
    wanted: HostPattern | None = host_of_url(host if "://" in host else f"https://{host}")
    if wanted is None:
        raise UsageError("--host takes a name or an address, as in example.org or localhost:5432")
    try:
        pattern = network.pattern_for(wanted)
        network.check_addresses(wanted, resolve(wanted))
    except HostDenied as denial:
        return AccessVerdict("denied", str(denial))
    return AccessVerdict(
        "allowed", "the network is on" if pattern.name == "*" else f"{pattern} is let in"
    )


def _policy(config: Config, session: _Text, provider: _Text, workspace: _Text) -> Policy:
    """Build the policy of a session, or of a new one with this provider and workspace."""
    spec, session_id = LaunchSpec(sandbox=config.sandbox.enabled), ""
    if session:
        found = find_session(session)
        session_id, provider, workspace = found.session_id, found.provider, found.workspace
        spec = found.row.saved_launch if found.row else spec
    chosen = resolve_provider(provider, config).provider
    directory = Path(workspace_path(workspace))
    policy = build_policy(sandbox_request(chosen, directory, config, spec, session_id=session_id))
    if not spec.sandbox:
        say("the sandbox is off here; this is what --sandbox would do", "craze sandbox explain")
    return policy


def _print(*lines: str) -> None:
    for line in lines:
        print(
            strip_controls(os.fsencode(line).decode("utf-8", "replace")).replace("\n", " "),
            flush=True,
        )
