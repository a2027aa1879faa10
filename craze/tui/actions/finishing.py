"""`/land`, `/sync` and `/pr`: what each will do with a session's worktree, and how it ended."""

from craze.tasks.land import LandOptions, LandResult, land
from craze.tasks.previews import preview_landing, preview_pull_request, require_worktree
from craze.tasks.pull_request import PullResult, open_pull_request
from craze.tasks.sync import SyncResult, sync
from craze.tasks.work_access import find_target
from craze.tui.actions.request import ActionRequest
from craze.tui.state.action import ActionOutcome, ChoiceOption, Proposal, ReportStep


async def propose_landing(request: ActionRequest) -> Proposal:
    async def run(report: ReportStep) -> ActionOutcome:
        options = LandOptions(
            into=preview.target,
            check=check.value,
            squash=not history.is_on,
            message=message.value,
            keep=afterwards.is_on,
        )
        return _outcome(await land(session, options, report))

    session, flags = request.session, request.flags
    preview = await preview_landing(session, flags.get("--into", ""), flags.get("--check", ""))
    message = request.text_option("message", "-m", preview.message)
    usual_check = "" if flags.get("--check") else preview.check
    check = request.text_option("check", "--check", usual_check or "none")
    history = ChoiceOption.switch(
        "commits", "squash into one", "keep each", is_on="--no-squash" in flags
    )
    afterwards = ChoiceOption.switch(
        "then", "stop the session", "keep it running", is_on="--keep" in flags or request.must_keep
    )
    return Proposal(
        summary=preview.summary,
        options=[message, check, history, *([] if request.must_keep else [afterwards])],
        yes=f"Yes, land it on {preview.target}",
        run=run,
    )


async def propose_sync(request: ActionRequest) -> Proposal:
    async def run(report: ReportStep) -> ActionOutcome:
        return _outcome(await sync(request.session, report))

    worktree = require_worktree(request.session)
    target = await find_target(worktree)
    return Proposal(
        summary=[
            f"This commits the work on {worktree.branch}, and merges the new commits of "
            f"{target.name} into it. A conflict goes to the agent. {target.name} does not change."
        ],
        yes=f"Yes, bring in {target.name}",
        run=run,
    )


async def propose_pull_request(request: ActionRequest) -> Proposal:
    async def run(report: ReportStep) -> ActionOutcome:
        return _outcome(await open_pull_request(request.session, report, draft=kind.is_on))

    kind = ChoiceOption.switch(
        "open as", "ready for review", "draft", is_on="--draft" in request.flags
    )
    return Proposal(
        summary=await preview_pull_request(request.session),
        options=[kind],
        yes="Yes, push it",
        run=run,
    )


def _outcome(result: LandResult | SyncResult | PullResult) -> ActionOutcome:
    details = [*filter(None, (*result.notes, result.output))]
    return ActionOutcome(result.line, result.reason is not None, details)
