"""The one comment on an issue that says how its assignment stands. It is edited in place."""

from contextlib import suppress

from craze.forge.errors import Forbidden, Rejected
from craze.runner import comments, steps
from craze.runner.context import RunnerContext
from craze.runner.leases import LeaseKeeper
from craze.runner.record import Assignment
from craze.store.ci_records import PullState, read_ci


class ProgressComment:
    def __init__(self, context: RunnerContext, lease: LeaseKeeper) -> None:
        self._forge, self._lease = context.forge, lease
        self._shown = ""

    async def show(self, assignment: Assignment) -> None:
        """Edit the comment if it is out of date. One that a person has deleted stays deleted."""
        forge, post_id = self._forge, steps.stable_id(assignment, steps.PROGRESS_KEY)
        login, record = await forge.own_login(), read_ci(assignment.session)
        text = progress_text(assignment, record.pull if record else None, login)
        if (body := comments.marked(text, post_id)) == self._shown:
            return
        self._shown = ""  # An edit that fails may still be made.
        with suppress(Rejected, Forbidden):
            for each in await forge.comments(assignment.issue):
                is_ours = each.user.login in (login, *assignment.accounts)
                if is_ours and comments.marker_of(each.body) == post_id and each.body != body:
                    await self._lease.confirm()
                    await forge.edit_comment(each.id, body)
        self._shown = body


def progress_text(assignment: Assignment, pull: PullState | None, login: str) -> str:
    facts = []
    if assignment.pull:
        has_ci = pull and pull.is_open and pull.ci != "unknown" and not assignment.ending
        ci = f", CI is {pull.ci}" if pull and has_ci else ""
        facts.append(f"- Pull request: #{assignment.pull}{ci}")
    if assignment.commit and assignment.pull:
        facts.append(f"- Latest commit: {assignment.commit[:12]}")
    if assignment.takeovers:
        facts.append("- Taken over from a runner that stopped answering")
    how = f"Members can mention `@{login}` here or on the pull request, or request changes."
    parts = [_state(assignment), "\n".join(facts), "" if assignment.ending else how]
    return "\n\n".join(filter(None, [*parts, comments.partial_note(assignment)]))


def _state(assignment: Assignment) -> str:
    if assignment.ending:
        return f"**Ended**: {assignment.ending}."
    if turn := assignment.turn:
        return f"**An agent is {turn.doing}.**"
    if steps.next_step(assignment) == "first_prompt":
        return comments.STARTED
    if assignment.declined:
        return "**Declined**: the pull request was closed without a merge."
    if assignment.held_push:
        return "**Waiting** for a member to release the push."
    return "**Waiting** for review." if assignment.pull else "**Waiting** for a member's answer."
