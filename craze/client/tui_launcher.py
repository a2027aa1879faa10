"""The launcher, which starts, loads and joins sessions for the TUI, wherever they run."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import trio

from craze.client.find import host_of
from craze.client.host_starter import HostStarter, StartedHost
from craze.client.permission_limits import limits_of
from craze.client.reopen import join_or_load
from craze.client.session import open_session
from craze.client.transport import socket_dialer
from craze.client.trust import TrustQuestion, trust_question
from craze.errors import Failure
from craze.store.index_rules import IndexRow
from craze.store.registry import HostEntry, live_hosts
from craze.system import ids
from craze.system.environment import agent_environment, host_environment
from craze.workspace.worktrees.names import suggested_name
from protocol.control.launch import LaunchSpec
from protocol.control.rights import UNLIMITED, rights_of
from protocol.control.spawn import HostRequest
from protocol.frozen import frozen

Opened: TypeAlias = AbstractAsyncContextManager[StartedHost]
"""A session for the length of a block. Entering can be cancelled, or raise `Failure`."""


@frozen
class ProviderChoice:
    """A row of the provider picker."""

    id: str
    label: str
    state: str = "ready"
    """`ready`, `needs_setup` or `unavailable`."""
    reason: str = ""
    fix: str = ""
    note: str = ""
    is_tour: bool = False
    """It only shows craze off, and does no real work."""


@dataclass(kw_only=True)
class Launcher:
    """One command line's way to start, load and join sessions."""

    starter: HostStarter
    detached: bool
    """Whether sessions outlive this process. Only then is there a list of them."""
    workspace: str
    spec: LaunchSpec = field(default_factory=LaunchSpec)
    """The command line's settings. Its provider is the default one."""
    agent_bin: str = ""
    named: IndexRow | HostEntry | None = None
    """The session that `--continue` or `attach` found. With None, the first session is new."""
    saved_rows: Sequence[IndexRow] = ()
    """What `--resume` offers, in order."""
    find_importable: Callable[[], Awaitable[Sequence[IndexRow]]] | None = None
    """Asks the agents what else it can offer, which takes seconds. `load` imports such a row."""
    provider_choices: Callable[[], Sequence[ProviderChoice]] = tuple
    """Lists the providers for the picker, and checks them again at each call."""
    check_provider: Callable[[str], None] = lambda _: None
    """Raises if the command line's flags rule a provider out."""
    given_flags: Sequence[str] = ()
    """The flags that were given and that a session which is already running would ignore."""
    remembers: Callable[[str], bool] = lambda _: False
    """Whether a provider becomes the default once it has started."""
    reporting_to: Collection[str] = ()
    """The multiplexers that the TUI reports to. An agent's own hooks for them are turned off."""
    notes: list[str] = field(default_factory=list)
    """Lines for the command to print once the screen is restored."""
    ask_trust: Callable[[TrustQuestion], Awaitable[None]] | None = None
    """Asks the user whether a folder is trusted, and stores the answer for the host to read."""

    _loading_early: IndexRow | None = field(default=None, init=False)
    _asking: trio.Lock = field(default_factory=trio.Lock, init=False)

    def start_first_early(self) -> None:
        """Start the host that `first` will need, or raise an error that is already known."""
        if self.named is None:
            request, workspace = self.new_request(), self.workspace
        elif isinstance(self.named, IndexRow) and host_of(live_hosts(), self.named) is None:
            request, workspace = self._load_request(self.named), self.named.cwd
        else:
            return
        if not trust_question(workspace, request):
            self._loading_early = self.named
            self.starter.start_early(request, self._environment())

    def ready_provider(self) -> str:
        """The provider to offer: the default if it can start, else a real agent, else the tour."""
        ready = [each for each in self.provider_choices() if each.state == "ready"]
        ready.sort(key=lambda each: (each.id != self.spec.provider, each.is_tour))
        return ready[0].id if ready else self.spec.provider

    def first(self) -> Opened:
        """The session that the command line named."""
        if isinstance(self.named, HostEntry):
            return self.join(self.named)
        return self.load(self.named) if self.named else self.start()

    @asynccontextmanager
    async def start(
        self,
        provider: str = "",
        *,
        workspace: str = "",
        spec: LaunchSpec | None = None,
        prompt: str = "",
    ) -> AsyncIterator[StartedHost]:
        """Start a new session. A `spec` replaces the command line's, and saves no default.

        The prompt is not sent. It only gives a worktree its name.
        """
        request = self.new_request(provider, workspace, spec)
        request = replace(request, suggested_name=suggested_name(prompt))
        await self._ask_trust_if_needed(request.workspace, request)
        async with self.starter.host(request, self._environment()) as started:
            if self.spec.worktree:  # The name is taken now, so later sessions get their own.
                self.spec = replace(self.spec, worktree="")
            yield started

    @asynccontextmanager
    async def load(
        self, row: IndexRow, *, spec: LaunchSpec | None = None
    ) -> AsyncIterator[StartedHost]:
        """Load a saved session, or join its host if it has one. `spec` is as for `start`."""

        async def load_it() -> StartedHost:
            request = self._load_request(row, spec)
            await self._ask_trust_if_needed(row.cwd, request)
            hosted = self.starter.host(request, self._environment())
            return await stack.enter_async_context(hosted)

        if row.saved_launch.imported and not row.craze_id:
            from craze.client.importing import add_import  # Only `--resume` needs ACP here.

            row, _ = await trio.to_thread.run_sync(add_import, row)
        early, self._loading_early = self._loading_early, None
        async with AsyncExitStack() as stack:
            found = await join_or_load(row, load_it, look_first=row is not early)
            if isinstance(found, HostEntry):
                if spec is None:
                    await self.check_limits(found, row)
                    self._note_attach(found)
                found = await stack.enter_async_context(self.join(found))
            yield found

    @asynccontextmanager
    async def join(self, entry: HostEntry) -> AsyncIterator[StartedHost]:
        """Join a running session. Leaving the block never ends it."""
        if not entry.socket:
            raise Failure("that session serves no control socket")
        yield StartedHost(socket_dialer(entry.socket), entry.host_id)

    async def check_limits(self, entry: HostEntry, row: IndexRow) -> None:
        """Raises `Failure` if the command line asks for a limit that the running session lacks."""
        if (wanted := rights_of(self.spec)) == UNLIMITED:
            return

        async with open_session(socket_dialer(entry.socket), "cli") as session:
            running = rights_of(limits_of(session.row, row.saved_launch))
        if lacking := running.exceeded(wanted):
            raise Failure(
                f"that session is already running without {' and '.join(lacking)}; "
                f"end it first, with craze stop {ids.short_id(entry.craze_session_id)}"
            )

    def new_request(
        self, provider: str = "", workspace: str = "", spec: LaunchSpec | None = None
    ) -> HostRequest:
        provider = provider or (spec and spec.provider) or self.spec.provider
        if spec is None:
            self.check_provider(provider)
        return HostRequest(
            host_id=ids.host_id(),
            workspace=workspace or self.workspace,
            spec=replace(spec or self.spec, provider=provider),
            agent_bin=self.agent_bin if provider == self.spec.provider else "",
            remember_provider=spec is None and self.remembers(provider),
        )

    async def _ask_trust_if_needed(self, workspace: str, request: HostRequest) -> None:
        async with self._asking:  # One question at a time, and its answer may settle the next.
            if self.ask_trust and (question := trust_question(workspace, request)):
                await self.ask_trust(question)

    def _load_request(self, row: IndexRow, spec: LaunchSpec | None = None) -> HostRequest:
        if spec is None:
            self.check_provider(row.provider)
        is_own = spec is None or row.provider == self.spec.provider
        return HostRequest(
            host_id=ids.host_id(),
            load=row.id,
            spec=replace(spec or self.spec, provider=row.provider),
            agent_bin=self.agent_bin if is_own else "",
            remember_provider=spec is None
            and "--provider" in self.given_flags
            and self.remembers(row.provider),
        )

    def _environment(self) -> dict[str, str]:
        """The environment of a host, which passes it on to its agent."""
        return agent_environment(
            reporting_to=self.reporting_to, environ=host_environment(own_provider=False)
        )

    def _note_attach(self, entry: HostEntry) -> None:
        running = f"that session is already running (pid {entry.pid})"
        ignored = f" (ignored: {', '.join(self.given_flags)})" if self.given_flags else ""
        if not self.detached:
            self.notes.append(f"{running}; attaching{ignored}")
        elif ignored:
            self.notes.append(f"{running}; attached to it{ignored}")
