"""Following one job from its submission to its removal, whether or not any client lives.

The hub subscribes to the roster of the job's own hub, and brings the work home whenever the
session's state changes. The job is removed only after a last exchange, or once the engine says that
it has ended. A job that merely does not answer is waited for, since it may have work that is not
here yet. A killed hub's successor starts again from the copy's record.
"""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import trio

from actors import open_tasks
from craze.client.machines.link import link_environment
from craze.client.machines.transfer import ask_machine
from craze.client.notifications import send_notification
from craze.client.pools.engine import engine_of
from craze.client.pools.sessions import SeenRow, machine_of_job, seen_row_path, with_local_workspace
from craze.client.roster.from_hubs import MachineRoster, open_rosters
from craze.client.roster.row_status import list_state
from craze.errors import Failure
from craze.store.config import load_config
from craze.store.copies import SessionCopy, copy_of, mark_gone
from craze.store.deferred import DeferredStore, FollowJob, resume_id
from craze.store.paths import cache_dir
from craze.store.private_records import write_private
from craze.store.turn_results import ResultStore, with_journaled_output
from craze.store.usage_ledger import adopt_use, daily_cap_without
from craze.system.desktop_notifications import UserNotification
from craze.system.ids import short_id
from craze.system.locks import Lock, take_lock
from craze.tasks.bring_home import exchange_with_copy, lock_copy
from craze.workspace.repository import project_of
from protocol.control.hub import RosterRow
from protocol.errors import ExpectedError
from protocol.transcript.results import summary_of
from protocol.transfer import DailyCap, GetRoom, Room, SessionUse, SetDailyCap

_START_POLL_SECONDS = 1
_RETRY_SECONDS = 2
_STATUS_SECONDS = 60
"""The longest time between two questions to the engine. A dead node's link may just hang."""
_EXCHANGE_SECONDS = 1800
_CAP_SECONDS = 15
"""How often a job learns what the other sessions have used of the daily cap."""

log = logging.getLogger(__name__)


async def lock_job(job: str) -> Lock:
    """The job's end waits for this lock, or it could overtake its submission, or miss a load."""
    return await take_lock(_job_lock(job))


def _job_lock(job: str) -> Path:
    return cache_dir("jobs") / f"{job}.lock"


async def daily_cap_of(session_id: str) -> DailyCap:
    """What the session's job must know of the daily cap. Raises `Failure`."""
    if not load_config().daily_budget:
        return DailyCap()
    return await trio.to_thread.run_sync(daily_cap_without, session_id, time.time())


class JobFollower:
    def __init__(self, job: FollowJob, env: Mapping[str, str]) -> None:
        self._job, self._env, self._engine = job, env, engine_of(job.settings, env)
        self._brought: object = None
        self._last_error = self._told = ""

    async def run(self) -> None:
        """Return once the job has been removed. It never gives up."""
        for failures in count(1):
            try:
                with link_environment(self._env):
                    while self._is_awaited():  # noqa: ASYNC110
                        await trio.sleep(_START_POLL_SECONDS)
                    if copy := self._copy():
                        await self._follow(copy)
                seen_row_path(self._job.name).unlink(missing_ok=True)
                with await lock_job(self._job.name):
                    _job_lock(self._job.name).unlink(missing_ok=True)
                await self._engine.remove(self._job.name)
                return
            except ExpectedError as error:
                self._log(error)
                await trio.sleep(min(_RETRY_SECONDS * failures, _STATUS_SECONDS))

    def _is_awaited(self) -> bool:
        """Whether the record that submitted the job has yet to start the session in it."""
        starter = DeferredStore().find(self._job.starter)
        is_wanted = bool(starter and starter.is_pending and starter.job == self._job.name)
        return is_wanted and not self._copy()

    def _copy(self) -> SessionCopy | None:
        """The session's copy, for as long as the session is in this job."""
        copy = copy_of(self._job.session_id)
        return copy if copy and copy.job == self._job.name and not copy.is_gone else None

    async def _follow(self, copy: SessionCopy) -> None:
        asked_at, troubles = trio.current_time(), 0
        async with open_rosters([machine_of_job(copy)], "hub") as rosters, open_tasks() as tasks:
            tasks.start_soon(self._share_daily_cap)
            while self._copy():
                seen = rosters.value
                troubles = 0 if await self._keep_up(seen[0]) else troubles + 1
                if troubles or trio.current_time() > asked_at + _STATUS_SECONDS:
                    asked_at = trio.current_time()
                    await self._end_if_lost()
                pause = min(_RETRY_SECONDS * troubles or _STATUS_SECONDS, _STATUS_SECONDS)
                with trio.move_on_after(pause if self._copy() else 0):
                    await rosters.wait_past(seen)

    async def _share_daily_cap(self) -> None:
        """Keep the job's view of the cap current, and count here what it uses in mid-turn."""
        sent = DailyCap()
        while True:
            try:
                cap, copy = await daily_cap_of(self._job.session_id), self._copy()
                if copy and (cap.limits or cap != sent):
                    with trio.move_on_after(_STATUS_SECONDS):
                        await _exchange_use(copy, cap)
                        sent = cap
            except ExpectedError as error:
                self._log(error)
            await trio.sleep(_CAP_SECONDS)

    async def _keep_up(self, roster: MachineRoster) -> bool:
        """Act on the job's roster, and return False if that has to be tried again soon."""
        row = next((each for each in roster.rows if each.session_id == self._job.session_id), None)
        if roster.trouble:
            self._log(Failure(roster.trouble))
            self._show(row and replace(row, status="unreachable"))
            return False
        if not roster.loaded:
            return True
        session = row and row.session
        state = row and list_state(row), session and (session.last_turn, session.title)
        try:
            with trio.move_on_after(_EXCHANGE_SECONDS):
                if state != self._brought:
                    self._show(row)
                    with await lock_copy(self._job.session_id):
                        await self._exchange()
                    self._brought = state
                return bool(roster.rows) or await self._end()
        except ExpectedError as error:
            self._log(error)
        return False

    async def _exchange(self) -> None:
        await exchange_with_copy(self._job.session_id, log.warning)
        DeferredStore().touch()  # A landing, or another session, may wait for this turn.

    async def _end(self) -> bool:
        """Bring home what the session's host left, unless that is still stopping."""
        with await lock_copy(self._job.session_id), await lock_job(self._job.name):
            if (copy := self._copy()) is None:
                return True
            if (await ask_machine(machine_of_job(copy), GetRoom(), Room)).sessions:
                return False
            await self._exchange()
            if (copy := self._copy()) is None:
                return True
            if copy.left_out:
                await self._tell("keeps its job for a day", f"not all came home: {copy.left_out}")
                return True
            # With no await from here on, a load either is seen, or sees that the job has gone.
            loading = DeferredStore().find(resume_id(copy.session_id))
            if copy.is_in_a_turn or (loading and loading.is_pending):
                return False
            self._let_go("its host died")
            return True

    async def _end_if_lost(self) -> None:
        try:
            status = await self._engine.status(self._job.name)
        except Failure as failure:
            self._log(failure)
            return
        if status.state in ("ended", "missing") and self._copy():
            why = f"its job was lost: {status.reason}"
            if self._let_go(why):
                await self._tell("lost its job", why)

    def _let_go(self, why: str) -> bool:
        """Make the copy all that there is. Returns whether that cut a turn off, which fails."""
        store, copy = ResultStore(self._job.session_id), self._copy()
        state = store.state()
        if copy and state.running:
            cut_off = with_journaled_output(state.running, copy.workspace)
            result = replace(cut_off, status="failed", error=why)
            store.save_result(state.count + 1, result)
            state = replace(state, count=state.count + 1, last=summary_of(result))
        if was_at_work := bool(state.running or state.open_turn):
            store.save_state(replace(state, running=None, open_turn=None))
        mark_gone(self._job.session_id)
        DeferredStore().touch()
        return was_at_work

    def _show(self, row: RosterRow | None) -> None:
        path = seen_row_path(self._job.name)
        if row and (copy := self._copy()):
            cache_dir(path.parent.name)
            write_private(path, SeenRow(row=with_local_workspace(row, copy)))
        else:
            path.unlink(missing_ok=True)

    async def _tell(self, what: str, why: str) -> None:
        title = f"session {short_id(self._job.session_id)} {what}"
        if title != self._told:
            self._told = title
            log.warning("%s: %s", title, why)
            with suppress(Failure):
                notification = UserNotification(title, why, discreet=(title, "see the hub's log"))
                await send_notification(notification, load_config().notifications)

    def _log(self, error: Exception) -> None:
        if str(error) != self._last_error:
            log.warning("job %s: %s", self._job.name, error)
        self._last_error = str(error)


async def _exchange_use(copy: SessionCopy, cap: DailyCap) -> None:
    use = await ask_machine(machine_of_job(copy), SetDailyCap(copy.session_id, cap), SessionUse)
    await trio.to_thread.run_sync(adopt_use, copy.session_id, project_of(copy.workspace), use)
