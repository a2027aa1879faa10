"""Running an ACP agent with no session: to list or delete its conversations, or to see its logins.

The agent runs in an empty folder, with the configuration of projects switched off, so that looking
at a list runs nothing that a repository holds.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import trio

from actors import open_tasks
from craze.agents.acp.handshake import checked_greeting, failure_of, initialize_call
from craze.agents.acp.rpc import AcpPeer
from craze.agents.interface import AgentFailed, AgentLaunch, AgentReport
from craze.agents.process import AgentProcess, locate, open_agent_process
from craze.agents.provider import Provider
from craze.agents.report_batch import ReportBatch
from craze.agents.trust.gate import check_greeting, start_terms, switched_off
from craze.system.rpc_peer import Incoming
from protocol.acp.calls import AcpCall, dig_list, dig_text, readable
from protocol.acp.handshake import VERSION, InitializeResult
from protocol.acp.sessions import DeleteSession, ListAgentSessions, ListedSession
from protocol.codec import from_json
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec
from protocol.jsonrpc import METHOD_NOT_FOUND, Request

T = TypeVar("T")
ANSWER_SECONDS = 60
_MOST_PAGES = 1000


class SessionlessAgent:
    """Made by `open_sessionless`. Its methods raise `AgentFailed`."""

    def __init__(self, provider: Provider, reports: ReportBatch) -> None:
        self._provider = provider
        self._peer = AcpPeer(reports, self._refuse)
        self.greeting = InitializeResult(VERSION)

    def offers(self, capability: str) -> bool:
        return self.greeting.agent_capabilities.offers(capability)

    async def conversations(self, directory: str | None) -> list[ListedSession]:
        """The agent's saved conversations in `directory`, or with None in any."""
        found: dict[str, ListedSession] = {}
        cursor = None
        for _ in range(_MOST_PAGES):
            page = await self._call(ListAgentSessions(directory, cursor), lambda result: result)
            listed = readable(ListedSession, dig_list(page, "sessions"))
            found |= {each.session_id: each for each in listed}
            if not (cursor := dig_text(page, "nextCursor")):
                return list(found.values())
        raise AgentFailed(f"its list of conversations has more than {_MOST_PAGES} pages")

    async def delete(self, session_id: str) -> None:
        await self._call(DeleteSession(session_id), lambda _: None)

    async def _call(self, call: AcpCall, read: Callable[[object], T]) -> T:
        with trio.move_on_after(ANSWER_SECONDS):
            try:
                return await self._peer.call(call, read)
            except Refusal as refusal:
                raise failure_of(call, refusal, self._provider, self.greeting) from None
        raise AgentFailed(f"acp: {call.METHOD}: no answer in {ANSWER_SECONDS} s")

    async def _read(self, program: AgentProcess) -> None:
        await self._peer.read_from(program)
        raise program.failure("acp", await program.exit_status())

    def _refuse(self, message: Incoming) -> None:
        if isinstance(message, Request):
            self._peer.refuse(message.id, METHOD_NOT_FOUND, "method not found")


@asynccontextmanager
async def open_sessionless(
    provider: Provider, directory: str = ""
) -> AsyncIterator[SessionlessAgent]:
    """Start and greet the agent, or raise `AgentFailed`.

    `directory` is one that the calls will name. An agent that would load its configuration whatever
    craze does is refused, unless the folder is trusted.
    """
    reports = ReportBatch(_discard)
    agent = SessionlessAgent(provider, reports)
    with TemporaryDirectory(prefix="craze-", ignore_cleanup_errors=True) as empty:
        spec = LaunchSpec(provider=provider.id)
        launch = AgentLaunch(spec=spec, workspace=Path(empty), craze_session_id="")
        named = replace(launch, workspace=Path(directory or empty))
        terms, off = await start_terms(provider, named), switched_off(provider, launch)
        argv = [locate(provider, launch), *provider.arguments, *off.arguments]
        async with (
            open_agent_process(argv, {**provider.env, **off.env}, launch, reports) as program,
            open_tasks() as tasks,
        ):
            tasks.start_soon(agent._peer.write_to, program.stdin)
            tasks.start_soon(agent._read, program)
            greeting = await agent._call(initialize_call(), partial(from_json, InitializeResult))
            agent.greeting = checked_greeting(greeting)
            await check_greeting(provider, named, terms, greeting.names)
            yield agent


async def _discard(_: Sequence[AgentReport]) -> None:
    await trio.lowlevel.checkpoint()
