"""The connection actor: it serves one page, by running its screens and sending what they show.

    connection     reads the page's messages
    ├─ writer      renders the screens that changed, and sends the parts that differ
    ├─ pane        `side` has the list, and `main` the screen that the address names
    └─ action      one each

Nothing queues up for a slow page: the writer renders the newest state once its last message has
gone. When the link drops, the actions that have begun run to their end, and leave receipts.
"""

import hashlib
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import assert_never

import trio
from starlette.websockets import WebSocket, WebSocketDisconnect

from actors import Latest, move_on_when, open_tasks
from craze.system.ids import uuid7
from craze.web.listing import SharedListing
from craze.web.messages import Act, Acted, PageMessage, PagePatch, Ping, Pong, Show
from craze.web.rendering import render
from craze.web.screen import ActionDone, PageAction, PageAddress, Parts, WebScreen
from craze.web.screens.routes import screen_for
from craze.web.screens.session_list import SessionListScreen
from protocol.codec import DecodeError, decode, encode
from protocol.errors import ExpectedError

FRAME_SECONDS = 0.025
SILENT_SECONDS = {True: 40, False: 200}
"""How long a page may be silent, by whether it is visible. Browsers slow a hidden page's timers."""
MOST_ACTIONS = 64
_RECEIPTS = 4096
UNCONFIRMED = "The connection was lost, so this may not have been sent. Check before you try again."
_CRASHED = "craze hit a bug here. Its output in the terminal has the details."

log = logging.getLogger(__name__)


class SharedByPages:
    """What the connections of one server share."""

    def __init__(self) -> None:
        self.server_id = uuid7()
        self.listing = SharedListing()
        self._receipts: dict[str, Latest[Acted | None]] = {}

    async def run_once(
        self, act: Act, job: Callable[[], Awaitable[Acted]], has_run: Callable[[], Awaitable[bool]]
    ) -> Acted:
        """Run `job`, unless this action has been here before or may have run somewhere else."""
        if (receipt := self._receipts.get(act.id)) is None:
            receipt = self._receipts[act.id] = Latest[Acted | None](None)
            if len(self._receipts) > _RECEIPTS:
                del self._receipts[next(iter(self._receipts))]
            outcome = Acted(act.id, UNCONFIRMED)
            try:
                if act.server != self.server_id:
                    outcome = Acted(act.id) if await has_run() else outcome
                elif not act.late:
                    outcome = await job()
            finally:
                receipt.publish(outcome)
        acted = await receipt.wait_for(bool)
        assert acted
        return acted


async def run_connection(socket: WebSocket, shared: SharedByPages) -> None:
    """Serve a page until it leaves, falls silent, or sends what no page would."""
    with shared.listing.in_use():
        async with trio.open_nursery() as children:
            connection = _Connection(socket, shared, children)
            async with move_on_when(connection.write):
                await connection.read()
            connection.close_panes()


def _action_of(act: Act) -> PageAction:
    return PageAction(act.name, tuple((each[0], each[1]) for each in act.fields if len(each) == 2))


class _Pane:
    """Runs one screen, and keeps its latest parts."""

    def __init__(self, name: str, screen: WebScreen, wake_writer: Callable[[], None]) -> None:
        self.name, self.screen, self._wake_writer = name, screen, wake_writer
        self.closed = trio.Event()
        self.actions = Latest(0)
        self._failure = ""
        self._parts, self._rendered = Parts(), 0

    def shows(self, address: PageAddress) -> bool:
        own = self.screen.address
        return self.name == "side" or (own.path, own.machine) == (address.path, address.machine)

    async def run(self) -> None:
        async with open_tasks() as tasks:
            tasks.start_soon(self._run_screen)
            tasks.start_soon(self._relay_changes)
            await self.closed.wait()
            await self.actions.wait_for(lambda count: not count)

    def parts(self) -> Parts | None:
        """The screen's parts, or None while it is loading. Its whole is named after the pane."""
        if self._rendered != (revision := self.screen.revision.value):
            self._parts, self._rendered = Parts(), revision
            self._parts[self.name] = self._render()
        return self._parts if revision else None

    async def act(self, act: Act) -> Acted:
        await self.screen.revision.wait_for(bool)
        if self._failure:
            return Acted(act.id, self._failure)
        try:
            done = await self.screen.act(_action_of(act)) or ActionDone()
        except Exception as error:
            return Acted(act.id, self._message_for(error))
        finally:
            self.screen.changed()
        return Acted(act.id, toast=done.toast, go=done.go)

    async def has_run(self, act: Act) -> bool:
        await self.screen.revision.wait_for(bool)
        return self.screen.shows_effect_of(_action_of(act))

    def _render(self) -> str:
        try:
            if not self._failure:
                return self.screen.render(self._parts)
        except Exception as error:
            self._failure = self._message_for(error)
        return render("failure.html", message=self._failure)

    async def _run_screen(self) -> None:
        try:
            await self.screen.run()
        except Exception as error:
            self._failure = self._message_for(error)
        self.screen.changed()

    async def _relay_changes(self) -> None:
        seen = 0
        while True:
            seen = await self.screen.revision.wait_past(seen)
            self._wake_writer()

    def _message_for(self, error: Exception) -> str:
        """Word an error for the user, and log it if it is a bug. It costs only this screen."""
        if isinstance(error, ExpectedError):
            return str(error) or type(error).__name__
        log.error("%s crashed", type(self.screen).__name__, exc_info=error)
        return _CRASHED


class _Connection:
    def __init__(self, socket: WebSocket, shared: SharedByPages, children: trio.Nursery) -> None:
        self._socket, self._shared, self._children = socket, shared, children
        self._panes: dict[str, _Pane] = {}
        self._show = Show(0, "/")
        self._page = _PageCopy(self._show)
        self._news = trio.Event()
        self._owes_pong = True
        self._answers: list[Acted] = []
        self._unanswered = 0

    async def read(self) -> None:
        with suppress(DecodeError, trio.TooSlowError):
            while self._unanswered <= MOST_ACTIONS and (message := await self._next_message()):
                match message:
                    case Show():
                        self._on_show(message)
                    case Act():
                        self._on_act(message)
                    case Ping():
                        self._owes_pong = True
                    case _:
                        assert_never(message)
                self._wake_writer()

    async def write(self) -> None:
        while True:
            self._news = trio.Event()
            pongs = [Pong(self._shared.server_id)] if self._owes_pong else []
            answers, self._answers, self._owes_pong = self._answers, [], False
            # An answer follows the patch, so the page already shows what the action did.
            for message in (*pongs, *self._page.catch_up(self._panes), *answers):
                try:
                    await self._socket.send_text(encode(message).decode())
                except WebSocketDisconnect:
                    return
            self._unanswered -= len(answers)
            await trio.sleep(FRAME_SECONDS)
            await self._news.wait()

    def close_panes(self) -> None:
        for pane in self._panes.values():
            pane.closed.set()

    def _wake_writer(self) -> None:
        self._news.set()

    async def _next_message(self) -> PageMessage | None:
        with trio.fail_after(SILENT_SECONDS[self._show.visible]):
            text = (await self._socket.receive()).get("text")
        return decode(PageMessage, text.encode()) if text else None

    def _on_show(self, show: Show) -> None:
        self._show, self._page = show, _PageCopy(show)
        address = PageAddress.of(show.url)
        # A hidden page lets go of its session, whose host then notifies as if nobody watched.
        if (main := self._panes.get("main")) and not (show.visible and main.shows(address)):
            self._panes.pop("main").closed.set()
        if "side" not in self._panes:
            self._open("side", SessionListScreen, address)
        if main := self._panes.get("main"):
            main.screen.address = address
            if main.screen.revision.value:
                main.screen.changed()
        elif show.visible:
            self._open("main", screen_for(address), address)

    def _open(self, name: str, kind: type[WebScreen], address: PageAddress) -> None:
        screen = kind(address, self._shared.listing, dict(self._show.memory.get(name, {})))
        self._panes[name] = pane = _Pane(name, screen, self._wake_writer)
        self._children.start_soon(pane.run)

    def _on_act(self, act: Act) -> None:
        pane = self._panes.get(act.pane)
        pane = pane if pane and pane.shows(PageAddress.of(act.url)) else None
        if pane:  # Counted before the task starts, so that the pane cannot close in between.
            pane.actions.publish(pane.actions.value + 1)
        self._unanswered += 1
        self._children.start_soon(self._carry_out, act, pane)

    async def _carry_out(self, act: Act, pane: _Pane | None) -> None:
        async def job() -> Acted:
            if pane is None:
                return Acted(act.id, "That was not sent, because you had left its screen.")
            return await pane.act(act)

        async def has_run() -> bool:
            return pane is not None and await pane.has_run(act)

        acted = await self._shared.run_once(act, job, has_run)
        self._answers.append(acted)
        self._wake_writer()
        if pane:
            pane.actions.publish(pane.actions.value - 1)


class _PageCopy:
    """What the page has, as far as this connection knows."""

    def __init__(self, show: Show) -> None:
        self._visit = show.visit
        self._digests = dict(show.have)
        self._html: dict[str, str] = {}
        self._memory_and_title: object = None

    def catch_up(self, panes: dict[str, _Pane]) -> list[PagePatch]:
        """The patch that brings the page up to date, if it needs one."""
        ready = {name: parts for name, pane in panes.items() if (parts := pane.parts())}
        changed: dict[str, tuple[str, ...]] = {}
        wanted = {f"{pane}/{name}": html for pane in ready for name, html in ready[pane].items()}
        for name, html in wanted.items():
            if html != self._html.get(name):
                digest = hashlib.sha256(html.encode(errors="replace")).hexdigest()[:12]
                if digest != self._digests.get(name):
                    self._digests[name], changed[name] = digest, (digest, html)
        self._html = wanted
        # A pane that is loading keeps its old parts, so a page that resumes never goes blank.
        gone = [n for n in self._digests if n not in wanted and n.partition("/")[0] in ready]
        for name in gone:
            del self._digests[name]
        memory = {name: dict(panes[name].screen.memory) for name in ready}
        title = panes["main"].screen.title if "main" in ready else ""
        if not ready or not (changed or gone or (memory, title) != self._memory_and_title):
            return []
        self._memory_and_title = memory, title
        return [PagePatch(self._visit, changed, tuple(gone), memory, title)]
