"""An assignment's requests, between its proxy and the forge: refused, held or carried out."""

from craze.errors import Failure
from craze.runner import holds
from craze.runner.assignment_store import AssignmentStore
from craze.runner.context import RunnerContext
from craze.runner.forge_tools import requests as rq
from craze.runner.forge_tools.handler import RequestHandler


class Gate:
    def __init__(self, services: RunnerContext, ledger: AssignmentStore) -> None:
        self._services, self._ledger = services, ledger
        self._desk = RequestHandler(services.forge, services.profile, own_task=ledger.now.issue)

    async def serve(self, asked: rq.Request) -> object:
        """Raises `Failure`, also for a write that is held."""
        if not asked.WRITES:
            return await self._desk.serve(asked)
        scanner = await self._services.scanner(self._ledger.now)
        if scanner.found_in("\n".join(map(str, vars(asked).values()))):
            self._ledger.log(f"refused {asked.ROUTE}: it holds a credential")
            raise Failure("this holds a credential, so it was not sent")
        if not self._ledger.now.by_outsider:
            return await self._desk.serve(asked)
        asked = rq.with_texts(asked, self._services.without_paths)
        if not holds.needs_word(asked):
            return await self._desk.serve(asked)
        await self._hold(asked)
        raise Failure(
            "held for a member's word, since an outsider wrote this issue. "
            "It is shown there after this turn: go on without it"
        )

    async def _hold(self, asked: rq.Request) -> None:
        await self._desk.check(asked)
        write, now = holds.held_write(asked), self._ledger.now
        if any((write.route, write.request) == (e.route, e.request) for e in holds.waiting(now)):
            return
        if not holds.fits(holds.listing(write)):
            raise Failure(f"a write that a member must read is at most {holds.SHOWN_KIB} KiB")
        if len(holds.waiting(now)) >= holds.MOST_WRITES:
            raise Failure(f"{holds.MOST_WRITES} writes are waiting for a member's word already")
        await self._ledger.add_held(write)
        self._ledger.log(f"held {asked.ROUTE} for a member's word")
