"""From a new process to an open session and back: the greeting, the login, a load, the close."""

import math
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count

import trio

from craze import __version__
from craze.agents.acp.dialects.standard import Dialect
from craze.agents.acp.rpc import RpcError
from craze.agents.acp.run import AcpRun
from craze.agents.acp.updates import UpdateReader
from craze.agents.interface import AgentFailed, Diagnostic
from craze.agents.process import AgentProcess
from craze.agents.provider import Provider
from craze.agents.report_batch import ReportBatch
from craze.agents.trust.table import ConfigSwitch
from craze.store.config import Config
from craze.store.config_tables import McpCommand
from craze.system.terminal_text import row_text
from protocol.acp.calls import AUTH_REQUIRED, AcpCall, dig_text
from protocol.acp.handshake import (
    VERSION,
    Authenticate,
    Implementation,
    Initialize,
    InitializeResult,
)
from protocol.acp.sessions import (
    CloseSession,
    LoadSession,
    McpOverHttp,
    McpOverStdio,
    NewSession,
    Pair,
    ResumeSession,
    SessionResult,
)
from protocol.codec import DecodeError, encode, from_json
from protocol.control.errors import Refusal
from protocol.control.events import Replay, ReplayEvent


def with_login_advice(message: str, provider: Provider, greeting: InitializeResult) -> str:
    """Add to `message` how to log in to this agent. craze never opens a browser for one."""
    return f"{message.rstrip('.')}; to log in, {_advice(provider, greeting)}"


def _advice(provider: Provider, greeting: InitializeResult) -> str:
    if greeting.terminal_logins:
        return f"run `craze auth login --agent {shlex.quote(provider.id)}`"
    if provider.login:
        return f"run `{provider.login}`"
    logins = greeting.logins
    ways = [row_text(login.description or login.name or login.id) for login in logins[:3]]
    return f"use one of: {' / '.join(ways)}" if ways else f"see the manual of {provider.id}"


SILENCE_SECONDS = 90
_CLIENT_CAPABILITIES = {
    "fs": {"readTextFile": False, "writeTextFile": False},
    "terminal": False,
    "auth": {"terminal": True},
    "subagents": {},
    "elicitation": {"form": {}},
    "session": {"configOptions": {"boolean": {}}},
    "_meta": {"parameterizedModelPicker": True},
}


def initialize_call() -> Initialize:
    return Initialize(VERSION, Implementation("craze", __version__), _CLIENT_CAPABILITIES)


async def greet(run: AcpRun) -> InitializeResult:
    """Send `initialize`.

    It has no deadline: a first run may download things, and the user can quit.
    """
    call = initialize_call()
    try:
        return checked_greeting(await run.peer.call(call, partial(from_json, InitializeResult)))
    except Refusal as refusal:
        raise failure_of(call, refusal, run.provider, run.greeting) from None


def checked_greeting(greeting: InitializeResult) -> InitializeResult:
    if greeting.protocol_version != VERSION:
        spoken = greeting.protocol_version
        raise AgentFailed(
            f"acp: the agent speaks version {spoken} of ACP, and craze speaks {VERSION}"
        )
    return greeting


async def log_in(run: AcpRun, call: Authenticate | None) -> None:
    if call is None:
        return
    try:
        await run.peer.call(call, lambda _: None)
    except Refusal as refusal:
        raise failure_of(call, refusal, run.provider, run.greeting) from None


async def open_session(
    run: AcpRun, updates: UpdateReader, dialect: Dialect, config: Config, switch: ConfigSwitch
) -> None:
    """Create, load or resume the agent's session. A failed load never falls back to a new one."""
    switch = replace(switch, session_meta=_merged(switch.session_meta, dialect.session_meta()))
    call = _opening_call(run, tuple(_mcp_servers(run, config)), switch)
    loading = isinstance(call, LoadSession)
    run.controls.session_id = "" if run.handover_text else run.launch.resume
    run.settings.install(dialect.assumed_state())
    updates.chunks.replaying, updates.muted = loading, loading and not run.launch.replay
    if run.launch.resume and run.launch.replay:
        run.reports.add(ReplayEvent(Replay("start")))
    with run.peer.move_on_after_silence(SILENCE_SECONDS if run.launch.resume else math.inf):
        try:
            await run.peer.call(call, partial(_opened, run, updates))
            return
        except Refusal as refusal:
            raise failure_of(call, refusal, run.provider, run.greeting) from None
    message = f"acp: {call.METHOD}: the agent has been silent for {SILENCE_SECONDS} s"
    raise AgentFailed(message, "deadline_exceeded")


_CLOSE_SECONDS = 2
_CLOSE_ID = "craze-close"


async def close_session(program: AgentProcess, session_id: str) -> None:
    """Give the agent a moment to end its session in order, before its process is ended.

    This runs under a cancellation that has ended the peer's tasks, so it uses the pipes itself.
    """
    call = {"id": _CLOSE_ID, "method": CloseSession.METHOD, "params": CloseSession(session_id)}
    with (
        trio.move_on_after(_CLOSE_SECONDS, shield=True),
        suppress(trio.BrokenResourceError, trio.ClosedResourceError, AgentFailed),
    ):
        await program.stdin.send_all(encode({"jsonrpc": "2.0", **call}) + b"\n")
        while True:
            lines, more = await program.read_lines()
            if not more or any(_CLOSE_ID.encode() in line for line in lines):
                return


def _merged(one: Mapping[str, object], other: Mapping[str, object]) -> dict[str, object]:
    both = {**one, **other}
    for key, value in one.items():
        if isinstance(value, dict) and isinstance(more := other.get(key), dict):
            both[key] = _merged(value, more)
    return both


def _opening_call(
    run: AcpRun, servers: tuple[McpOverStdio | McpOverHttp, ...], switch: ConfigSwitch
) -> AcpCall:
    launch, can = run.launch, run.greeting.agent_capabilities
    cwd, meta = f"{launch.workspace}{switch.cwd_suffix}", switch.session_meta or None
    if not launch.resume or run.handover_text:
        return NewSession(cwd=cwd, mcp_servers=servers, meta=meta)
    if can.resume and not (launch.replay and can.load_session):
        return ResumeSession(cwd=cwd, mcp_servers=servers, meta=meta, session_id=launch.resume)
    if can.load_session:
        return LoadSession(cwd=cwd, mcp_servers=servers, meta=meta, session_id=launch.resume)
    raise AgentFailed(f"acp: {run.provider.id} cannot load a saved session")


def _opened(run: AcpRun, updates: UpdateReader, result: object) -> None:
    """Apply the reply that opens the session, and the updates that were held until it came.

    The reply is the newer word on the settings, so it is applied again after those updates.
    """
    state = from_json(SessionResult, result)
    if not (state.session_id or run.session_id):
        raise DecodeError("sessionId is missing")
    run.controls.session_id = state.session_id or run.session_id
    updates.chunks.banner = dig_text(state.meta, "piAcp", "startupInfo")
    run.settings.install(replace(state, config_options=None))
    while updates.held:
        with suppress(DecodeError):
            updates.receive(updates.held.popleft())
    run.settings.install(state)
    updates.chunks.end_message()
    updates.chunks.replaying = updates.muted = False


def _mcp_servers(run: AcpRun, config: Config) -> Iterator[McpOverStdio | McpOverHttp]:
    for name, server in config.mcp.items():
        if isinstance(server, McpCommand):
            env = tuple(Pair(*pair) for pair in server.env.items())
            yield McpOverStdio(
                name, shutil.which(server.command) or server.command, server.args, env
            )
        elif run.greeting.agent_capabilities.mcp_over_http:
            yield McpOverHttp(name, server.url, tuple(Pair(*h) for h in server.headers.items()))
        else:
            line = f"MCP server {name} is left out: {run.provider.id} cannot reach one over HTTP"
            run.reports.add(Diagnostic("mcp_unsupported", line, {"server": name}))


def failure_of(
    call: AcpCall, refusal: Refusal, provider: Provider, greeting: InitializeResult
) -> AgentFailed:
    message = f"acp: {call.METHOD}: {' '.join(str(refusal).split())}"
    code = refusal.rpc_code if isinstance(refusal, RpcError) else 0
    if code == AUTH_REQUIRED or isinstance(call, Authenticate):
        return AgentFailed(with_login_advice(message, provider, greeting), "auth", code)
    return AgentFailed(message, "rpc", code)


SLOW_SECONDS = 8
_MOST_LINES = 20


async def explain_slow_start(label: str, program: AgentProcess, reports: ReportBatch) -> None:
    """After `SLOW_SECONDS`, show the agent's stderr, which usually says why it is slow.

    This runs until it is cancelled.
    """
    await trio.sleep(SLOW_SECONDS)
    numbers = count(1)

    def show(line: str) -> None:
        if next(numbers) <= _MOST_LINES:
            reports.notice("agent_stderr", f"{label}: {row_text(line)}")

    reports.notice("slow_start", f"{label} has not answered after {SLOW_SECONDS} s; still waiting")
    for line in program.last_lines:
        show(line)
    quiet, program.on_stderr = program.on_stderr, show
    try:
        await reports.flush()
        await trio.sleep_forever()
    finally:
        program.on_stderr = quiet
