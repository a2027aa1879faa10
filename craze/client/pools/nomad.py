"""Nomad as a pool's engine: a session is a batch job with one task."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from craze.client.pools.engine import JOB_WORD, TASK, Engine, JobStatus, one_line
from craze.errors import Failure
from craze.store.config_tables import PoolConfig
from craze.system.units import counted
from protocol.codec import encode

PRIVATE_HOME = "/tmp/{job}"
"""Without an image, jobs share a node's files. Each then gets a home, which it removes."""
_CHOOSING = (
    ("NOMAD_ADDR", "-address", "http://127.0.0.1:4646"),
    ("NOMAD_REGION", "-region", ""),
    ("NOMAD_NAMESPACE", "-namespace", "default"),
)
"""Each variable, its flag, and what Nomad takes without either."""
_NO_SUCH_JOB = "No job(s) with prefix or ID"


class Nomad(Engine):
    PROGRAM = "nomad"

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
            found = await self.ask(list[dict[str, Any]], "job status", "-json", job)
        except Failure as failure:
            if _NO_SUCH_JOB not in str(failure):
                raise
            found = []
        return status_of(found[0]) if found else JobStatus("missing", "it was removed from Nomad")

    async def remove(self, job: str) -> None:
        try:
            await self.run("job stop", "-purge", "-detach", "-yes", job)
        except Failure as failure:
            if _NO_SUCH_JOB not in str(failure):
                raise

    async def job_names(self) -> list[str]:
        return [each["ID"] for each in await self.ask(list[dict[str, Any]], "job inspect", "-json")]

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


def status_of(job: Mapping[str, Any]) -> JobStatus:
    """Read one item of `nomad job status -json`.

    Only the first allocation counts. One that replaces it, after a drain, has none of the files.
    """
    if allocations := job.get("Allocations"):
        first = min(allocations, key=lambda each: each["CreateIndex"])
        events = ((first.get("TaskStates") or {}).get(TASK) or {}).get("Events") or []
        said = [each["DisplayMessage"] for each in events if each["Type"] != "Not Restarting"]
        reason = one_line(said[-1] if said else "")
        if first["ClientStatus"] == "running":
            return JobStatus("running", place=first["ID"])
        if first["ClientStatus"] in ("pending", "unknown"):  # Its node may come back.
            return JobStatus("pending", reason or "it is starting")
        return JobStatus("ended", one_line(first.get("DesiredDescription") or "") or reason)
    evaluations = sorted(job.get("Evaluations") or [], key=lambda each: -each["ModifyIndex"])
    if any(each.get("TriggeredBy") == "job-deregister" for each in evaluations):
        return JobStatus("ended", "it was stopped")
    failed: dict[str, Any] = next(
        filter(None, (each.get("FailedTGAllocs") for each in evaluations)), {}
    )
    reasons = ", ".join(_placement_failures(failed[TASK])) if TASK in failed else ""
    return JobStatus("pending", one_line(reasons) or "it has not been placed yet")


def _placement_failures(metrics: Mapping[str, Any]) -> Iterator[str]:
    if not metrics.get("NodesEvaluated"):
        yield "no node is eligible"
    for dimension, nodes in (metrics.get("DimensionExhausted") or {}).items():
        yield f"{dimension} exhausted on {counted(nodes, 'node')}"
    for constraint, nodes in (metrics.get("ConstraintFiltered") or {}).items():
        yield f"{constraint} on {counted(nodes, 'node')}"
    for limit in metrics.get("QuotaExhausted") or ():
        yield f"quota: {limit}"
