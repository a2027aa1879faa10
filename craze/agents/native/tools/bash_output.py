"""`bash_output`: what a job has printed since it was last read."""

import trio

from craze.agents.native.tools.call import Call
from craze.agents.native.tools.tool import Outcome, Tool
from craze.agents.native.work.command import Command
from craze.agents.native.work.pool import WorkerPool
from protocol.frozen import frozen

MOST_WAIT_MS = 600_000


@frozen
class BashOutputArgs:
    SNAKE_CASE = True
    id: str
    wait_ms: int = 0


class BashOutput(Tool[BashOutputArgs]):
    name, arguments, kind = "bash_output", BashOutputArgs, "read"

    def __init__(self, crew: WorkerPool) -> None:
        self._crew = crew

    def title(self, args: BashOutputArgs) -> str:
        return f"Output of {args.id}"

    async def run(self, args: BashOutputArgs, call: Call) -> Outcome:
        job = self._crew.find(args.id, job=True)
        assert isinstance(job, Command)
        with trio.move_on_after(min(max(args.wait_ms, 0), MOST_WAIT_MS) / 1000):
            await job.ended.wait()
        if job.ended.is_set():
            return Outcome(self._crew.collect(job, call.caller.notes), is_cut=True)
        return Outcome(
            f"{job.capture.take() or '(no new output)'}\n\n[Still running.]", is_cut=True
        )
