"""Who has which of a repository's assignments, as the leases on the forge tell."""

import time
from typing import Literal

from actors import fan_out
from craze.forge.connect import checked_clone, open_forge
from craze.forge.git_remote import GitRemote
from craze.forge.profiles import load_profile
from craze.runner.context import LabelledIssue
from craze.runner.launch import records_of, runner_pid
from craze.runner.leases import Lease, read_lease
from craze.runner.poller import LabelledIssues
from craze.runner.record import branch_of
from craze.workspace.git import Git
from protocol.frozen import frozen
from protocol.times import Time, format_time


@frozen(kw_only=True)
class AssignmentStatus:
    issue: int
    title: str
    state: Literal["unclaimed", "held", "working", "waiting", "expired", "ended"]
    """`working` and `waiting` stand for `held` where this profile is the holder."""
    runner: str
    mine: bool
    heartbeat: Time
    pull: int
    session: str


@frozen
class RunnerStatus:
    pid: int
    """That of this profile's runner, or 0 if it is not running."""
    assignments: tuple[AssignmentStatus, ...]


async def read_status(name: str) -> RunnerStatus:
    """Look at each open issue that has the profile's label. Raises `Failure`."""
    profile = load_profile(name)
    remote = GitRemote(Git(checked_clone(profile).root), profile.address, profile.token)
    records = records_of(name, profile)

    async def status_of(labelled: LabelledIssue) -> AssignmentStatus:
        (_, lease), record = await read_lease(remote, labelled.key), records.read(labelled.key)
        own = record if lease and record and record.claim == lease.claim else None
        pull = await forge.open_pull_from(branch_of(labelled.key)) if lease else None
        state = _state(lease)
        return AssignmentStatus(
            issue=labelled.issue.number,
            title=labelled.issue.title,
            state=("working" if own.turn else "waiting") if own and state == "held" else state,
            runner=(lease.runner or "an older craze") if lease else "",
            mine=own is not None,
            heartbeat=format_time(lease.renewed_at) if lease and lease.renewed_at else "",
            pull=pull.number if pull else 0,
            session=own.session if own else "",
        )

    async with open_forge(profile.address, profile.token) as forge:
        labelled = await LabelledIssues(forge, profile.label).read(())
        return RunnerStatus(runner_pid(name), tuple(await fan_out(status_of, labelled, limit=8)))


def _state(lease: Lease | None) -> Literal["unclaimed", "held", "expired", "ended"]:
    if lease is None:
        return "unclaimed"
    if lease.ended:
        return "ended"
    return "held" if time.time() < lease.expires_at else "expired"
