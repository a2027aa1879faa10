"""A trial landing: whether several sessions' work goes together, and whose does not.

Conflicts are found first, since they cost no run of the check. What merges is then checked as a
whole, and only a failure is narrowed down. Every verdict that a result states was observed.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeAlias

from craze.agents.known_keys import key_redactor
from craze.errors import Failure
from craze.fleet.host_calls import is_in_a_turn
from craze.fleet.sessions import KnownSession
from craze.store.callers import require_no_limit
from craze.store.config import load_config
from craze.store.landings import landing_of
from craze.system.ids import short_id
from craze.system.units import counted, listed
from craze.tasks.bring_home import up_to_date
from craze.tasks.culprits import find_culprits
from craze.tasks.land import LandOptions, default_check, find_local_target
from craze.tasks.remote_commands import has_own_clone
from craze.tasks.session_sandbox import needs_sandbox, open_shell, sandbox_advice, saved_launch
from craze.tasks.trial_trees import CheckCommand, FailedCheck, Merger, TrialTrees, take_snapshot
from craze.tasks.work_access import OnProgress, worktree_to_work_in
from craze.workspace.git import Git
from craze.workspace.landing.blocked import Blocked, BlockReason
from craze.workspace.landing.commits import commit_to_build_on
from craze.workspace.landing.merging import require_own_branch
from craze.workspace.landing.target_move import refuse_overlap, target_checkout
from craze.workspace.landing.worktree_shell import WorktreeShell, has_had_sandbox
from craze.workspace.repository import real_path
from craze.workspace.worktrees.record import Worktree, admin_dir
from craze.workspace.worktrees.scratch import remove_abandoned_scratch
from craze.workspace.worktrees.target import TargetBranch
from protocol.codec import member
from protocol.frozen import frozen

TrialReason: TypeAlias = Literal[
    BlockReason, "target_conflict", "target_fails", "fails_alone", "fails_together", "flaky"
]
"""docs/landing.md says what each means."""


@frozen(kw_only=True)
class TrialProblem:
    reason: TrialReason
    sessions: tuple[str, ...] = member((), always=True)
    """The ids of those that it takes to cause the problem."""
    error: str
    files: tuple[str, ...] = ()
    check: str = ""
    output: str = ""


@frozen(kw_only=True)
class TrialResult:
    """The outcome of `craze land --dry-run`. Its fields are also its JSON."""

    status: Literal["passed", "failed"]
    target: str = ""
    problems: tuple[TrialProblem, ...] = member((), always=True)
    passed: tuple[str, ...] = member((), always=True)
    """The ids of the sessions that merged and passed the checks together, if any did."""
    checks: tuple[str, ...] = ()
    runs: int = member(0, always=True)
    """How many combinations were checked."""
    notes: tuple[str, ...] = ()

    @property
    def lines(self) -> list[str]:
        lines = [f"{each.reason}: {each.error}" for each in self.problems]
        if self.passed:
            verdict = "check passed" if self.checks else "no check"
            who = listed([*map(short_id, self.passed)], len(self.passed))
            lines.append(f"would land on {self.target}: {who} · {verdict}")
        return lines or ["nothing to land"]


async def try_landing(
    sessions: Sequence[KnownSession], options: LandOptions, report: OnProgress
) -> TrialResult:
    """Raises `Failure` only if the caller may not land. All else is in the result.

    It changes no branch, checkout or session, and a cancel leaves nothing behind.
    """
    require_no_limit("land")
    trial = _Trial(options, report)
    try:
        await trial.run(sessions)
    except Failure as failure:
        trial.blame([], failure)
    redactor = key_redactor(load_config(), os.environ)
    result = trial.result if trial.result.problems else replace(trial.result, status="passed")
    return redactor.within(result)


@frozen
class _Entry:
    session: KnownSession
    name: str
    """The name of its worktree."""
    commit: str
    check: CheckCommand


class _Trial:
    def __init__(self, options: LandOptions, report: OnProgress) -> None:
        self._options, self._report = options, report
        self._place: tuple[Path, TargetBranch] | None = None
        self.result = TrialResult(status="failed")

    async def run(self, sessions: Sequence[KnownSession]) -> None:
        try:
            await remove_abandoned_scratch()
        except Failure as failure:
            self._note(str(failure))
        entries = []
        for session in sessions:
            try:
                entries += await self._enter(session)
            except Failure as failure:
                self.blame([session], failure)
        if not (entries and self._place):
            return
        trees = _trees_for([each.session for each in entries], *self._place)
        async with trees.open_merger() as merger:
            if not (entries := await self._without_conflicts(merger, entries)):
                return
            combined = await merger.combine(*_commits(entries))
            checker = _Checker(trees, merger, self._report)
            checks = tuple(dict.fromkeys(check.command for check in _checks_of(entries)))
            problem = await checker.find_problem(entries)
        self.result = replace(self.result, checks=checks, runs=checker.runs)
        if problem:
            self._add(problem)
            if trees.is_sandboxed:
                self._note(sandbox_advice(trees.runs_as))
            return
        if checkout := await target_checkout(trees.git_dir, trees.target):
            await refuse_overlap(checkout, trees.target.commit, combined.commit)
        self.result = replace(self.result, passed=_ids(entries))

    def blame(self, sessions: Sequence[KnownSession], failure: Failure) -> None:
        blocked = Blocked.of(failure)
        error = ": ".join([*(each.short for each in sessions), str(failure)])
        ids = tuple(each.id for each in sessions)
        self._add(
            TrialProblem(reason=blocked.reason, sessions=ids, error=error, files=blocked.files)
        )

    async def _enter(self, session: KnownSession) -> list[_Entry]:
        """The session's entry, or none if it has landed already. Raises `Failure`."""
        if has_own_clone(session := await up_to_date(session, self._report)):
            raise Blocked("no_target", "it lands in its own machine's clone, so try it there alone")
        worktree = worktree_to_work_in(session)
        target = await self._common_target(worktree)
        await _require_own_branch(session, worktree)
        squash = self._options.squash
        await commit_to_build_on(
            Git(Path(worktree.git_dir)), target, worktree.branch, squash=squash
        )
        work = await take_snapshot(worktree, target.name, squash=squash)
        if work.notice:
            self._note(f"{session.short}: {work.notice}")
        if await is_in_a_turn(session) or (session.copy and session.copy.is_in_a_turn):
            self._note(f"{session.short} is in the middle of a turn, so its files may change")
        if work.marked:
            text = f"unresolved conflict in {listed(work.marked)}"
            raise Blocked("conflict", text, files=work.marked)
        if not work.commit:
            if not landing_of(session.id):
                raise Blocked("no_changes", f"it has no changes that {target.name} lacks")
            self._note(f"{session.short} has already landed")
            return []
        workspace = real_path(session.workspace)
        is_inside = workspace.is_relative_to(worktree.path)
        folder = workspace.relative_to(worktree.path) if is_inside else Path()
        check = CheckCommand(self._options.check or default_check(session), folder)
        return [_Entry(session, worktree.name, work.commit, check)]

    async def _common_target(self, worktree: Worktree) -> TargetBranch:
        """The first session's target, which must be this one's too."""
        own = await find_local_target(worktree, self._options.into)
        if self._place is None:
            self._place = Path(worktree.git_dir), own
        git_dir, target = self._place
        self.result = replace(self.result, target=target.name)
        if git_dir != Path(worktree.git_dir):
            raise Blocked("no_target", "it works in another repository than the first session")
        if own.name != target.name:
            text = f"it lands on {own.name}, and not on {target.name}; choose one with --into"
            raise Blocked("no_target", text)
        return target

    async def _without_conflicts(self, merger: Merger, entries: list[_Entry]) -> list[_Entry]:
        """Note each conflict, and leave out the session that would meet it as it landed."""

        async def conflicts(chosen: list[_Entry]) -> tuple[str, ...]:
            return (await merger.combine(*_commits(chosen))).conflicts

        async def has_conflict(chosen: list[_Entry]) -> bool:
            return bool(await conflicts(chosen))

        self._report(f"merging {counted(len(entries), 'session')} into {self.result.target}")
        while await has_conflict(entries):
            *others, last = culprits = await find_culprits(entries, has_conflict)
            files, other = await conflicts(culprits), _names(others) or self.result.target
            self._add(
                TrialProblem(
                    reason="conflict" if others else "target_conflict",
                    sessions=_ids(culprits),
                    error=f"{_names([last])} conflicts with {other} in {listed(files)}",
                    files=files,
                )
            )
            entries = [each for each in entries if each is not last]
        return entries

    def _add(self, problem: TrialProblem) -> None:
        self.result = replace(self.result, problems=(*self.result.problems, problem))

    def _note(self, note: str) -> None:
        self.result = replace(self.result, notes=(*self.result.notes, note))


class _Checker:
    """Runs the checks on sessions that merge, and narrows a failure down."""

    def __init__(self, trees: TrialTrees, merger: Merger, report: OnProgress) -> None:
        self._trees, self._merger, self._report = trees, merger, report
        self._target = trees.target.name
        self.runs = 0

    async def find_problem(self, entries: list[_Entry]) -> TrialProblem | None:
        checks = _checks_of(entries)
        if not (checks and (failed := await self._run(entries, checks))):
            return None
        check, needed = failed.check, list[_Entry]()

        async def fails(chosen: list[_Entry]) -> bool:
            together = [each for each in entries if each in chosen or each in needed]
            return together == entries or await self._run(together, [check]) is not None

        if await fails([]):
            # A session's own check may need its work, as a test that it has added does.
            needed = [next(each for each in entries if each.check == check)]
            if await fails([]):
                return await self._confirmed([], check, "target_fails")
        found = await find_culprits([each for each in entries if each not in needed], fails)
        culprits = [each for each in entries if each in found or each in needed]
        if len(culprits) == 1:
            return await self._confirmed(culprits, check, "fails_alone")
        return await self._confirmed(culprits, check, "fails_together", needed)

    async def _confirmed(
        self,
        culprits: list[_Entry],
        check: CheckCommand,
        reason: TrialReason,
        needed: Sequence[_Entry] = (),
    ) -> TrialProblem:
        """Run the failure again, since one chance failure would have misled the whole search."""
        failed, who = await self._run(culprits, [check]), self._tree_name(culprits)
        if failed is None:
            error = f"the check failed and then passed on {who}, so nobody can be blamed"
            return TrialProblem(reason="flaky", error=error, check=check.command)
        step = "the worktree's setup" if failed.exit_code is None else "the check"
        if not culprits:
            error = f"{step} fails on {self._target} by itself, and with the sessions' work too"
        elif len(culprits) == 1:
            error = f"{step} fails with {_names(culprits)} alone, and passes on {self._target}"
        else:
            passing = "with each alone" if len(culprits) == 2 else "without any one of them"
            if needed:
                passing = f"with {_names(needed)} alone"
            error = f"{step} fails with {_names(culprits)} together, and passes {passing}"
        return TrialProblem(
            reason=reason,
            sessions=_ids(culprits),
            error=error,
            check=check.command,
            output=failed.output,
        )

    async def _run(self, entries: list[_Entry], checks: list[CheckCommand]) -> FailedCheck | None:
        combined = await self._merger.combine(*_commits(entries))
        if not combined.commit:
            text = f"the check fails, and {self._tree_name(entries)} cannot be merged to learn why"
            raise Blocked("check_failed", text, files=combined.conflicts)
        self.runs += 1
        self._report(f"checking {self._tree_name(entries)}")
        return await self._trees.run(combined.commit, checks)

    def _tree_name(self, entries: Sequence[_Entry]) -> str:
        return " + ".join([self._target, *(each.session.short for each in entries)])


async def _require_own_branch(session: KnownSession, worktree: Worktree) -> None:
    """Raise `Blocked` unless the worktree is on its branch.

    A sandbox has a HEAD of its own, but opening a worktree's first sandbox would change it.
    """
    if has_had_sandbox(worktree):
        async with open_shell(session, worktree) as shell:
            await require_own_branch(shell)
    elif git_dir := admin_dir(Path(worktree.git_dir), worktree):
        await require_own_branch(WorktreeShell(worktree=worktree, git_dir=git_dir))


def _trees_for(sessions: list[KnownSession], git_dir: Path, target: TargetBranch) -> TrialTrees:
    """Choose the sandbox that holds the limits of every session. Raises `Failure` if none does."""
    sandboxed = [*filter(needs_sandbox, sessions)]
    stricter = {}
    for session in sandboxed:
        spec = saved_launch(session)
        if spec.hidden_paths or spec.allowed_hosts is not None:
            stricter[spec.hidden_paths, spec.allowed_hosts] = session
    if len(stricter) > 1:
        names = listed([each.short for each in stricter.values()])
        raise Failure(f"{names} have different sandbox limits, so no sandbox can run them together")
    runs_as = [*stricter.values(), *sandboxed, *sessions][0]
    return TrialTrees(git_dir, target, runs_as, bool(sandboxed), with_included=not stricter)


def _checks_of(entries: Sequence[_Entry]) -> list[CheckCommand]:
    return [*dict.fromkeys(each.check for each in entries if each.check.command)]


def _commits(entries: Sequence[_Entry]) -> list[str]:
    return [each.commit for each in entries]


def _ids(entries: Sequence[_Entry]) -> tuple[str, ...]:
    return tuple(each.session.id for each in entries)


def _names(entries: Sequence[_Entry]) -> str:
    return " and ".join(f"{each.session.short} ({each.name})" for each in entries)
