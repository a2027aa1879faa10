"""`bash_stop`: the end of a job, and its last output."""

from craze.agents.native.tools.call import Call
from craze.agents.native.tools.tool import Outcome, Tool
from craze.agents.native.work.pool import WorkerPool
from protocol.frozen import frozen


@frozen
class BashStopArgs:
    id: str


class BashStop(Tool[BashStopArgs]):
    name, arguments, kind = "bash_stop", BashStopArgs, "other"
    parallel = False

    def __init__(self, crew: WorkerPool) -> None:
        self._crew = crew

    def title(self, args: BashStopArgs) -> str:
        return f"Stop {args.id}"

    async def run(self, args: BashStopArgs, call: Call) -> Outcome:
        call.check("execute")  # The command was allowed, so nobody is asked about its end.
        job = self._crew.find(args.id, job=True)
        await job.stop()
        return Outcome(self._crew.collect(job, call.caller.notes), is_cut=True)
