"""Seeing a turn through: sending its prompt once, then checking and committing what it left."""

import re
import shlex
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from pathlib import Path

import trio

from craze.client.session import RemoteSession
from craze.runner import comments, prompts, sessions, steps
from craze.runner.assignment_store import AssignmentStore
from craze.runner.claims import AUTHOR
from craze.runner.context import RunnerContext
from craze.runner.record import Assignment, AssignmentTurn
from craze.runner.turn_outcome import TurnOutcome, completed_turn, read_outcome
from craze.session.checks import complaint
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


class Worker:
    """git runs in the worktree only through the host, and so in the agent's sandbox."""

    def __init__(
        self, services: RunnerContext, ledger: AssignmentStore, grant: Mapping[str, str]
    ) -> None:
        self._services, self._ledger, self._grant = services, ledger, grant
        self._journal_seen: tuple[Path, int] | None = None

    async def work(self) -> None:
        """Take the record's turn one stage further."""
        try:
            await self._work()
        except sessions.NoSession as failure:
            if self._ledger.now.session and not isinstance(failure, sessions.SessionGone):
                await self._conclude(self._ledger.now, TurnOutcome("failed", error=str(failure)))
            else:
                self._ledger.log(str(failure))
                body = comments.not_started(await self._reason(str(failure)))
                await self._ledger.write(steps.never_started(self._ledger.now, body))

    async def gather(self) -> bool:
        """Make a turn that somebody else began the record's, if it has changed anything."""
        if not self._services.profile.may_push or not await self._has_gone_on():
            return False
        async with self._open() as session:
            assignment = await self._caught_up()
            commit, _ = await self._commit(session)
        await self._ledger.write(steps.adopted(assignment) if commit else assignment)
        return bool(commit)

    async def load(self) -> None:
        """Whoever else loaded the session would leave it without its proxy."""
        with suppress(sessions.NoSession):
            if not sessions.host_of(self._ledger.now.session):
                async with self._open():
                    pass

    async def _work(self) -> None:
        turn = self._ledger.now.turn
        assert turn
        if not sessions.host_of(self._ledger.now.session):  # One that was stopped stays so.
            await trio.to_thread.run_sync(reap_dead_hosts)
            if (outcome := await _outcome(turn)) and outcome.status != "completed":
                return await self._conclude(await self._caught_up(), outcome)
        async with self._open() as session:
            if outcome := await _outcome(turn):
                return await self._finish(session, turn, outcome)
            if session.row.attached or sessions.is_as_assigned(session.row.session_id, self._grant):
                return await self._send(session, turn)
        await sessions.stop_session(session.row.session_id)

    async def _send(self, session: RemoteSession, turn: AssignmentTurn) -> None:
        ledger, row = self._ledger, session.row
        # The turn may replace or delete a login, so its present value is noted first.
        await self._services.credentials.read(self._services.profile)
        await self._take_in_pushes(session)
        turn = replace(turn, incarnation=row.incarnation, workspace=row.workspace)
        await ledger.write(replace(ledger.now, session=row.session_id, turn=turn))
        await session.call(Prompt("queue", prompts.tagged(turn)), incarnation=row.incarnation)
        await ledger.write(replace(ledger.now, turn=replace(turn, accepted=True)))
        ledger.log(f"session {short_id(row.session_id)} is working")

    async def _take_in_pushes(self, session: RemoteSession) -> None:
        """A reviewer may have added to the branch. If that fails, so will the next push."""
        now = self._ledger.now
        tip = await self._services.remote.fetch(now.branch) if now.pull else ""
        is_new = _COMMIT.fullmatch(tip) and tip != now.commit
        if is_new and not (await _run(session, f"{_GIT} merge --ff-only {tip}")).exit_code:
            await self._ledger.write(replace(now, commit=tip))

    async def _finish(
        self, session: RemoteSession, turn: AssignmentTurn, outcome: TurnOutcome
    ) -> None:
        profile, assignment, remarks = self._services.profile, await self._caught_up(), []
        if outcome.status != "completed" or profile.level == "read-only":
            return await self._conclude(assignment, outcome)
        if profile.check:
            ran = await _run(session, profile.check)
            if ran.exit_code and turn.round < CHECK_ROUNDS:
                report = CheckReport(profile.check, False, turn.round, ran.exit_code, ran.output)
                self._ledger.log("the check failed")
                return await self._ledger.write(steps.sent_back(assignment, complaint(report)))
            output = await self._public(ran.output, "The check's output")
            remarks.append(comments.check_remark(replace(ran, output=output), turn.round))
        commit, trouble = await self._commit(session)
        if commit and not profile.may_push:
            commit, trouble = "", f"The work is on the runner's own `{self._ledger.now.branch}`."
        await self._conclude(assignment, outcome, *remarks, trouble, commit=commit)

    async def _conclude(
        self, assignment: Assignment, outcome: TurnOutcome, *remarks: str, commit: str = ""
    ) -> None:
        message = await self._public(outcome.message, "The agent's message")
        error = outcome.error and await self._reason(outcome.error)
        body = comments.result(replace(outcome, message=message, error=error), *remarks)
        await self._ledger.write(steps.concluded(assignment, body, commit))
        self._ledger.log(f"turn {outcome.status}" + (outcome.error and f": {outcome.error}"))

    async def _commit(self, session: RemoteSession) -> tuple[str, str]:
        """The worktree's commit if it is a new one, or else why there can be none."""
        assignment = self._ledger.now
        message = shlex.quote(f"{row_text(assignment.title, 64)} (#{assignment.issue})")
        ran = await _run(
            session,
            f"git config user.email >/dev/null || set -- {shlex.join(AUTHOR)}\n"
            f"{_GIT} add --all && {{ {_GIT} diff --cached --quiet || "
            f'{_GIT} "$@" commit --quiet --no-gpg-sign -m {message}; }} && git rev-parse HEAD',
        )
        last = ran.output.rpartition("\n")[2]
        if ran.exit_code or not _COMMIT.fullmatch(last):
            self._ledger.log(f"not committed: {row_text(last)}")
            return "", f"**The work could not be committed**: {row_text(await self._reason(last))}"
        return "" if last in (assignment.base, assignment.commit) else last, ""

    async def _has_gone_on(self) -> bool:
        """The journal is read only if it has grown."""
        if (journal := self._journal()) is None:
            return False
        seen = journal, (await trio.Path(journal).stat()).st_size
        if seen == self._journal_seen:
            return False
        if (latest := await _latest_turn(journal)) and latest != self._ledger.now.last_turn:
            return True
        self._journal_seen = seen
        return False

    async def _caught_up(self) -> Assignment:
        now, journal = self._ledger.now, self._journal()
        latest = await _latest_turn(journal) if journal else ""
        return replace(now, last_turn=latest or now.last_turn)

    async def _public(self, text: str, what: str) -> str:
        """Each part is checked before it is cut to size, which could leave half of a credential."""
        services, now = self._services, self._ledger.now
        text = (await services.scanner(now)).cleaned(strip_controls(text), what)
        return services.without_paths(text) if now.by_outsider else text

    async def _reason(self, error: str) -> str:
        """An error can name this machine's files, accounts and servers."""
        if self._ledger.now.by_outsider:
            return comments.IN_THE_LOG
        return await self._public(error, "The reason")

    def _journal(self) -> Path | None:
        row = sessions.row_of(self._ledger.now.session)
        return find_journal(row.cwd, row.incarnation) if row else None

    def _open(self) -> AbstractAsyncContextManager[RemoteSession]:
        return sessions.open_assigned(self._services, self._ledger.now, self._grant)


async def _outcome(turn: AssignmentTurn) -> TurnOutcome | None:
    """None only if the prompt surely never ran."""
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
