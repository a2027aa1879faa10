"""`exit_plan_mode`: the plan file, put before the user."""

from craze.agents.native.tools.call import Call
from craze.agents.native.tools.tool import Outcome, Tool, ToolError
from craze.system.files import read_text
from craze.system.terminal_text import row_text
from protocol.control.asks import Plan
from protocol.frozen import frozen
from protocol.text import KIB

PLAN_BYTES = 256 * KIB


@frozen
class NoArgs:
    pass


class ExitPlanMode(Tool[NoArgs]):
    name, arguments, kind = "exit_plan_mode", NoArgs, "switch_mode"
    parallel = False

    def title(self, args: NoArgs) -> str:
        return "Present the plan"

    async def run(self, args: NoArgs, call: Call) -> Outcome:
        path = call.caller.plan_file
        if call.caller.settings.mode != "plan" or path is None:
            raise ToolError("This tool works only in plan mode, and the session is not in it.")
        plan = call.place.redactor.text(read_text(path, PLAN_BYTES) if path.exists() else "")
        if not plan.strip():
            raise ToolError(f"The plan file is empty. Write the plan to {path} first.")
        answer = await call.ask(Plan(name=row_text(plan.lstrip("# \n"), 80), plan=plan))
        if answer.accept:
            return Outcome(
                "The user accepted the plan. Wait to be told to start.", stop_reason="end_turn"
            )
        if answer.reason:
            return Outcome(f"The user rejected the plan, and said:\n{answer.reason}")
        return Outcome("The user rejected the plan. Find out why, or revise it.")
