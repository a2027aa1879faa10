"""`/land`, `/sync` and `/pr`: what each will do with a session's worktree, and how it ended."""

import trio

from craze.errors import Failure
from craze.fleet.sessions import KnownSession
from craze.system.units import counted
from craze.tasks.land import LandOptions, LandResult, default_check, land
from craze.tasks.pull_request import PullResult, open_pull_request
from craze.tasks.session_work import commit_message, find_target, worktree_to_work_in
from craze.tasks.sync import SyncResult, sync
from craze.tui.actions.request import ActionRequest
from craze.tui.state.action import ActionOutcome, ChoiceOption, Proposal, ReportStep
from craze.workspace.worktrees.own_work import work_size
from craze.workspace.worktrees.record import Worktree


async def propose_landing(request: ActionRequest) -> Proposal:
    async def run(report: ReportStep) -> ActionOutcome:
        options = LandOptions(
            into=target.name,
            check=check.value,
            squash=not history.is_on,
            message=message.value,
            keep=afterwards.is_on,
        )
        return _outcome(await land(session, options, report))

    session, flags = request.session, request.flags
    worktree = _worktree(session)
    target = await find_target(worktree, flags.get("--into", ""))
    usual_check = (
        "" if flags.get("--check") else await trio.to_thread.run_sync(default_check, session)
    )
    message = request.text_option("message", "-m", commit_message(session).partition("\n")[0])
    check = request.text_option("check", "--check", usual_check or "none")
    history = ChoiceOption.switch(
        "commits", "squash into one", "keep each", is_on="--no-squash" in flags
    )
    afterwards = ChoiceOption.switch(
        "then", "stop the session", "keep it running", is_on="--keep" in flags or request.must_keep
    )
    return Proposal(
        summary=[
            await _work_line(worktree, target.name),
            f"This commits the work, merges {target.name} into it, runs the check, and moves "
            f"{target.name}. A conflict or a failed check goes to the agent. Nothing is pushed.",
        ],
        options=[message, check, history, *([] if request.must_keep else [afterwards])],
        yes=f"Yes, land it on {target.name}",
        run=run,
    )


async def propose_sync(request: ActionRequest) -> Proposal:
    async def run(report: ReportStep) -> ActionOutcome:
        return _outcome(await sync(request.session, report))

    worktree = _worktree(request.session)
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

    worktree = _worktree(request.session)
    target = await find_target(worktree)
    kind = ChoiceOption.switch(
        "open as", "ready for review", "draft", is_on="--draft" in request.flags
    )
    return Proposal(
        summary=[
            await _work_line(worktree, target.name),
            f"This commits the work, pushes {worktree.branch}, and opens its pull request, or "
            "updates the one that is open.",
        ],
        options=[kind],
        yes="Yes, push it",
        run=run,
    )


def _worktree(session: KnownSession) -> Worktree:
    try:
        return worktree_to_work_in(session)
    except Failure as failure:
        raise Failure(f"session {session.short}: {failure}") from None


async def _work_line(worktree: Worktree, target: str) -> str:
    size = await work_size(worktree, target)
    lines = f"{counted(size.files, 'file')}, +{size.added} −{size.removed}"
    return f"{worktree.branch} → {target} · {lines if size.files else 'no changes'}"


def _outcome(result: LandResult | SyncResult | PullResult) -> ActionOutcome:
    details = [*filter(None, (*result.notes, result.output))]
    return ActionOutcome(result.line, result.reason is not None, details)
