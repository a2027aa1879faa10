"""`/delete` and `/purge`: what each will remove, and why one was refused."""

from collections.abc import Sequence

import trio

from craze.errors import Failure
from craze.fleet.deletion import delete_sessions, with_descendants
from craze.fleet.pulls import refresh_pulls
from craze.fleet.purge import purge_sessions
from craze.fleet.sessions import Fleet, KnownSession, described, read_fleet
from craze.store.callers import require_no_limit
from craze.store.paths import display_path
from craze.tui.actions.request import ActionRequest
from craze.tui.state.action import ActionOutcome, ChoiceOption, Proposal, ReportStep
from craze.workspace.worktrees.record import worktree_of
from craze.workspace.worktrees.unsaved_work import work_at_risk

_FORGE_SECONDS = 15


async def propose_deletion(request: ActionRequest) -> Proposal:
    async def run(report: ReportStep) -> ActionOutcome:
        async def on_deleted(session: KnownSession, _is_new: bool) -> None:
            done.append(f"deleted {session.short}; craze restore {session.short} brings it back")

        report("deleting")
        await delete_sessions(*await _chosen(request), on_deleted, refusals.append)
        return _outcome(done, refusals)

    done: list[str] = []
    refusals: list[Failure] = []
    return Proposal(
        summary=[
            f"This stops session {request.session.short} and hides it. Its files and its "
            "conversation are kept, and craze restore brings it back.",
            *await _children_line(request),
        ],
        yes="Yes, delete it",
        run=run,
    )


async def propose_purge(request: ActionRequest) -> Proposal:
    async def run(report: ReportStep) -> ActionOutcome:
        async def on_purged(session: KnownSession, removed: list[str]) -> None:
            done.append(f"purged {session.short}" + (f": {', '.join(removed)}" if removed else ""))

        report("purging")
        fleet, sessions = await _chosen(request)
        await purge_sessions(fleet, sessions, on_purged, refusals.append, report, force=force.is_on)
        return _outcome(done, refusals)

    require_no_limit("purge")
    done: list[str] = []
    refusals: list[Failure] = []
    session, is_forced = request.session, "--force" in request.flags
    summary = [f"This stops session {session.short}, and removes its conversation for good."]
    if worktree := worktree_of(session.id):
        summary += [f"The branch {worktree.branch} and {display_path(worktree.path)} go with it."]
    risk = await _risks(request)
    force = ChoiceOption.switch(
        "force", "no: refuse if work would be lost", "yes: lose that work", is_on=is_forced
    )
    return Proposal(
        summary=[*summary, *await _children_line(request)],
        warning=risk,
        options=[force] if risk or is_forced else [],
        yes="Yes, purge it",
        run=run,
    )


async def _chosen(request: ActionRequest) -> tuple[Fleet, list[KnownSession]]:
    """Look the sessions up afresh, children first, since the dialog may have been open for long."""

    def look_up() -> tuple[Fleet, list[KnownSession]]:
        fleet = read_fleet()
        session = fleet.find(request.session.id)
        if "--children" not in request.flags:
            return fleet, [session]
        fleet.add_all_journaled()
        return fleet, with_descendants(fleet, [session])

    return await trio.to_thread.run_sync(look_up)


async def _risks(request: ActionRequest) -> str:
    """Say what work a forced purge would lose, that of the children too."""
    _, sessions = await _chosen(request)
    worktrees = [(each, tree) for each in reversed(sessions) if (tree := worktree_of(each.id))]
    # A pull request may have been merged a moment ago.
    await refresh_pulls([each.id for each, _ in worktrees], within=_FORGE_SECONDS, fresh_for=0)
    risks = []
    for each, worktree in worktrees:
        if risk := await work_at_risk(worktree):
            whose = "Its" if each.id == request.session.id else f"Session {each.short}'s"
            risks.append(f"{whose} worktree has {risk}.")
    return " ".join(risks)


async def _children_line(request: ActionRequest) -> list[str]:
    _, sessions = await _chosen(request)
    children = sessions[:-1]
    return [f"The same goes for its children: {described(children)}."] if children else []


def _outcome(done: Sequence[str], refusals: Sequence[Failure]) -> ActionOutcome:
    """The first refusal leads. Otherwise the session itself does, which went after its children."""
    first, *rest = (*map(str, refusals), *reversed(done))
    return ActionOutcome(first, bool(refusals), rest)
