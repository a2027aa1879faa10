"""Landing a session's work on its target.

One try commits the work, merges the target into it, makes the commit that is to land, runs the
check on that commit's files, and moves the target if it has not moved meanwhile.

The session's branch is moved to the new commit just before the target is. So whenever craze is
killed, the target either lacks the change or has all that the branch has, and nothing lands twice.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import time
from typing import ClassVar, Literal

import trio

from craze.errors import Failure
from craze.fleet.deletion import stopped_and_claimed
from craze.fleet.sessions import KnownSession
from craze.session.check_rules import NOT_FOUND
from craze.store.callers import require_no_limit
from craze.store.config import load_config
from craze.store.copies import carried_dir, copy_of
from craze.store.deferred import DeferredStore, task_id
from craze.store.fleet_events import post_fleet_event
from craze.store.landings import (
    Landing,
    confirm_landing,
    intended_landing,
    landing_of,
    save_intended_landing,
)
from craze.store.turn_results import ResultStore
from craze.system.terminal_text import row_text
from craze.system.units import counted, listed
from craze.tasks.bring_home import up_to_date
from craze.tasks.remote_commands import has_own_clone, run_there, stop_there
from craze.tasks.session_work import TRAILER, SessionWork, StartOver, WorkResult, open_work
from craze.tasks.work_access import (
    OnProgress,
    find_target,
    is_caller,
    wait_for_lock,
    worktree_to_work_in,
)
from craze.workspace.checks import scripts_of, was_not_found
from craze.workspace.diffs.comparison import Comparison
from craze.workspace.landing.blocked import Blocked
from craze.workspace.landing.commits import (
    UNDO_SECONDS,
    changed_files,
    commit_to_build_on,
    differing_files,
    merged_onto,
    new_files,
    set_aside,
    signed,
    squashed,
)
from craze.workspace.landing.merging import markers_in_history
from craze.workspace.landing.target_move import move_target, refuse_overlap, target_checkout
from craze.workspace.repository import find_repository, real_path
from craze.workspace.worktrees.record import Worktree
from craze.workspace.worktrees.target import TargetBranch
from protocol.control.workspace import Checked
from protocol.errors import ExpectedError
from protocol.frozen import frozen
from protocol.times import Time, format_time


@frozen(kw_only=True)
class LandOptions:
    into: str = ""
    check: str = ""
    """Empty for `default_check`."""
    squash: bool = True
    message: str = ""
    keep: bool = False
    """Leave the session running."""

    def words(self) -> list[str]:
        """These options as flags of `craze land`."""
        values = {"--into": self.into, "--check": self.check, "--message": self.message}
        switches = {"--no-squash": not self.squash, "--keep": self.keep}
        given = [f"{flag}={value}" for flag, value in values.items() if value]
        return given + [flag for flag, is_on in switches.items() if is_on]


@frozen(kw_only=True)
class LandResult(WorkResult):
    status: Literal["landed", "not_landed"]
    commit: str = ""
    added: int = 0
    removed: int = 0
    already: bool = False
    """It had landed before, and has no new work."""
    check: str = ""

    @property
    def line(self) -> str:
        if self.status == "not_landed":
            return f"{self.short} did not land ({self.reason}): {self.error}"
        place = f"on {self.target} as {self.commit[:10]}"
        if self.already:
            return f"{self.short} has already landed {place}"
        parts = [f"landed {self.short} {place}", f"+{self.added} -{self.removed}"]
        parts.append("check passed" if self.check else "no check")
        return " · ".join([*parts, counted(self.rounds, "round")] if self.rounds else parts)


@frozen
class SessionLanded:
    """The event that `craze events` shows for a landing."""

    TAG: ClassVar = ("type", "landed")
    SNAKE_CASE: ClassVar[bool] = True
    at: Time
    session_id: str
    session: str
    target: str
    commit: str


async def land(session: KnownSession, options: LandOptions, report: OnProgress) -> LandResult:
    """Raises `Failure` only if the caller may not land. All else is in the result.

    A cancel leaves the target untouched or landed. A round that the agent has begun runs on.
    """
    require_no_limit("land")
    result, work = LandResult(status="not_landed", session=session.id, short=session.short), None
    try:
        if has_own_clone(session := await up_to_date(session, report)):
            return await run_there(session, ["land", *options.words()], LandResult, report)
        worktree = worktree_to_work_in(session)
        target = await find_local_target(worktree, options.into)
        result = replace(result, target=target.name, check=options.check or default_check(session))
        repository = find_repository(worktree.path)
        assert repository
        with await wait_for_lock(repository.key, session, report):
            async with open_work(session, report, options.message) as work:
                lander = _Lander(work, replace(options, into=target.name, check=result.check))
                landing, is_new = await work.with_rounds(lander.land)
        result = replace(
            result,
            status="landed",
            commit=landing.commit,
            added=landing.added,
            removed=landing.removed,
            already=not is_new,
        )
        # A `--land` that had failed blocks no more.
        await trio.to_thread.run_sync(DeferredStore().remove, task_id(session.id))
        await _finish(work, keep=options.keep)
    except ExpectedError as error:
        result = result.failed_with(error)
    return result.after(work)


async def find_local_target(worktree: Worktree, into: str) -> TargetBranch:
    """The branch to land on. Raises `Blocked`."""
    if Path(worktree.git_dir).is_relative_to(carried_dir()):  # The next carry would undo it.
        raise Blocked("no_target", "its checkout is on another machine: land it from there")
    if not (target := await find_target(worktree, into)).is_local:
        text = f"only a remote has {target.name}: check it out, or name a branch with --into"
        raise Blocked("no_target", text)
    return target


def default_check(session: KnownSession) -> str:
    """The session's latest `--check`, or else the config's, or nothing. Raises `Failure`."""
    for _, result in ResultStore(session.id).results_after(0):
        if result.check:
            _refuse_foreign_check(session, result.check.command)
            return result.check.command
    config = load_config()
    # A check that cannot be read must not pass for no check.
    for problem in config.problems:
        if config.broken or re.search(r" land\b", problem):
            raise Failure(config.broken or problem)
    return config.land_check


def _refuse_foreign_check(session: KnownSession, command: str) -> None:
    """Another machine wrote those results, and it must not choose what runs on this one."""
    if (copy := copy_of(session.id)) and copy.is_carried and command not in copy.checks:
        shown = row_text(command, 200)
        raise Failure(f"its check was not given from this machine; name one with --check: {shown}")


@frozen
class _Lander:
    work: SessionWork
    options: LandOptions

    async def land(self) -> tuple[Landing, bool]:
        """One try: the landing, and whether it is a new one. Raises `StartOver` or `Failure`."""
        work, shell, git = self.work, self.work.shell, self.work.shell.outside
        target = await find_local_target(shell.worktree, self.options.into)
        await self._confirm_if_landed(target)
        checkout = await target_checkout(git.directory, target)
        await work.commit(target)
        onto = await commit_to_build_on(git, target, shell.ref, squash=self.options.squash)
        tip = await work.bring_in(target)
        if not await git.run("diff-tree", "--name-only", onto, tip):
            return await self._earlier_landing(target), False
        commit = await self._commit_to_land(tip, onto)
        if checkout and await git.commit_of(target.ref) == target.commit:
            await refuse_overlap(checkout, target.commit, commit)  # The check may be slow.
        await self._check(target)
        at = format_time(time())  # A turn that ends after this is not part of the landing.
        await work.require_no_turn()  # Half of a turn's edits must not land.
        await work.require_current_copy()
        await self._require_unchanged(tip, commit)
        notes = self._notes_on(await changed_files(git, target.commit, commit))
        if onto != target.commit:
            notes.append(f"{target.name} also got its upstream's commits up to {onto[:10]}")
        size = await Comparison(git, onto, commit).size()
        commit = await signed(shell, commit, target.commit)
        landing = Landing(
            target=target.name, commit=commit, added=size.added, removed=size.removed, at=at
        )
        await self._move(target, tip, landing)
        work.notes += notes
        return landing, True

    async def _commit_to_land(self, tip: str, onto: str) -> str:
        work, shell, git = self.work, self.work.shell, self.work.shell.outside
        own = (await git.line("rev-list", "--parents", f"{onto}..{tip}")).split("\n")
        if not self.options.squash:
            if marked := await markers_in_history(shell, tip, onto):
                raise Blocked("conflict", f"{marked}; land without --no-squash", files=marked.files)
            subject = f"Merge branch '{shell.worktree.branch}'\n\n{TRAILER}: {work.session.id}"
            message = work.message if self.options.message else subject
            return await merged_onto(shell, tip, onto, message)
        message = (await git.line("cat-file", "commit", tip)).partition("\n\n")[2]
        if own == [f"{tip} {onto}"] and message.strip() == work.message:
            return tip
        work.report("squashing")
        commit = await squashed(shell, tip, onto, work.message)
        if await git.line("rev-list", "-1", "--parents", commit) != f"{commit} {onto}":
            raise StartOver("a hook moved the branch")
        return commit

    async def _check(self, target: TargetBranch) -> None:
        work, command = self.work, self.options.check
        if not command:
            return
        work.report(f"checking: {command}")
        try:
            ran = await work.shell.run(command, Path(work.session.workspace))
        except BaseException:  # After a cancel, the next landing would take what it left for work.
            with trio.move_on_after(UNDO_SECONDS, shield=True), suppress(Failure, StartOver):
                await self._clear_up_after_check(work.report)
            raise
        await self._clear_up_after_check(work.notes.append)
        if not ran.exit_code:
            return
        if was_not_found(command, Checked(ran.exit_code, ran.output)):
            raise Blocked("check_failed", f"{NOT_FOUND}: {command}", output=ran.output)
        raise Blocked(
            "check_failed",
            f"the check failed with exit status {ran.exit_code}",
            output=ran.output,
            prompt=f"Your work cannot land on {target.name} yet. With all of {target.name} merged "
            f"into it, this check failed with exit status {ran.exit_code}:\n\n    {command}\n\n"
            "Fix the cause, and do not weaken the check. It runs again when you finish. "
            + (f"Its output:\n\n{ran.output}" if ran.output else "It printed nothing."),
        )

    async def _clear_up_after_check(self, say: OnProgress) -> None:
        files = await new_files(self.work.shell)
        await self.work.require_no_turn()  # Its new files would be taken for the check's.
        if note := await set_aside(self.work.shell, files):
            say(note)

    async def _require_unchanged(self, tip: str, commit: str) -> None:
        """What lands must be what was checked. A hook or the check itself may have edited it."""
        shell = self.work.shell
        if await shell.sync() != tip:
            raise StartOver(f"{shell.worktree.branch} moved during the check")
        if files := await differing_files(shell, f"{commit}^{{tree}}"):
            raise StartOver(f"{listed(files)} changed during the hooks or the check")

    def _notes_on(self, changed: Mapping[str, bool]) -> list[str]:
        """What the user should know of these files. The values say which are submodules."""
        notes, folder = [], real_path(self.work.session.workspace)
        paths = {self.work.shell.root / path for path in changed}
        if scripts := [name for name in scripts_of(self.options.check) if folder / name in paths]:
            notes.append(f"it changed the check's own {listed(scripts)}")
        if moved := [path for path, is_submodule in changed.items() if is_submodule]:
            advice = "push any commits that it made there, and run `git submodule update`"
            notes.append(f"it moved the submodule {listed(moved)}: {advice}")
        return notes

    async def _move(self, target: TargetBranch, tip: str, landing: Landing) -> None:
        shell, session, commit = self.work.shell, self.work.session, landing.commit
        save_intended_landing(session.id, landing)
        if commit != tip:
            await shell.back_up(tip)
        has_moved = False
        with trio.CancelScope(shield=True):
            await shell.move_branch(commit, tip)
            try:
                has_moved = await move_target(shell, target, commit)
            finally:
                if not has_moved:
                    await shell.move_branch(tip, commit)
            if not has_moved:
                raise StartOver(f"{target.name} moved")
            self._confirm(landing)

    async def _confirm_if_landed(self, target: TargetBranch) -> None:
        """Record the landing of an earlier run that was killed just after it moved the target."""
        intended = intended_landing(self.work.session.id)
        if intended and await self.work.shell.outside.is_ancestor(intended.commit, target.commit):
            self._confirm(intended)

    def _confirm(self, landing: Landing) -> None:
        """The target has moved, so no failure here may make it seem that nothing landed."""
        session = self.work.session
        event = SessionLanded(landing.at, session.id, session.title, landing.target, landing.commit)
        try:
            confirm_landing(session.id, landing)
            post_fleet_event(event, f"{session.short} landed on {landing.target}  {session.title}")
        except (Failure, OSError) as failure:
            self.work.notes.append(str(failure))

    async def _earlier_landing(self, target: TargetBranch) -> Landing:
        landing = landing_of(self.work.session.id)
        if landing and await self.work.shell.outside.is_ancestor(landing.commit, target.commit):
            return landing
        raise Blocked("no_changes", f"it has no changes that {target.name} lacks")


async def _finish(work: SessionWork, *, keep: bool) -> None:
    """Stop the session. One that lands its own work, or has been given more, runs on."""
    try:
        await work.require_no_turn()
        if not (keep or is_caller(work.session)):
            await _stop(work)
            await work.require_no_turn()  # A short one fits in before the stop.
    except (ExpectedError, StartOver) as change:
        work.notes.append(f"it may have newer work, which has not landed: {change}")


async def _stop(work: SessionWork) -> None:
    try:
        if work.session.copy:
            await stop_there(work.session.id)
        else:
            (await stopped_and_claimed(work.session, if_idle=True)).release()
    except ExpectedError as error:
        work.notes.append(f"it was not stopped: {error}")
