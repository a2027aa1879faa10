"""Drives an assignment's turn: sends its prompt once, then checks and commits the work."""

import re
import shlex
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from pathlib import Path

import trio

from craze.client.session import RemoteSession
from craze.runner import comments, prompts, sessions, steps
from craze.runner.claims import AUTHOR
from craze.runner.context import RunnerContext
from craze.runner.record import Assignment, AssignmentStore, AssignmentTurn
from craze.runner.turn_outcome import TurnOutcome, completed_turn, read_outcome
from craze.session.check_rules import retry_prompt
from craze.store.journal_reader import find_journal
from craze.store.process_groups import reap_dead_hosts
from craze.system.ids import short_id
from craze.system.terminal_text import row_text, strip_controls
from protocol.control.commands import Prompt
from protocol.control.results import CHECK_ROUNDS, CheckReport
from protocol.control.workspace import Checked, RunCheck

COMMAND_SECONDS = 3600
_TIMED_OUT = 124
_COMMIT = re.compile(r"[0-9a-f]{40,64}")
_GIT = "git -c core.hooksPath=/dev/null"


class TurnDriver:
    """Drives the turns of one assignment.

    It runs git in the worktree only through the host, and so inside the agent's sandbox.
    """

    def __init__(
        self, context: RunnerContext, store: AssignmentStore, grant: Mapping[str, str]
    ) -> None:
        self._context, self._store, self._grant = context, store, grant
        self._journal_seen: tuple[Path, int] | None = None

    async def advance_turn(self) -> None:
        """Do what the record's turn needs next: send its prompt, or handle its outcome."""
        try:
            await self._advance_turn()
        except sessions.SessionUnavailable as failure:
            if self._store.record.session and not isinstance(failure, sessions.SessionGone):
                await self._conclude(self._store.record, TurnOutcome("failed", error=str(failure)))
            else:
                self._store.log(str(failure))
                body = comments.not_started(await self._publishable_error(str(failure)))
                await self._store.write(steps.never_started(self._store.record, body))

    async def adopt_outside_turn(self) -> bool:
        """Commit the changes of a turn that somebody else began. Return whether there were any."""
        if not self._context.profile.may_push or not await self._has_new_turn():
            return False
        async with self._open() as session:
            assignment = await self._with_last_turn()
            commit, _ = await self._commit(session)
        await self._store.write(steps.adopted(assignment) if commit else assignment)
        return bool(commit)

    async def load_session(self) -> None:
        """Start the session's host with the proxy's address, which only the runner can give it."""
        with suppress(sessions.SessionUnavailable):
            if not sessions.host_of(self._store.record.session):
                async with self._open():
                    pass

    async def _advance_turn(self) -> None:
        turn = self._store.record.turn
        assert turn
        # A turn that ended badly needs no host, so a session that was stopped stays stopped.
        if not sessions.host_of(self._store.record.session):
            await trio.to_thread.run_sync(reap_dead_hosts)
            if (outcome := await _read_outcome(turn)) and outcome.status != "completed":
                await self._conclude(await self._with_last_turn(), outcome)
                return
        async with self._open() as session:
            if outcome := await _read_outcome(turn):
                await self._check_and_commit(session, turn, outcome)
                return
            if session.row.attached or sessions.has_runner_settings(
                session.row.session_id, self._grant
            ):
                await self._send(session, turn)
                return
        # The host lacks the runner's settings. The next attempt starts it again with them.
        await sessions.stop_session(session.row.session_id)

    async def _send(self, session: RemoteSession, turn: AssignmentTurn) -> None:
        store, row = self._store, session.row
        # The turn may replace or delete a login, so its present value is noted first.
        await self._context.credentials.read(self._context.profile)
        await self._merge_remote_commits(session)
        turn = replace(turn, incarnation=row.incarnation, workspace=row.workspace)
        await store.write(replace(store.record, session=row.session_id, turn=turn))
        await session.call(Prompt("queue", prompts.tagged(turn)), incarnation=row.incarnation)
        await store.write(replace(store.record, turn=replace(turn, accepted=True)))
        store.log(f"session {short_id(row.session_id)} is working")

    async def _merge_remote_commits(self, session: RemoteSession) -> None:
        """Fast-forward to commits that a reviewer pushed. If that fails, so will the next push."""
        record = self._store.record
        tip = await self._context.remote.fetch(record.branch) if record.pull else ""
        is_new = _COMMIT.fullmatch(tip) and tip != record.commit
        if is_new and not (await _run(session, f"{_GIT} merge --ff-only {tip}")).exit_code:
            await self._store.write(replace(record, commit=tip))

    async def _check_and_commit(
        self, session: RemoteSession, turn: AssignmentTurn, outcome: TurnOutcome
    ) -> None:
        """Run the profile's check. Send a failure back for another round, or else commit."""
        profile, assignment, remarks = self._context.profile, await self._with_last_turn(), []
        if outcome.status != "completed" or profile.level == "read-only":
            await self._conclude(assignment, outcome)
            return
        if profile.check:
            ran = await _run(session, profile.check)
            if ran.exit_code and turn.round < CHECK_ROUNDS:
                report = CheckReport(profile.check, False, turn.round, ran.exit_code, ran.output)
                self._store.log("the check failed")
                await self._store.write(steps.check_failed(assignment, retry_prompt(report)))
                return
            output = await self._publishable(ran.output, "The check's output")
            remarks.append(comments.check_remark(replace(ran, output=output), turn.round))
        commit, problem = await self._commit(session)
        if commit and not profile.may_push:
            commit, problem = "", f"The work is on the runner's own `{self._store.record.branch}`."
        await self._conclude(assignment, outcome, *remarks, problem, commit=commit)

    async def _conclude(
        self, assignment: Assignment, outcome: TurnOutcome, *remarks: str, commit: str = ""
    ) -> None:
        """End the turn, and queue its result for the issue."""
        message = await self._publishable(outcome.message, "The agent's message")
        error = outcome.error and await self._publishable_error(outcome.error)
        body = comments.result(replace(outcome, message=message, error=error), *remarks)
        await self._store.write(steps.concluded(assignment, body, commit))
        self._store.log(f"turn {outcome.status}" + (outcome.error and f": {outcome.error}"))

    async def _commit(self, session: RemoteSession) -> tuple[str, str]:
        """Commit the worktree. Return the commit, if it is new, and a remark, if git failed."""
        assignment = self._store.record
        message = shlex.quote(f"{row_text(assignment.title, 64)} (#{assignment.issue})")
        ran = await _run(
            session,
            f"git config user.email >/dev/null || set -- {shlex.join(AUTHOR)}\n"
            f"{_GIT} add --all && {{ {_GIT} diff --cached --quiet || "
            f'{_GIT} "$@" commit --quiet --no-gpg-sign -m {message}; }} && git rev-parse HEAD',
        )
        last = ran.output.rpartition("\n")[2]
        if ran.exit_code or not _COMMIT.fullmatch(last):
            self._store.log(f"not committed: {row_text(last)}")
            why = row_text(await self._publishable_error(last))
            return "", f"**The work could not be committed**: {why}"
        return "" if last in (assignment.base, assignment.commit) else last, ""

    async def _has_new_turn(self) -> bool:
        """Whether a turn has ended since `last_turn`. The journal is read only if it has grown."""
        if (journal := self._journal()) is None:
            return False
        seen = journal, (await trio.Path(journal).stat()).st_size
        if seen == self._journal_seen:
            return False
        if (latest := await _latest_turn(journal)) and latest != self._store.record.last_turn:
            return True
        self._journal_seen = seen
        return False

    async def _with_last_turn(self) -> Assignment:
        """The record, with `last_turn` set to the journal's latest completed turn."""
        record, journal = self._store.record, self._journal()
        latest = await _latest_turn(journal) if journal else ""
        return replace(record, last_turn=latest or record.last_turn)

    async def _publishable(self, text: str, what: str) -> str:
        """Remove credentials, and for an outsider paths.

        Do it before a cut, which could split one.
        """
        context, record = self._context, self._store.record
        text = (await context.scanner(record)).cleaned(strip_controls(text), what)
        return context.without_paths(text) if record.by_outsider else text

    async def _publishable_error(self, error: str) -> str:
        """An outsider is shown no error, since one can name this machine's files and servers."""
        if self._store.record.by_outsider:
            return comments.IN_THE_LOG
        return await self._publishable(error, "The reason")

    def _journal(self) -> Path | None:
        row = sessions.row_of(self._store.record.session)
        return find_journal(row.cwd, row.incarnation) if row else None

    def _open(self) -> AbstractAsyncContextManager[RemoteSession]:
        return sessions.open_assigned(self._context, self._store.record, self._grant)


async def _read_outcome(turn: AssignmentTurn) -> TurnOutcome | None:
    """How the turn ended. None means that its prompt surely never ran, and may be sent."""
    if not turn.prompt:
        return TurnOutcome("completed", comments.FURTHER_WORK)
    if not turn.incarnation:
        return None
    if (journal := find_journal(turn.workspace, turn.incarnation)) is None:
        return TurnOutcome("failed", error="its journal is missing")
    outcome = await trio.to_thread.run_sync(read_outcome, journal, prompts.tag(turn))
    return outcome or (TurnOutcome("cancelled") if turn.accepted else None)


async def _latest_turn(journal: Path) -> str:
    turn = await trio.to_thread.run_sync(completed_turn, journal)
    return turn and f"{journal.stem}/{turn}"


async def _run(session: RemoteSession, command: str) -> Checked:
    with trio.move_on_after(COMMAND_SECONDS):
        return await session.call(RunCheck(command))
    return Checked(_TIMED_OUT, f"it was ended after {COMMAND_SECONDS} s")
