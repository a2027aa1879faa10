"""A session: its live transcript, its asks and its queue, and all that the user can tell it.

The screen attaches while the session has a host. Otherwise it shows what the journals hold, and
the next prompt loads the session again. One that has not started shows what it waits for.
"""

import time
from contextlib import suppress
from typing import Any

import trio

from actors import Latest, move_on_when, open_tasks
from craze.client.display.settings import setting_call, setting_rows, settings_chip
from craze.client.follow.hub_task import wait_again
from craze.client.locator import HostAddress, NotRunning
from craze.client.machines.link import run_craze
from craze.client.machines.machine import Machine
from craze.client.mirror import Mirror, Reconnecting, Update
from craze.client.session import RemoteSession, SessionOver, open_session
from craze.client.transport import Unreachable
from craze.client.waiting import NotStarted
from craze.errors import Failure
from craze.fleet.any_machine import locator_for, mark_read_on, stop_on
from craze.fleet.listing.items import ListItem
from craze.fleet.saved_transcript import saved_transcript
from craze.system.units import elapsed, instant
from craze.web.listing import SharedListing, awaited_in, with_titles
from craze.web.rendering import render
from craze.web.screen import ActionDone, PageAction, PageAddress, Parts, WebScreen, unknown_action
from craze.web.screens.asks import ask_card, send_answer
from craze.web.screens.prompts import bookmark_of, has_arrived, save_photos, send_prompt
from craze.web.screens.transcript import PAGE, TranscriptWindow
from protocol.control import commands
from protocol.control.calls import Call
from protocol.control.errors import Refusal
from protocol.control.notifications import Synchronized
from protocol.control.session_info import Capabilities, Hold
from protocol.text import KIB
from protocol.transcript import shell_context
from protocol.transcript.model import SessionModel, running_check

_FIRST_SNAPSHOTS = (96 * KIB, 384 * KIB)
"""The sizes to ask for, in turn, so that a long session opens as fast as a short one."""
_TICK_SECONDS = 1
_CONNECT_SECONDS = 60


class LiveSessionScreen(WebScreen):
    def __init__(
        self, address: PageAddress, listing: SharedListing, memory: dict[str, str]
    ) -> None:
        super().__init__(address, listing, memory)
        self._id, self._workspace = address.session_id, ""
        self._session = Latest[RemoteSession | None](None)
        self._model_without_host = SessionModel()
        self._unstarted: Hold | None = None
        """Why the session has not had its first prompt yet."""
        self._trouble = ""
        self._look_again = trio.Event()
        self._attaching = trio.Lock()
        self._window = TranscriptWindow(address, memory)

    @property
    def _mirror(self) -> Mirror | None:
        return self._session.value.mirror if self._session.value else None

    @property
    def _model(self) -> SessionModel:
        return self._mirror.model if self._mirror else self._model_without_host

    @property
    def _place(self) -> tuple[str, str]:
        """The sub-agent that the address names, and the time of the search hit."""
        return self.address.query.get("agent", ""), self.address.query.get("at", "")

    @property
    def _machine(self) -> Machine:
        return self.machine_named(self.address.machine)

    @property
    def _item(self) -> ListItem | None:
        return self.listing.find(self.address.machine, self._id)

    async def run(self) -> None:
        locator = locator_for(self._machine)
        while True:
            self._look_again, listed = trio.Event(), self._listed_as()
            try:
                await self._follow(await locator.find(self._id))
            except NotRunning as saved:
                if self._unstarted:  # It has run meanwhile, so its journals hold more.
                    self._model_without_host = SessionModel()
                self._id, self._unstarted = saved.session_id, None
                await self._show_saved()
                await self._until_listed_anew(listed)
            except NotStarted as waiting:
                self._id, self._unstarted = waiting.session_id, waiting.hold
                if not self._model.main.entries:
                    await self._read_journals()
                await self._until_listed_anew(listed)
            except (Unreachable, Refusal, SessionOver) as error:
                # A host that is stopping is still found, for a moment.
                is_leaving = isinstance(error, SessionOver) or self._model.seq
                self._trouble = "" if is_leaving else f"Cannot reach this session: {error}"
                self.changed()
                await trio.sleep(_TICK_SECONDS)

    async def _follow(self, host: HostAddress) -> None:
        self._id, self._unstarted = host.session_id, None
        async with open_session(host.dialer, "web") as session:
            await self._attach_briefly(session)
            self._workspace, self._trouble = session.row.workspace, ""
            self._session.publish(session)
            try:
                async with move_on_when(session.over), open_tasks() as tasks:
                    tasks.start_soon(self._mark_turns_read, session.mirror)
                    await self._keep_current(session)
            finally:
                self._model_without_host = session.mirror.model
                self._session.publish(None)
        self.changed()

    async def _attach_briefly(self, session: RemoteSession) -> None:
        """Attach with only the newest entries, or with all if the page has more than those."""
        for size in _FIRST_SNAPSHOTS:
            with suppress(Refusal):  # The settings and asks alone can be larger.
                await session.attach(when="now", snapshot_bytes=size)
                break
        else:
            await session.attach(when="now")
        self._look_at(session.mirror.model)
        if self._window.lacks_entries:
            await self._attach_whole(session)
        session.mirror.observer = self._on_update

    def _on_update(self, update: Update) -> None:
        if isinstance(update, Reconnecting):
            self._trouble = f"Reconnecting to the session: {update.reason}"
        elif isinstance(update, Synchronized):
            self._trouble = ""
        self.changed()

    async def _attach_whole(self, session: RemoteSession) -> None:
        async with self._attaching:
            await session.detach()
            await session.attach(session.mirror.observer, when="now")
        self._look_at(session.mirror.model)

    async def _keep_current(self, session: RemoteSession) -> None:
        """Move the clock on, and fetch the entries that a new address needs."""
        fetched_for = self._place
        while True:
            self._look_at(session.mirror.model)
            if fetched_for != self._place and self._window.lacks_entries:
                fetched_for = self._place
                await self._attach_whole(session)
            self.changed()
            await trio.sleep(_TICK_SECONDS)

    async def _mark_turns_read(self, mirror: Mirror) -> None:
        """Mark each turn that the user sees end, even if they leave in the same moment."""
        read_turn: object = None

        def has_ended(_: object = None) -> bool:
            return not mirror.model.running and mirror.model.turn != read_turn

        while True:
            try:
                await self.revision.wait_for(has_ended)
            finally:
                if has_ended():
                    read_turn = mirror.model.turn
                    with trio.CancelScope(shield=True):  # It has a deadline of its own.
                        await self._mark_read(has_host=True)

    async def _mark_read(self, *, has_host: bool) -> None:
        await mark_read_on(self._machine, self._id, has_host=has_host)
        if self.address.machine:  # Its row does not change, so the list would not ask again.
            self.listing.refresh()

    def _listed_as(self) -> tuple[str, ...]:
        item = self._item
        return (item.host_id, item.state, item.detail) if item else ()

    async def _until_listed_anew(self, listed: tuple[str, ...]) -> None:
        """Wait until the session's row in the list changes. With no host, it sends no events."""
        self.changed()
        async with move_on_when(self._look_again.wait):
            await self.listing.sessions.wait_for(lambda _: self._listed_as() != listed)

    async def _show_saved(self) -> None:
        self._trouble = ""
        if not self._model.main.entries:
            await self._read_journals()
        self.changed()
        await self._mark_read(has_host=False)

    async def _read_journals(self) -> None:
        try:
            saved = await saved_transcript(self._machine, self._id)
            self._model_without_host, self._workspace = saved
        except Failure as failure:
            self._trouble = f"Cannot read the transcript: {failure}"

    def _look_at(self, model: SessionModel) -> None:
        self._window.look_at(model, *self._place)

    def render(self, parts: Parts) -> str:
        model, mirror, window = self._model, self._mirror, self._window
        self._look_at(model)
        item = self._item
        self.title = model.settings.title or (item.title if item else "") or "New session"
        hold, awaited = _hold_of(item, mirror), list[ListItem]()
        if self._unstarted:
            reason, items = self._unstarted.reason, self.listing.sessions.value.items
            hold = Hold(self._unstarted.state, with_titles(reason, self.address.machine, items))
            awaited = awaited_in(reason, self.address.machine, items)
        asks = model.asks.values() if mirror else ()
        return render(
            "session.html",
            parts=parts,
            id=self._id,
            address_id=self.address.session_id,
            machine=self.address.machine,
            title=self.title,
            workspace=self._workspace or (item.workspace if item else ""),
            item=item,
            hold=hold,
            has_started=self._unstarted is None,
            awaited=awaited,
            model=model,
            info=mirror.info if mirror else None,
            can=mirror.info.capabilities if mirror else Capabilities(),
            agent=model.agents.get(self.address.query.get("agent", "")),
            entries=window.render(parts, model, self._workspace),
            has_earlier=window.start > 0 or window.transcript.windowed,
            is_trimmed=window.transcript.trimmed,
            cards={
                ask.id: ask_card(ask.body.ask, mirror.info, is_cut=ask.truncated)
                for ask in asks
                if mirror and not ask.body.ask.auto
            },
            is_running=bool(mirror and model.running),
            activity=_activity(mirror) if mirror else "",
            trouble=self._trouble or (mirror and mirror.start_error),
            chip=settings_chip(mirror) if mirror else "",
            settings=setting_rows(mirror) if mirror else [],
            bookmark=bookmark_of(model) if mirror or model.main.entries else "",
            own_words=shell_context.strip,
        )

    async def act(self, action: PageAction) -> ActionDone | None:
        match action.name:
            case "fold":
                self._window.toggle(action.get("entry"))
            case "earlier":
                await self._show_earlier()
            case "prompt":
                await self._prompt(action)
            case "load":
                await self._loaded()
            case "recover":
                await _call_unless_late(await self._loaded(), commands.Recover())
            case "wait_again":
                await self._wait_again()
            case "answer":
                await send_answer(self._running(), action)
            case "cancel":
                # The call names the turn, so that a late tap cannot cancel the next one.
                await _call_unless_late(self._running(), commands.Cancel(action.get("turn")))
            case "stop":
                await stop_on(self._machine, self._id)
                return ActionDone(toast="Session stopped", go="/")
            case _:
                await self._running().call(_call_for(action))
        return None

    def shows_effect_of(self, action: PageAction) -> bool:
        return action.name == "prompt" and has_arrived(action, self._model)

    def _running(self) -> RemoteSession:
        if self._session.value is None:
            raise Failure("the session is not running")
        return self._session.value

    async def _loaded(self) -> RemoteSession:
        """The session, once it can take a prompt. A saved one is loaded first."""
        if self._session.value is None:
            await locator_for(self._machine).load(self._id)
            self._look_again.set()
        with trio.move_on_after(_CONNECT_SECONDS):
            async with move_on_when(self._until_host_is_gone):
                await self.revision.wait_for(lambda _: self._mirror and self._mirror.ready)
                return self._running()
            raise Failure("the session's host ended before it was ready; try again")
        raise Failure("the session is still starting; try again in a moment")

    async def _until_host_is_gone(self) -> None:
        while True:
            await trio.sleep(_TICK_SECONDS)
            try:
                await locator_for(self._machine).find(self._id)
            except NotRunning:
                return
            except (Failure, Refusal):  # `run` shows any other trouble.
                continue

    async def _show_earlier(self) -> None:
        if self._window.transcript.windowed and self._window.start < PAGE:
            if self._session.value:
                await self._attach_whole(self._session.value)
            else:
                await self._read_journals()
                self._look_at(self._model)
        self._window.show_earlier()

    async def _prompt(self, form: PageAction) -> None:
        if not (form.get("text").strip() or form.all("photo")):
            raise Failure("write a message first")
        paths = await save_photos(self._machine, form.all("photo"))
        await send_prompt(await self._loaded(), form, paths)

    async def _wait_again(self) -> None:
        if route := self._machine.route:
            with self._machine.named_in_errors():
                await run_craze(route, ["new", f"--load={self._id}"])
        else:
            await wait_again(self._id)
        self._look_again.set()


async def _call_unless_late(session: RemoteSession, call: Call[Any]) -> None:
    try:
        await session.call(call)
    except Refusal as refusal:
        if refusal.code != "not_accepting":  # That one means there is no such turn any more.
            raise


def _call_for(action: PageAction) -> Call[Any]:
    """Return the call to the host, for an action that needs nothing else."""
    match action.name:
        case "set":
            return setting_call(*map(action.get, ("kind", "value", "option", "model")))
        case "rename":
            return commands.SetTitle(action.get("title"))
        case "unqueue":
            return commands.QueueRemove(action.get("row"))
        case "send_row":
            return commands.Prompt("queue", from_row=action.get("row"))
        case "send_row_now":
            return commands.Prompt("send_now", from_row=action.get("row"))
        case "cancel_agent":
            return commands.CancelSubagent(action.get("agent"))
    raise unknown_action(action)


def _hold_of(item: ListItem | None, mirror: Mirror | None) -> Hold | None:
    """Why the session waits, by its row. It can be a moment behind a recovery that has begun."""
    if item is None or (item.state == "interrupted" and mirror and mirror.model.running):
        return None
    return Hold(item.state, item.detail) if item.state in ("limited", "interrupted") else None


def _activity(mirror: Mirror) -> str:
    """What the session is busy with, or `""` if it is not."""
    model = mirror.model
    if model.replaying or not mirror.ready:
        return "Loading…" if model.replaying else "Starting…"
    if not model.running:
        return ""
    check = running_check(model)
    doing = f"Checking: {check}" if check else "Compacting" if model.main.compacting else "Working"
    seconds = time.time() - instant(model.turn.at, time.time()) if model.turn.id else 0
    return f"{doing} · {elapsed(seconds)}" if seconds >= 1 else doing
