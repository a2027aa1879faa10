"""Drives an assignment's turn: sends its prompt once, and then publishes and answers for its work.

The session runs the check, and `publishing` does the rest. Each part starts from what is on disk,
so after a crash the whole is simply run again.
"""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import trio

from craze.client.session import RemoteSession
from craze.errors import Failure
from craze.forge.errors import Rejected, Revoked, Unavailable
from craze.runner import comments, prompts, sessions, steps
from craze.runner.context import RunnerContext
from craze.runner.leases import LeaseKeeper, LeaseLost
from craze.runner.publishing import AssignmentWork, PushHeld, open_assignment_work
from craze.runner.record import AssignmentStore, AssignmentTurn
from craze.runner.turn_outcome import TurnOutcome, ci_explanation, completed_turn, read_outcome
from craze.store.ci_records import read_ci
from craze.store.copies import copy_of
from craze.store.journal_reader import find_journal
from craze.store.process_groups import reap_dead_hosts
from craze.store.turn_results import ResultStore
from craze.system.ids import short_id
from craze.system.terminal_text import row_text, strip_controls
from craze.workspace.landing.blocked import Blocked
from protocol.control.commands import Prompt
from protocol.control.errors import Refusal
from protocol.control.results import CheckReport

_PUBLIC_REASONS = ("secret", "push_failed", "conflict", "pull_merged")
"""The reasons whose text names nothing of this machine."""
_LATER_REPORTS = 3


class TurnDriver:
    """Drives the turns of one assignment."""

    def __init__(
        self,
        context: RunnerContext,
        store: AssignmentStore,
        lease: LeaseKeeper,
        grant: Mapping[str, str],
    ) -> None:
        self._context, self._store, self._lease, self._grant = context, store, lease, grant
        self._journal_seen: tuple[Path, int] | None = None

    async def advance_turn(self) -> None:
        """Do what the record's turn needs next: send its prompt, or handle its outcome."""
        try:
            await self._advance_turn()
        except sessions.SessionUnavailable as failure:
            if self._store.record.session and not isinstance(failure, sessions.SessionGone):
                await self._fail(TurnOutcome("failed", error=str(failure)))
            else:
                self._store.log(str(failure))
                body = comments.not_started(await self._publishable_error(str(failure)))
                await self._store.write(steps.never_started(self._store.record, body))

    async def adopt_outside_turn(self) -> bool:
        """Queue the work of a turn that somebody else began. Return whether there was one."""
        if not self._context.profile.may_push or not await self._has_new_turn():
            return False
        record = self._store.record
        result, ci = ResultStore(record.session).result(), read_ci(record.session)
        subject, _ = prompts.split_subject(result.message if result else "")
        if record.commit and not subject:
            doing = "Fix the CI failure of" if ci and ci.pull.ci == "failing" else "Follow up on"
            subject = f"{doing} {record.commit[:7]}"
        await self._store.write(steps.adopted(record, subject, await self._ci_explanation()))
        return True

    async def load_session(self) -> None:
        """Start the session's host with the proxy's address, which only the runner can give it."""
        with suppress(sessions.SessionUnavailable):
            session_id = self._store.record.session
            if not (sessions.host_of(session_id) or copy_of(session_id)):
                async with self._open():
                    pass

    async def _advance_turn(self) -> None:
        turn = self._turn
        # A turn that ended badly needs no host, so a session that was stopped stays stopped.
        if not sessions.is_running(self._store.record.session):
            await trio.to_thread.run_sync(reap_dead_hosts)
            if (outcome := await _read_outcome(turn)) and outcome.status != "completed":
                await self._fail(outcome)
                return
            if outcome and copy_of(self._store.record.session):  # That needs no new job.
                await self._finish(outcome)
                return
        async with self._open() as session:
            if outcome := await _read_outcome(turn):
                await (self._finish if outcome.status == "completed" else self._fail)(outcome)
                return
            if session.row.attached or sessions.has_runner_settings(
                session.row.session_id, self._grant
            ):
                await self._send(session)
                return
        # The host lacks the runner's settings. The next attempt starts it again with them.
        await sessions.stop_session(session.row.session_id)

    async def _send(self, session: RemoteSession) -> None:
        store, row, profile = self._store, session.row, self._context.profile
        # The turn may replace or delete a login, so its present value is noted first.
        await self._context.credentials.read(profile)
        await self._take_in_pushes()
        workspace = copy.workspace if (copy := copy_of(row.session_id)) else row.workspace
        turn = replace(self._turn, incarnation=row.incarnation, workspace=workspace)
        await store.write(replace(store.record, session=row.session_id, turn=turn))
        has_check = turn.checks_only or not turn.quiet
        check = sessions.check_of(profile, alone=turn.checks_only) if has_check else None
        if turn.checks_only and not check:  # The profile has lost its check since.
            await self._update_turn(prompt="")
            return
        try:
            prompt = Prompt("queue", prompts.tagged(turn), check=check)
            await session.call(prompt, incarnation=row.incarnation)
        except Refusal as refusal:
            if refusal.reason not in ("bad_request", "unsupported"):
                raise
            await self._fail(TurnOutcome("failed", error=str(refusal)))
            return
        await self._update_turn(accepted=True)
        store.log(f"session {short_id(row.session_id)} is working")

    async def _take_in_pushes(self) -> None:
        """Show the agent what a reviewer has pushed. If that fails, the turn's answer will say."""
        context, record = self._context, self._store.record
        if not (record.pull and record.session) or self._turn.checks_only:
            return
        if await context.remote.tip(f"refs/heads/{record.branch}") not in ("", record.commit):
            with suppress(Blocked):
                async with self._open_work("Keep the work of an unfinished turn") as work:
                    await work.take_in_pushes()

    async def _finish(self, outcome: TurnOutcome) -> None:
        """Save the agent's answer first, so that a cancellation cannot drop it. Then publish."""
        turn, profile = self._turn, self._context.profile
        subject, message = prompts.split_subject(outcome.message)
        await self._note_last_turn()
        if not (turn.checks_only and turn.report) and message:
            await self._update_turn(report=await self._publishable(message, "The agent's message"))
        if profile.level == "read-only":
            await self._answer(None)
            return
        try:
            async with self._open_work(subject or turn.subject or self._store.record.title) as work:
                await self._publish(work, outcome.check)
        except (Revoked, Unavailable, LeaseLost, sessions.SessionUnavailable):
            raise
        except Failure as failure:
            if isinstance(failure, Blocked) and failure.reason == "busy":
                raise
            self._store.log(f"not pushed: {failure}")
            await self._note_last_turn()
            await self._answer(outcome.check, await self._why_not_pushed(failure))

    async def _publish(self, work: AssignmentWork, check: CheckReport | None) -> None:
        store, profile = self._store, self._context.profile
        tip = await work.commit()
        if check and not self._turn.checked:
            await self._update_turn(checked=tip)
        if not self._turn.merged and (store.record.pull or await work.is_unpublished(tip)):
            await self._merge(work)
            tip = await work.commit()
        turn = self._turn
        if not await work.is_unpublished(tip):
            await self._answer(check, is_news=False)
        elif sessions.check_of(profile) and tip != turn.checked and not turn.checks_only:
            await store.write(steps.checking_again(store.record))
        elif not profile.may_push:
            own = f"The work is on the runner's own `{work.work.shell.worktree.branch}`."
            await self._answer(check, own, commit=tip)
        else:
            reports = self._reports()
            pull = await work.publish(reports, check or store.record.check)
            store.log(pull.line)
            pushed = "" if pull.status == "merged" else comments.pushed(pull.commit, pull.number)
            # A base that came in cleanly is no news.
            is_news = bool(turn.report) or bool(check and not check.passed)
            published = {"commit": pull.commit, "pull": pull.number, "reports": reports}
            await self._answer(
                check, pushed, is_news=is_news, held_push=None, approved="", **published
            )

    async def _merge(self, work: AssignmentWork) -> None:
        """Bring in the branch's other commits, and the base. Conflicts go to the agent."""
        store, base, remark = self._store, work.base, ""
        if store.record.pull:
            await work.take_in_pushes()
        rounds = work.work.rounds
        try:
            await work.merge_base()
            if work.work.rounds > rounds:
                remark = f"Brought in `{base.name}`, and resolved the conflicts."
        except Blocked as blocked:
            if blocked.reason == "busy":
                raise
            store.log(f"{base.name} was not merged: {blocked}")
            remark = f"**`{base.name}` could not be brought in**: {await self._why(blocked)}."
        await self._note_last_turn()
        remarks = (*self._turn.remarks, *filter(None, [remark]))
        turn = replace(self._turn, merged=True, remarks=remarks)
        await store.write(replace(store.record, base=base.commit, turn=turn))

    def _reports(self) -> tuple[str, ...]:
        """The first answer and the latest ones, with this turn's if the agent wrote it."""
        reports, turn = self._store.record.reports, self._turn
        if turn.report and not turn.quiet and not self._store.record.approved:
            reports = (*reports, turn.report)
        return (*reports[:1], *reports[1:][-_LATER_REPORTS:])

    async def _answer(
        self,
        check: CheckReport | None,
        last_words: str = "",
        *,
        is_news: bool = True,
        **changes: Any,
    ) -> None:
        """End a completed turn. `changes` go into the same write of the record."""
        turn, verdict = self._turn, ""
        if check:
            output = await self._publishable(check.output, "The check's output")
            verdict = comments.check_remark(replace(check, output=output))
            changes["check"] = replace(check, output="")
        if turn.prompt and not turn.checks_only and turn.report and not self._store.record.reports:
            changes.setdefault("reports", (turn.report,))
        outcome = TurnOutcome("completed", turn.report)
        body = comments.result(outcome, *turn.remarks, verdict, last_words)
        is_told = is_news or turn.remarks or not turn.quiet
        record = replace(self._store.record, **changes)
        await self._store.write(steps.concluded(record, body if is_told else ""))
        self._store.log("turn completed")

    async def _fail(self, outcome: TurnOutcome) -> None:
        await self._note_last_turn()
        message = await self._publishable(outcome.message, "The agent's message")
        error = outcome.error and await self._publishable_error(outcome.error)
        failed = replace(outcome, message=self._turn.report or message, error=error)
        await self._store.write(steps.concluded(self._store.record, comments.result(failed)))
        self._store.log(f"turn {outcome.status}" + (outcome.error and f": {outcome.error}"))

    async def _why_not_pushed(self, failure: Failure) -> str:
        if isinstance(failure, PushHeld) and (held := self._store.record.held_push):
            return comments.held_push(held.id)
        if isinstance(failure, Blocked) and failure.reason == "pull_closed":
            return comments.DECLINED
        if isinstance(failure, Blocked) and failure.reason == "no_changes":
            return "The branch has no changes to propose."
        return comments.not_pushed(await self._why(failure))

    async def _why(self, failure: Failure) -> str:
        if isinstance(failure, Rejected) or Blocked.of(failure).reason in _PUBLIC_REASONS:
            return row_text(await self._publishable(str(failure), "The reason"), 500)
        return row_text(await self._publishable_error(str(failure)), 500)

    @property
    def _turn(self) -> AssignmentTurn:
        assert self._store.record.turn
        return self._store.record.turn

    async def _update_turn(self, **changes: Any) -> None:
        await self._store.write(replace(self._store.record, turn=replace(self._turn, **changes)))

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

    async def _ci_explanation(self) -> str:
        """What the agent has said of a CI failure since `last_turn`, fit for the forge."""
        if (journal := self._journal()) is None:
            return ""
        run, _, turn = self._store.record.last_turn.rpartition("/")
        after = turn if run == journal.stem else ""
        _, said = prompts.split_subject(
            await trio.to_thread.run_sync(ci_explanation, journal, after)
        )
        return await self._publishable(said, "The agent's message")

    async def _note_last_turn(self) -> None:
        """Save the journal's latest completed turn as one whose work has been looked at.

        That goes for the rounds of a conflict or a hook too. If one that failed passed for somebody
        else's turn, its work would be tried again, with new rounds, for ever.
        """
        if (journal := self._journal()) and (latest := await _latest_turn(journal)):
            await self._store.write(replace(self._store.record, last_turn=latest))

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
        return sessions.latest_journal(self._store.record.session)

    def _open(self) -> AbstractAsyncContextManager[RemoteSession]:
        return sessions.open_assigned(self._context, self._store.record, self._grant)

    def _open_work(self, subject: str) -> AbstractAsyncContextManager[AssignmentWork]:
        return open_assignment_work(self._context, self._store, self._lease, subject)


async def _read_outcome(turn: AssignmentTurn) -> TurnOutcome | None:
    """How the turn ended. None means that its prompt surely never ran, and may be sent."""
    if not turn.prompt:
        return TurnOutcome("completed")
    if not turn.incarnation:
        return None
    if (journal := find_journal(turn.workspace, turn.incarnation)) is None:
        return TurnOutcome("failed", error="its journal is missing")
    outcome = await trio.to_thread.run_sync(read_outcome, journal, prompts.tag(turn))
    return outcome or (TurnOutcome("cancelled") if turn.accepted else None)


async def _latest_turn(journal: Path) -> str:
    turn = await trio.to_thread.run_sync(completed_turn, journal)
    return turn and f"{journal.stem}/{turn}"
