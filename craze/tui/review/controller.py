"""`ReviewController`: loads a review, and carries out in order what the user does to it.

Each action notes the review as it was on screen, since the files may change before its job runs.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeAlias

import trio

from craze.client.prompting import remember_prompt
from craze.errors import Failure
from craze.fleet.sessions import KnownSession
from craze.store.turn_results import ResultStore
from craze.system.terminal_text import row_text, spell_escapes, strip_controls
from craze.system.units import counted
from craze.tasks.comment_places import PlacedComment
from craze.tasks.comments import add_comment, edit_comment, remove_comments, send_comments
from craze.tasks.revert import revert
from craze.tasks.review import (
    SINCE_LAST_LOOK,
    WHOLE,
    Review,
    Scope,
    mark_looked,
    refresh_marks,
    scope_names,
    set_viewed,
)
from craze.tui.actions.runner import ActionRunner
from craze.tui.review.dialogs import ReviewConfirmation, ScopePicker
from craze.tui.review.rows import CodeRow, CommentEditor, CommentRow, GapRow
from craze.tui.review.view import ReviewView
from craze.tui.screens import Screen, ScreenManager
from craze.workspace.diffs.patch import FileDiff, Hunk
from protocol.errors import ExpectedError
from protocol.frozen import frozen

_Job: TypeAlias = Callable[[], Awaitable[str | None]]
"""It returns the message to show, if any."""
_POLL_SECONDS = 1
_MOST_JOBS = 512
_READ_ONLY = "this session has another craze folder, so its changes can only be read here"


@frozen
class ReviewSource:
    """Where a review comes from. Without a `session`, it can only be read."""

    load: Callable[[Scope], Awaitable[Review]]
    session: KnownSession | None = None
    actions: ActionRunner | None = None
    """It runs the landing, which outlasts the review."""


class ReviewController:
    """Its handlers never wait: they queue a job, and `run` carries those out."""

    def __init__(self, screens: ScreenManager, view: ReviewView, source: ReviewSource) -> None:
        self._screens, self._view = screens, view
        self._source, self._session = source, source.session
        self.screen: Screen | None = None
        self._review: Review | None = None
        self._latest_of_all: Review | None = None
        """The last review that showed the files as they were then, and not after some turn."""
        self._wanted: Scope = WHOLE
        self._ended_turns = 0
        """How many turns had ended when the user was last told of the files."""
        self._is_closed = False
        self._late_error: ExpectedError | None = None
        self._unsaved: list[CommentEditor] = []
        self._queue, self._jobs = trio.open_memory_channel[_Job](_MOST_JOBS)
        view.can_edit = source.session is not None

    async def run(self, scope: Scope) -> None:
        """Load `scope`, and run jobs until `close` is called and the last of them is done.

        The error of the first load is raised, as is one that comes too late to be shown.
        """
        self._wanted = scope
        try:
            await self._reload()
            self._screens.invalidate()
            while job := await self._next_job():
                await self._run_job(job)
                self._screens.invalidate()
        finally:
            self._keep_unsaved()
        if self._session and self._latest_of_all:
            await mark_looked(self._session, self._latest_of_all)
        if self._late_error:
            raise self._late_error

    def close(self) -> None:
        self._is_closed = True
        self._queue.close()

    def reload(self) -> None:
        self.show_scope(self._wanted)

    def show_scope(self, scope: Scope) -> None:
        self._wanted, self._view.is_loading = scope, True
        self._enqueue(self._load_if_wanted)

    def step_scope(self, step: int) -> None:
        scopes = list(self._scope_names())
        at = scopes.index(self._wanted) if self._wanted in scopes else 0
        self.show_scope(scopes[(at + step) % len(scopes)])

    def pick_scope(self) -> None:
        names = self._scope_names()
        picker = ScopePicker(self._screens.keys, names, self._wanted)
        picker.then = lambda row: self.show_scope(next(s for s in names if str(s) == row.id))
        self._screens.open(picker)

    def begin_comment(self) -> None:
        """Open the editor on the comment at the cursor, or on a new one for the selected lines."""
        view, (session, review) = self._view, self._editable()
        if isinstance(row := view.row, CommentRow) and not view.range_start:
            old = row.comment
            save = partial(edit_comment, session, old.id)
            editor = CommentEditor(old.path, old.side, old.first, old.last, save, old)
            editor.draft.set(old.text)
        elif lines := view.selected_lines():
            add = partial(add_comment, session, review, self._file(), *lines)
            editor = CommentEditor(view.section.path, *lines, add)
        else:
            raise Failure("move to a line to comment on it")
        view.open_editor(editor)

    def save_comment(self, editor: CommentEditor) -> None:
        """Close the editor at once. If the comment is refused, the editor opens again."""

        async def save() -> None:
            try:
                await editor.save(editor.draft.text.strip())
            except ExpectedError:
                if self._view.editor is None:
                    self._unsaved.remove(editor)
                    self._view.open_editor(editor)
                raise
            self._unsaved.remove(editor)

        if editor.is_changed:
            self._enqueue(save)
            self._unsaved.append(editor)
        self._view.close_editor()

    def keep_text(self, editor: CommentEditor) -> None:
        """Put a comment that was not saved among the earlier prompts, so that it is not lost."""
        if editor.is_changed:
            text = f"{editor.path}:{editor.first}: {editor.draft.text}"
            remember_prompt(text, self._session.id if self._session else "")

    def remove_comment(self) -> None:
        async def remove(comment: PlacedComment) -> None:
            await remove_comments(session, [comment.id])

        session, _ = self._editable()
        if not isinstance(row := self._view.row, CommentRow):
            raise Failure("move to a comment to remove it")
        self._confirm(
            "remove this comment", row_text(row.comment.text), partial(remove, row.comment)
        )

    def send_comments(self) -> None:
        async def send() -> str:
            return (await send_comments(session)).line

        session, _ = self._editable()
        detail = "They go as one prompt, each with its lines, and are then cleared."
        self._confirm("send all comments to the agent", detail, send)

    def toggle_viewed(self) -> None:
        """Marking a file folds it, and moves on to the next one that is not yet viewed."""

        async def save() -> None:
            await set_viewed(session, review, file, is_viewed)

        view, (session, review), file = self._view, self._editable(), self._file()
        is_viewed = file.path not in view.viewed
        self._enqueue(save)
        view.mark_viewed(is_viewed)

    def revert_hunk(self) -> None:
        self._editable()
        if not isinstance(row := self._view.row, CodeRow | GapRow):
            raise Failure("move to a hunk to revert it")
        self._revert(self._view.section.hunks[row.hunk])

    def revert_file(self) -> None:
        self._revert(None)

    def copy(self, lines: list[str]) -> None:
        async def copy() -> str:
            if display := self._screens.display:
                await display.copy(strip_controls(spell_escapes("\n".join(lines))))
            return f"copied {counted(len(lines), 'line')}"

        self._enqueue(copy)

    def land(self) -> None:
        """Open the landing dialog, unless the files have changed since they were shown."""

        async def land_if_current() -> None:
            seen = _fingerprints(self._review)
            await self._reload()
            if _fingerprints(self._review) != seen:
                raise Failure("the files changed while you read, so look again before you land")
            if self._source.actions and not self._is_closed:
                self._source.actions.run("land", session.id, then=lambda _: self.reload())

        session, _ = self._editable()
        self._enqueue(land_if_current)

    def _revert(self, hunk: Hunk | None) -> None:
        async def carry_out() -> str:
            await revert(session, review, file, hunk)
            await self._reload()
            return f"reverted {what}; craze rewind {session.short} --undo takes that back"

        (session, review), file = self._editable(), self._file()
        path = self._view.section.shown_path
        what = f"a hunk of {path}" if hunk else path
        signs = [line.sign for line in hunk.lines] if hunk else []
        added, removed = (
            (signs.count("+"), signs.count("-")) if hunk else (file.added, file.removed)
        )
        effect = f"takes {counted(added, 'line')} out of {path}, and puts {removed} back"
        if file.status == "added":
            effect = f"deletes {path}"
        elif not (added or removed):
            effect = f"puts {path} back as it was"
        action = "revert this hunk" if hunk else "revert the whole file"
        self._confirm(action, f"This {effect}.", carry_out, is_risky=True)

    def _confirm(self, action: str, detail: str, job: _Job, *, is_risky: bool = False) -> None:
        dialog = ReviewConfirmation(self._screens.keys, action, detail, is_risky=is_risky)
        dialog.then = lambda _: self._enqueue(job)
        self._screens.open(dialog)

    def _editable(self) -> tuple[KnownSession, Review]:
        if self._session is None:
            raise Failure(_READ_ONLY)
        if self._review is None:
            raise Failure("the changes are still being read")
        return self._session, self._review

    def _file(self) -> FileDiff:
        if (file := self._view.section.diff) is None:
            raise Failure("this file is not among these changes")
        return file

    @property
    def _has_jobs(self) -> bool:
        return self._jobs.statistics().current_buffer_used > 0

    def _enqueue(self, job: _Job) -> None:
        try:
            if not self._is_closed:
                self._queue.send_nowait(job)
        except trio.WouldBlock:
            raise Failure("too much is still waiting to be done") from None

    async def _next_job(self) -> _Job | None:
        """Return the next job, or None after `close`. Meanwhile, follow other clients' marks."""
        while True:
            if self._screens.current is not self.screen:  # The session ended, and the list came up.
                self.close()
            if self._session and not (self._is_closed or self._has_jobs):
                await self._run_job(self._refresh_marks)
            with trio.move_on_after(_POLL_SECONDS):
                return await anext(self._jobs, None)

    async def _run_job(self, job: _Job) -> None:
        try:
            if message := await job():
                self._view.show_message(message)
        except ExpectedError as error:
            if self._is_closed:
                self._late_error = error
            self._view.show_message(str(error), is_error=True)
            self._screens.invalidate()

    async def _refresh_marks(self) -> None:
        if (ended := await self._count_turns()) != self._ended_turns:
            self._ended_turns, key = ended, self._screens.keys.label("review_reload")
            self._view.show_message(f"the agent has ended a turn; {key} reads the files again")
            self._screens.invalidate()
        self._review = review = await refresh_marks(*self._editable())
        # A waiting job may be about to store a mark that is already on screen.
        if not self._has_jobs and self._view.show_marks(review.comments, review.viewed):
            self._screens.invalidate()

    async def _count_turns(self) -> int:
        if self._session is None:
            return 0
        return (await trio.to_thread.run_sync(ResultStore(self._session.id).state)).count

    async def _load_if_wanted(self) -> None:
        """Of several quick steps through the turns, only the last is loaded."""
        if self._view.is_loading and not self._is_closed:
            await self._reload()

    async def _reload(self) -> None:
        view, scope, earlier = self._view, self._wanted, self._review
        try:
            self._ended_turns = await self._count_turns()
            review = await self._source.load(scope)
        finally:
            view.is_loading = scope != self._wanted
        if self._is_closed:
            return
        self._review = review
        if scope in (WHOLE, SINCE_LAST_LOOK):
            self._latest_of_all = review
        view.scope_name = self._scope_names().get(scope, f"turn {scope}")
        view.notice, view.can_land = review.notice, bool(review.branch)
        view.branch = " → ".join(filter(None, (review.branch, review.target)))
        view.show_files(review.files)
        view.show_marks(review.comments, review.viewed)
        if earlier is None or earlier.scope != scope:
            view.go_to_file(0)

    def _keep_unsaved(self) -> None:
        for editor in (*self._unsaved, self._view.editor):
            if editor:
                self.keep_text(editor)

    def _scope_names(self) -> dict[Scope, str]:
        return scope_names(self._review, has_looks=self._session is not None)


def _fingerprints(review: Review | None) -> dict[str, str]:
    return {file.path: file.fingerprint for file in review.files} if review else {}
