"""`/recover`: going on with a turn that was cut off, or trying a limited one now."""

from craze.tasks.recover import recover_session
from craze.tui.actions.request import ActionRequest
from craze.tui.state.action import ActionOutcome, Proposal, ReportStep


async def propose_recovery(request: ActionRequest) -> Proposal:
    async def run(report: ReportStep) -> ActionOutcome:
        report("loading")
        outcome = await recover_session(request.session, tries_limited=True)
        return ActionOutcome(f"{request.session.short}: {outcome}", outcome == "not interrupted")

    return Proposal(
        summary=[
            "If its turn was cut off, the agent is told so, and which files had changed. It goes "
            "on with its queue. If it waits for a usage limit, it tries now."
        ],
        yes="Yes, go on",
        run=run,
    )
