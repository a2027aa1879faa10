"""From a new process to a ready session: greeting, login, and a new or loaded session."""

import math
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from craze import __version__
from craze.agents.acp.dialects.standard import Dialect
from craze.agents.acp.logins import with_login_advice
from craze.agents.acp.rpc import RpcError
from craze.agents.acp.run import AcpRun
from craze.agents.acp.updates import Updates
from craze.agents.interface import AgentFailed, Diagnostic
from craze.agents.trust.table import Switch
from craze.store.config import Config
from craze.store.config_tables import McpCommand
from protocol.acp.calls import AUTH_REQUIRED, Call, dig_text
from protocol.acp.greeting import VERSION, Authenticate, Greeting, Implementation, Initialize
from protocol.acp.sessions import (
    LoadSession,
    McpOverHttp,
    McpOverStdio,
    NewSession,
    Pair,
    ResumeSession,
    SessionState,
)
from protocol.codec import DecodeError, from_json
from protocol.control.errors import Refusal
from protocol.control.events import Replay, ReplayEvent

SILENCE_SECONDS = 90
_CLIENT_CAPABILITIES = {
    "fs": {"readTextFile": False, "writeTextFile": False},
    "terminal": False,
    "elicitation": {"form": {}},
    "session": {"configOptions": {"boolean": {}}},
    "_meta": {"parameterizedModelPicker": True},
}


async def greet(talk: AcpRun) -> Greeting:
    """There is no deadline: a first run may download things, and the user can give up."""
    call = Initialize(VERSION, Implementation("craze", __version__), _CLIENT_CAPABILITIES)
    try:
        greeting = await talk.peer.call(call, partial(from_json, Greeting))
    except Refusal as refusal:
        raise _failure(talk, call, refusal) from None
    if greeting.protocol_version != VERSION:
        spoken = greeting.protocol_version
        raise AgentFailed(
            f"acp: the agent speaks version {spoken} of ACP, and craze speaks {VERSION}"
        )
    return greeting


async def log_in(talk: AcpRun, call: Authenticate | None) -> None:
    try:
        if call:
            await talk.peer.call(call, lambda _: None)
    except Refusal as refusal:
        assert call
        raise _failure(talk, call, refusal) from None


async def open_session(
    talk: AcpRun, updates: Updates, dialect: Dialect, config: Config, switch: Switch
) -> None:
    """A load that fails never falls back to a new session."""
    switch = replace(switch, session_meta=_merged(switch.session_meta, dialect.session_meta()))
    call = _opening_call(talk, tuple(_mcp_servers(talk, config)), switch)
    loading = isinstance(call, LoadSession)
    talk.controls.session_id = "" if talk.briefing else talk.launch.resume
    talk.settings.install(dialect.assumed_state())
    updates.speech.replaying, updates.muted = loading, loading and not talk.launch.replay
    if talk.launch.resume and talk.launch.replay:
        talk.outbox.add(ReplayEvent(Replay("start")))
    with talk.peer.move_on_after_silence(SILENCE_SECONDS if talk.launch.resume else math.inf):
        try:
            return await talk.peer.call(call, partial(_opened, talk, updates))
        except Refusal as refusal:
            raise _failure(talk, call, refusal) from None
    message = f"acp: {call.METHOD}: the agent has been silent for {SILENCE_SECONDS} s"
    raise AgentFailed(message, "deadline_exceeded")


def _merged(one: Mapping[str, object], other: Mapping[str, object]) -> dict[str, object]:
    both = {**one, **other}
    for key, value in one.items():
        if isinstance(value, dict) and isinstance(more := other.get(key), dict):
            both[key] = _merged(value, more)
    return both


def _opening_call(
    talk: AcpRun, servers: tuple[McpOverStdio | McpOverHttp, ...], switch: Switch
) -> Call:
    launch, can = talk.launch, talk.greeting.agent_capabilities
    cwd, meta = f"{launch.workspace}{switch.cwd_suffix}", switch.session_meta or None
    if not launch.resume or talk.briefing:
        return NewSession(cwd=cwd, mcp_servers=servers, meta=meta)
    if can.resume and not (launch.replay and can.load_session):
        return ResumeSession(cwd=cwd, mcp_servers=servers, meta=meta, session_id=launch.resume)
    if can.load_session:
        return LoadSession(cwd=cwd, mcp_servers=servers, meta=meta, session_id=launch.resume)
    raise AgentFailed(f"acp: {talk.provider.id} cannot load a saved session")


def _opened(talk: AcpRun, updates: Updates, result: object) -> None:
    """The reply outranks the updates before it, held ones included."""
    state = from_json(SessionState, result)
    if not (state.session_id or talk.session_id):
        raise DecodeError("sessionId is missing")
    talk.controls.session_id = state.session_id or talk.session_id
    updates.speech.banner = dig_text(state.meta, "piAcp", "startupInfo")
    talk.settings.install(replace(state, config_options=None))
    while updates.held:
        with suppress(DecodeError):
            updates.receive(updates.held.popleft())
    talk.settings.install(state)
    updates.speech.pause()
    updates.speech.replaying = updates.muted = False


def _mcp_servers(talk: AcpRun, config: Config) -> Iterator[McpOverStdio | McpOverHttp]:
    for name, server in config.mcp.items():
        if isinstance(server, McpCommand):
            env = tuple(Pair(*pair) for pair in server.env.items())
            yield McpOverStdio(
                name, shutil.which(server.command) or server.command, server.args, env
            )
        elif talk.greeting.agent_capabilities.mcp_over_http:
            yield McpOverHttp(name, server.url, tuple(Pair(*h) for h in server.headers.items()))
        else:
            line = f"MCP server {name} is left out: {talk.provider.id} cannot reach one over HTTP"
            talk.outbox.add(Diagnostic("mcp_unsupported", line, {"server": name}))


def _failure(talk: AcpRun, call: Call, refusal: Refusal) -> AgentFailed:
    message = f"acp: {call.METHOD}: {' '.join(str(refusal).split())}"
    code = refusal.rpc_code if isinstance(refusal, RpcError) else 0
    if code == AUTH_REQUIRED or isinstance(call, Authenticate):
        return AgentFailed(with_login_advice(message, talk.provider, talk.greeting), "auth", code)
    return AgentFailed(message, "rpc", code)
