"""Nomad as a pool's engine: a session is a batch job with one task."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from craze.client.pools.engine import JOB_WORD, TASK, Engine, JobStatus, one_line
from craze.errors import Failure
from craze.store.config_tables import PoolConfig
from craze.system.units import counted
from protocol.codec import encode, member
from protocol.frozen import frozen

PRIVATE_HOME = "/tmp/{job}"
"""Without an image, jobs share a node's files. Each then gets a home, which it removes."""
_CHOOSING = (
    ("NOMAD_ADDR", "-address", "http://127.0.0.1:4646"),
    ("NOMAD_REGION", "-region", ""),
    ("NOMAD_NAMESPACE", "-namespace", "default"),
)
"""Each variable, its flag, and what Nomad takes without either."""
_NO_SUCH_JOB = "No job(s) with prefix or ID"


@frozen
class _TaskEvent:
    type: str = member("", name="Type")
    message: str = member("", name="DisplayMessage")


@frozen
class _TaskState:
    events: tuple[_TaskEvent, ...] = member((), name="Events")


@frozen
class _Allocation:
    id: str = member("", name="ID", required=True)
    index: int = member(0, name="CreateIndex")
    status: str = member("", name="ClientStatus", required=True)
    description: str = member("", name="DesiredDescription")
    tasks: Mapping[str, _TaskState] | None = member(None, name="TaskStates")


@frozen
class _PlacementMetrics:
    nodes: int = member(0, name="NodesEvaluated")
    exhausted: Mapping[str, int] | None = member(None, name="DimensionExhausted")
    filtered: Mapping[str, int] | None = member(None, name="ConstraintFiltered")
    quotas: tuple[str, ...] = member((), name="QuotaExhausted")


@frozen
class _Evaluation:
    index: int = member(0, name="ModifyIndex")
    trigger: str = member("", name="TriggeredBy")
    failed: Mapping[str, _PlacementMetrics] | None = member(None, name="FailedTGAllocs")


@frozen
class NomadJob:
    """One item of what `job status` or `job inspect` prints."""

    id: str = member("", name="ID")
    allocations: tuple[_Allocation, ...] = member((), name="Allocations")
    evaluations: tuple[_Evaluation, ...] = member((), name="Evaluations")


class Nomad(Engine):
    PROGRAM, NOTHING = "nomad", b"[]"

    def argv(self, command: str, *words: str) -> tuple[str, ...]:
        return self.PROGRAM, *command.split(), *self.pool.args, *words

    async def pinned(self) -> PoolConfig:
        """Of two flags the last counts. An address with a password in it is not stored."""
        chosen = ((flag, self.env.get(name) or usual) for name, flag, usual in _CHOOSING)
        flags = [f"{flag}={value}" for flag, value in chosen if value and "@" not in value]
        return replace(self.pool, args=(*flags, *self.pool.args))

    async def submit(self, job: str) -> None:
        await self.run("job run", "-detach", "-json", "-", stdin=encode(definition(self.pool, job)))

    async def status(self, job: str) -> JobStatus:
        try:
            found = await self.ask(tuple[NomadJob, ...], "job status", "-json", job)
        except Failure as failure:
            if _NO_SUCH_JOB not in str(failure):
                raise
            found = ()
        return status_of(found[0]) if found else JobStatus("missing", "it was removed from Nomad")

    async def remove(self, job: str) -> None:
        try:
            await self.run("job stop", "-purge", "-detach", "-yes", job)
        except Failure as failure:
            if _NO_SUCH_JOB not in str(failure):
                raise

    async def job_names(self) -> list[str]:
        return [each.id for each in await self.ask(tuple[NomadJob, ...], "job inspect", "-json")]

    def exec_prefix(self, place: str) -> tuple[str, ...]:
        return self.argv("alloc exec", "-i", "-t=false", "-e=none", f"-task={TASK}", place)


def definition(pool: PoolConfig, job: str) -> dict[str, object]:
    home = PRIVATE_HOME.format(job=job)
    image = {"image": pool.image} if pool.image else {}
    task = {
        "Name": TASK,
        "Driver": pool.driver or ("docker" if pool.image else "raw_exec"),
        "Config": {**image, "command": pool.command, "args": [JOB_WORD]},
        "Env": {} if pool.image else {"HOME": home, "CRAZE_HOME": "", "CRAZE_RUNTIME_DIR": home},
        "Resources": {"CPU": pool.cpu, "MemoryMB": pool.memory},
        "KillTimeout": 30 * 10**9,
    }
    group = {
        "Name": TASK,
        "RestartPolicy": {"Attempts": 0, "Mode": "fail"},
        "ReschedulePolicy": {"Attempts": 0, "Unlimited": False},
        "Tasks": [task],
    }
    return {"Job": {"ID": job, "Name": job, "Type": "batch", "TaskGroups": [group]}}


def status_of(job: NomadJob) -> JobStatus:
    """Only the first allocation counts. One that replaces it, after a drain, lacks the files."""
    if job.allocations:
        first = min(job.allocations, key=lambda each: each.index)
        events = (first.tasks or {}).get(TASK, _TaskState()).events
        said = [each.message for each in events if each.type != "Not Restarting"]
        reason = one_line(said[-1] if said else "")
        if first.status == "running":
            return JobStatus("running", place=first.id)
        if first.status in ("pending", "unknown"):  # Its node may come back.
            return JobStatus("pending", reason or "it is starting")
        return JobStatus("ended", one_line(first.description) or reason)
    evaluations = sorted(job.evaluations, key=lambda each: -each.index)
    if any(each.trigger == "job-deregister" for each in evaluations):
        return JobStatus("ended", "it was stopped")
    failed = next((each.failed for each in evaluations if each.failed), None)
    reasons = ", ".join(_placement_failures(failed[TASK])) if failed and TASK in failed else ""
    return JobStatus("pending", one_line(reasons) or "it has not been placed yet")


def _placement_failures(metrics: _PlacementMetrics) -> Iterator[str]:
    if not metrics.nodes:
        yield "no node is eligible"
    for dimension, nodes in (metrics.exhausted or {}).items():
        yield f"{dimension} exhausted on {counted(nodes, 'node')}"
    for constraint, nodes in (metrics.filtered or {}).items():
        yield f"{constraint} on {counted(nodes, 'node')}"
    for limit in metrics.quotas:
        yield f"quota: {limit}"
