"""Running a session inside the TUI's own process, for `detach = false`."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

from craze.cli.diagnostics import diagnostics_to
from craze.client.host_starter import StartedHost
from protocol.control.spawn import HostRequest

_NOTES = 20


class LocalHosting:
    def start_early(self, request: HostRequest, env: Mapping[str, str]) -> None:
        """One process has nothing to overlap with."""

    @asynccontextmanager
    async def host(
        self, request: HostRequest, env: Mapping[str, str]
    ) -> AsyncIterator[StartedHost]:
        """Only an agent's process gets `env`. The session itself has this process's."""
        from craze.host.launch import open_local_host

        async with open_local_host(request, env) as dialer:
            yield StartedHost(dialer, request.host_id, spawned=True, in_process=True)


@contextmanager
def open_local_hosting(notes: list[str]) -> Iterator[LocalHosting]:
    """A session's diagnostics would tear the screen, so the last of them are kept in `notes`."""

    def keep(line: str) -> None:
        if line not in notes:
            notes[:] = [*notes, line][-_NOTES:]

    with diagnostics_to(keep):
        yield LocalHosting()
