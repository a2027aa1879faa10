"""The next steps of sessions on another machine, as that machine and this one know them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from craze.client.machines.machine import Machine
from craze.client.machines.transfer import ask_machine
from craze.errors import Failure
from craze.fleet.next_step import NextStep, SessionRecords, WorkFacts, next_step
from craze.store.ci_records import PullState, read_ci
from craze.store.copies import copied_sessions
from craze.store.landings import landing_of
from craze.workspace.diffs.comparison import WorkSize
from protocol.frozen import frozen
from protocol.transfer import GetNextSteps


@frozen
class RemoteStep:
    next: NextStep
    pull: PullState | None = None


@frozen
class RemoteSteps:
    sessions: Mapping[str, RemoteStep]


async def remote_steps(machine: Machine, is_busy: Mapping[str, bool]) -> dict[str, RemoteStep]:
    """The steps of these sessions, by id, from one call to their machine. Raises `Failure`."""
    request = GetNextSteps(tuple(is_busy), tuple(each for each in is_busy if is_busy[each]))
    steps = dict((await ask_machine(machine, request, RemoteSteps)).sessions)
    for each in steps.keys() & is_busy.keys() & copied_sessions():
        with suppress(Failure):
            steps[each] = _with_records_here(each, steps[each], is_busy=is_busy[each])
    return steps


def _with_records_here(session_id: str, there: RemoteStep, *, is_busy: bool) -> RemoteStep:
    """Add a landing or a pull request that was made from here, which only this machine knows."""
    ci, landing, step = read_ci(session_id), landing_of(session_id), there.next
    pull = ci.pull if ci else there.pull
    records = SessionRecords(landing=landing, pull=pull)
    has_open_work = step.step == "ready to review" and not records.merged_pull
    size = WorkSize(files=1, added=step.added or 0, removed=step.removed or 0)
    here = next_step(records, WorkFacts(size) if has_open_work else None, is_busy=is_busy)
    is_news = here.step in ("landed", "check failed") and step.step != "check failed"
    return RemoteStep(replace(here, unread=step.unread) if is_news else step, pull)
