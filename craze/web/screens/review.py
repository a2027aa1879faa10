"""A session's review: its diff, comments on its lines, and then a landing or a pull request.

The diff is read once, and stays as it is while the user reads. A page that resumes reads it anew,
so its memory notes which work the user has seen. The forms that land and push name that work, and
no other is taken: a refresh may have run before them, and not reached the page.
"""

from contextlib import suppress
from functools import partial

import trio

from craze.client.machines.remote_sessions import RemoteLocator
from craze.errors import Failure
from craze.fleet.sessions import KnownSession
from craze.store.turn_results import ResultStore
from craze.tasks.bring_home import find_with_work
from craze.tasks.comments import (
    add_comment,
    edit_comment,
    remarks_on,
    remove_comments,
    send_comments,
)
from craze.tasks.land import LandOptions, land
from craze.tasks.previews import LandingPreview, preview_landing, preview_pull_request
from craze.tasks.pull_request import PullResult, open_pull_request
from craze.tasks.review import (
    SINCE_LAST_LOOK,
    WHOLE,
    Review,
    Scope,
    load_review,
    mark_looked,
    refresh_marks,
    scope_names,
    set_viewed,
)
from craze.web.listing import SharedListing
from craze.web.rendering import render, sentence
from craze.web.screen import (
    ActionDone,
    PageAction,
    PageAddress,
    Parts,
    WebScreen,
    session_url,
    unknown_action,
)
from craze.web.screens.review_files import OPEN_LINES, FileLines, file_with_key, shown_files
from protocol.control.results import NEWEST
from protocol.errors import ExpectedError

_POLL_SECONDS = 1
_CHANGED = "the files changed while you read, so look at them again first"


class ChangesScreen(WebScreen):
    title = "Review"

    def __init__(
        self, address: PageAddress, listing: SharedListing, memory: dict[str, str]
    ) -> None:
        super().__init__(address, listing, memory)
        self._id = address.session_id
        self._session: KnownSession | None = None
        """None until it has been found."""
        self._review: Review | None = None
        self._landing: LandingPreview | None = None
        self._pull_summary: tuple[str, ...] = ()
        self._trouble = self._why_no_landing = ""
        self._turns_read = self._turns_ended = 0
        self._counted_at: float | None = None
        self._one_at_a_time = trio.Lock()

    async def run(self) -> None:
        finisher, loaded_after = self.listing.finisher, None
        async with self._one_at_a_time:
            await self._load()
        while True:
            seen, run = finisher.revision.value, finisher.runs.get(self._id)
            self.changed()
            if run and not run.is_running and run is not loaded_after:
                loaded_after = run
                async with self._one_at_a_time:
                    await self._load()
                self.changed()
            while finisher.revision.value == seen:
                with trio.move_on_after(_POLL_SECONDS):
                    await finisher.revision.wait_past(seen)
                await self._follow_others()

    def render(self, parts: Parts) -> str:
        review, selected = self._review, FileLines.parse(self.memory.get("lines", ""))
        item = self.listing.find(self.address.machine, self._id)
        name = self._session.title if self._session else item.name if item else ""
        self.title = f"Review: {name}".removesuffix(": ")
        paths = {file.path for file in review.files} if review else set()
        run = self.listing.finisher.runs.get(self._id)
        return render(
            "review.html",
            parts=parts,
            id=self._id,
            machine=self.address.machine,
            name=name,
            review=review,
            trouble=self._trouble,
            scopes=scope_names(review, has_looks=self._session is not None),
            scope=self._scope,
            files=list(shown_files(review, self.memory, selected)) if review else [],
            more_lines=OPEN_LINES,
            elsewhere=[c for c in review.comments if c.path not in paths] if review else [],
            remarks_on=remarks_on,
            selected=selected,
            editing=self.memory.get("editing", ""),
            is_behind=self._turns_ended != self._turns_read,
            seen=self.memory.get("seen", ""),
            is_unseen=self._is_unseen,
            landing=self._landing,
            why_no_landing=self._why_no_landing,
            pull_summary=self._pull_summary,
            run=run,
            pull_url=run.result.url if run and isinstance(run.result, PullResult) else "",
        )

    async def act(self, action: PageAction) -> ActionDone | None:
        match action.name:
            case "fold":
                key, _, lines = action.get("file").partition(" ")
                self.memory[key] = lines
            case "line":
                self._select(FileLines.parse(action.get("at")))
            case "open_comment":
                self._select(None)
                self.memory["editing"] = action.get("comment")
            case "cancel_run":
                self.listing.finisher.cancel(self._id)
            case "dismiss_run":
                self.listing.finisher.dismiss(self._id)
            case _:
                async with self._one_at_a_time:
                    return await self._act_on_review(action)
        return None

    async def _act_on_review(self, action: PageAction) -> ActionDone | None:
        match action.name:
            case "scope":
                self.memory["scope"] = action.get("scope")
                await self._load(is_asked_for=True)
            case "reload":
                await self._load(is_asked_for=True)
            case "viewed":
                await self._set_viewed(action)
            case "comment" | "edit" | "remove":
                await self._change_comment(action)
            case "send":
                return await self._send()
            case "land" | "pull":
                return await self._finish(action)
            case _:
                raise unknown_action(action)
        return None

    @property
    def _scope(self) -> Scope:
        wanted = self.memory.get("scope", "")
        if wanted == SINCE_LAST_LOOK:
            return SINCE_LAST_LOOK
        return int(wanted) if wanted.isdecimal() else WHOLE

    @property
    def _shown_work(self) -> str:
        """The git tree of the work on screen, or `""` if only a turn is shown."""
        review = self._review
        return review.look.new if review and review.scope in (WHOLE, SINCE_LAST_LOOK) else ""

    @property
    def _is_unseen(self) -> bool:
        return self._shown_work not in ("", self.memory.get("seen"))

    def _editable(self) -> tuple[KnownSession, Review]:
        if self._session is None or self._review is None:
            raise Failure(self._trouble or "the changes have not been read yet")
        return self._session, self._review

    def _select(self, tapped: FileLines | None) -> None:
        selected = FileLines.parse(self.memory.get("lines", ""))
        wanted = selected.after_tap(tapped) if selected and tapped else tapped
        self.memory.update(lines=str(wanted or ""), editing="")

    async def _load(self, *, is_asked_for: bool = False) -> None:
        try:
            self._review = await self._read()
            self._trouble = ""
        except ExpectedError as error:
            self._review, self._trouble = None, str(error)
        if self._shown_work and (is_asked_for or "seen" not in self.memory):
            self.memory["seen"] = self._shown_work

    async def _read(self) -> Review:
        machine = self.machine_named(self.address.machine)
        session = await find_with_work(self._id, "" if machine.is_local else machine.name)
        self._session, self._id = session, session.id
        self._turns_read = self._turns_ended = await self._count_turns()
        review = await load_review(session, self._scope)
        self._landing, self._why_no_landing = None, ""
        if review.branch:
            try:
                self._pull_summary = await preview_pull_request(session)
                self._landing = await preview_landing(session)
            except ExpectedError as error:
                self._why_no_landing = str(error)
        return review

    async def _count_turns(self) -> int:
        return (await trio.to_thread.run_sync(ResultStore(self._id).state)).count

    async def _count_turns_there(self) -> int:
        """Count the turns of another machine's session. It is asked only if the row has changed."""
        item = self.listing.find(self.address.machine, self._id)
        if item is None or item.is_busy or item.since == self._counted_at:
            return self._turns_ended
        self._counted_at = item.since
        locator = RemoteLocator(self.machine_named(self.address.machine))
        newest = (await locator.stored_result(self._id, NEWEST)).result
        return newest.number if newest else 0

    async def _follow_others(self) -> None:
        """Show the comments and marks of other clients, and whether the agent has done more."""
        async with self._one_at_a_time:
            with suppress(ExpectedError):  # The user's next action names the cause.
                session, review = self._editable()
                count = self._count_turns_there if self.address.machine else self._count_turns
                now = await refresh_marks(session, review), await count()
                if now != (review, self._turns_ended):
                    self._review, self._turns_ended = now
                    self.changed()

    async def _set_viewed(self, action: PageAction) -> None:
        (session, review), (key, _, is_viewed) = self._editable(), action.get("file").partition(" ")
        file = file_with_key(review, key)
        self._review = await set_viewed(session, review, file, is_viewed == "yes")
        self.memory.pop(key, None)

    async def _change_comment(self, form: PageAction) -> None:
        session, review = self._editable()
        number = int(form.get("comment")) if form.get("comment").isdecimal() else 0
        if form.name == "remove":
            await remove_comments(session, [number])
        elif form.name == "edit":
            await edit_comment(session, number, form.get("text"))
        elif at := FileLines.parse(form.get("at")):
            file = file_with_key(review, at.file_key)
            await add_comment(session, review, file, at.side, at.first, at.last, form.get("text"))
        else:
            raise Failure("choose a line to comment on")
        self._select(None)
        self._review = await refresh_marks(session, review)

    async def _send(self) -> ActionDone:
        session, review = self._editable()
        sent = await send_comments(session)
        await mark_looked(session, review)
        self._review = await refresh_marks(session, review)
        return ActionDone(toast=sentence(sent.line))

    async def _finish(self, form: PageAction) -> ActionDone:
        session, _ = self._editable()
        if (await load_review(session)).look.new != form.get("seen"):
            self.memory["scope"] = str(WHOLE)
            await self._load(is_asked_for=True)
            raise Failure(_CHANGED)
        if form.name == "pull":
            push = partial(open_pull_request, session, draft=bool(form.get("draft")))
            self.listing.finisher.begin(session.id, "Opening the pull request", push)
        else:
            options = LandOptions(
                check=form.get("check").strip(),
                squash=bool(form.get("squash")),
                message=form.get("message").strip(),
                keep=not form.get("stop"),
            )
            self.listing.finisher.begin(session.id, "Landing", partial(land, session, options))
        return ActionDone(go=session_url(session.id, self.address.machine, page="review"))
