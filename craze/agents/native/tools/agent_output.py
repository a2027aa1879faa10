"""`agent_output`: the result of a sub-agent that runs in the background."""

import trio

from craze.agents.native.tools.bash_output import MOST_WAIT_MS
from craze.agents.native.tools.call import Call
from craze.agents.native.tools.tool import Outcome, Tool
from craze.agents.native.work.pool import WorkerPool
from protocol.frozen import frozen


@frozen
class AgentOutputArgs:
    SNAKE_CASE = True
    id: str
    wait_ms: int = 30_000


class AgentOutput(Tool[AgentOutputArgs]):
    name, arguments, kind = "agent_output", AgentOutputArgs, "read"

    def __init__(self, crew: WorkerPool) -> None:
        self._crew = crew

    def title(self, args: AgentOutputArgs) -> str:
        return f"Result of {args.id}"

    async def run(self, args: AgentOutputArgs, call: Call) -> Outcome:
        child = self._crew.find(args.id, job=False)
        with trio.move_on_after(min(max(args.wait_ms, 0), MOST_WAIT_MS) / 1000):
            await child.ended.wait()
        if not child.ended.is_set():
            return Outcome(f"{args.id} is still running. Its result will be sent to you.")
        result = self._crew.collect(child, call.caller.notes)
        return Outcome(result, failed=child.row.status != "completed", is_cut=True)
