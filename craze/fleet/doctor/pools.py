"""The doctor's check of the pools: that each engine answers, and has no job that nobody follows."""

import os
from functools import partial

from craze.client.pools.engine import Engine, engine_of, own_prefix
from craze.errors import Failure
from craze.fleet.doctor.findings import DoctorFinding, DoctorReport
from craze.store.config import load_config
from craze.store.deferred import DeferredStore, job_id
from craze.system.units import counted


async def check_pools() -> DoctorReport:
    pools, findings, jobs = load_config().pools, [], set[str]()
    for name, pool in pools.items():
        engine = engine_of(pool, os.environ)
        try:
            own = {each for each in await engine.job_names() if each.startswith(own_prefix())}
        except Failure as failure:
            fix = f"make `{engine.PROGRAM}` work in this shell, or mend the pool's args"
            findings.append(DoctorFinding(f"pool {name}: {failure}", fix, "error"))
            continue
        for job in sorted(own - jobs):  # Two pools may share a cluster.
            if not ((record := DeferredStore().find(job_id(job))) and record.is_pending):
                findings += await _stray(name, engine, job)
        jobs |= own
    summary = f"{counted(len(pools), 'pool')}, {counted(len(jobs), 'job')}"
    return DoctorReport(summary if pools else "none", findings)


async def _stray(pool: str, engine: Engine, job: str) -> list[DoctorFinding]:
    """A job that still runs may hold work, so only the user may remove that."""
    status, text = await engine.status(job), f"pool {pool}: no session here has the job {job}"
    if status.state == "missing":
        return []
    if status.state != "running":
        return [DoctorFinding(text, "remove it", repair=partial(engine.remove, job))]
    way_in = " ".join(engine.exec_prefix(status.place))
    fix = f"look for work with `{way_in} {engine.pool.command} ls`, and then remove the job"
    return [DoctorFinding(f"{text}, which is running", fix)]
