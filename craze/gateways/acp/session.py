"""The actor of one session that an editor has open.

It attaches to the session's host like any client, and passes each event on as it arrives. The
editor's requests are carried out in order, so a prompt never overtakes a change of mode. A cancel
does not wait in that line. When the host ends, the actor stays, and the next request loads the
session again.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeAlias, assert_never

import trio

from actors import move_on_when, open_tasks
from craze.client import mirror
from craze.client.display.settings import setting_call, setting_rows
from craze.client.permission_limits import limits_of
from craze.client.session import RemoteSession, SessionOver, open_session
from craze.errors import Failure, UsageError
from craze.fleet.any_machine import locator_for, mark_read_on
from craze.gateways.acp.asks import AskRelay
from craze.gateways.acp.hosts import EditorHosts, ReachedHost
from craze.gateways.acp.link import EditorLink, refuse
from craze.gateways.acp.prompts import OpenPrompt, OpenPrompts, prompt_call
from craze.gateways.acp.updates import RECOVER, UpdateWriter, offered_settings, option_id
from craze.system.ids import short_id
from craze.system.terminal_text import row_text
from protocol.acp.editor import OfferedSettings, SessionOpening
from protocol.control import commands
from protocol.control import events as ev
from protocol.control.notifications import EventArrived
from protocol.control.queries import ListSessions
from protocol.control.rights import rights_of
from protocol.control.session_info import Hold
from protocol.errors import ExpectedError
from protocol.frozen import frozen
from protocol.jsonrpc import RequestId

_WAITING_REQUESTS = 32


@frozen
class ShowSession:
    """`session/new`, or with a session id `session/load`."""

    request_id: RequestId
    opening: SessionOpening


@frozen
class SettingRequest:
    request_id: RequestId
    option_id: str
    value: str
    wants_options: bool
    """`session/set_config_option` gets all options in its reply, and `session/set_mode` none."""


EditorRequest: TypeAlias = ShowSession | SettingRequest | OpenPrompt


class EditorSession:
    def __init__(self, editor: EditorLink, hosts: EditorHosts, opening: SessionOpening) -> None:
        self._editor, self._hosts = editor, hosts
        self._opening = replace(opening, session_id=editor.session_id)
        # When it is full, a request is refused.
        self._to_mailbox, self._mailbox = trio.open_memory_channel[EditorRequest](_WAITING_REQUESTS)
        self._prompts = OpenPrompts(editor)
        self._attachment: _Attachment | None = None

    def submit(self, request: EditorRequest) -> None:
        try:
            self._to_mailbox.send_nowait(request)
        except trio.WouldBlock:
            raise Failure(f"{_WAITING_REQUESTS} requests are waiting for this session") from None
        if isinstance(request, OpenPrompt):
            self._prompts.all.append(request)

    def cancel(self) -> None:
        """Cancel the editor's own prompts. If it has none, cancel the turn that it is watching."""
        for prompt in self._prompts.all:
            prompt.is_cancelled = True
        if self._attachment:
            self._attachment.cancel()

    async def run(self, host: ReachedHost | None = None) -> None:
        """Serve requests until cancelled. `host` is that of a session which has just started."""
        async for request in self._mailbox:
            try:
                reached, host = host or await self._hosts.load(self._opening), None
                await self._follow(reached, request)
            except ExpectedError as error:
                self._refuse(request, error)

    async def _follow(self, host: ReachedHost, first: EditorRequest) -> None:
        """Serve requests, from `first` on, until the host has gone. Raises if it is of no use."""
        async with open_session(host.address.dialer, "acp") as remote, open_tasks() as tasks:
            await remote.attach()
            if remote.mirror.start_error is not None:
                raise Failure(remote.mirror.start_error)
            self._check_limits(remote)
            attachment = _Attachment(
                self._editor, self._hosts, remote, tasks, self._prompts, host.notes
            )
            if not isinstance(first, ShowSession):
                self._editor.say("the session has been loaded again")
                attachment.begin()
            self._attachment = attachment
            request: EditorRequest | None = first
            while request:
                try:
                    await self._carry_out(attachment, request)
                except ExpectedError as error:
                    self._refuse(request, error)
                request = None
                async with move_on_when(remote.over):
                    request = await self._mailbox.receive()
            self._attachment = None
            why = str(SessionOver(await remote.over()))
            self._editor.say(f"{why}; the next prompt loads it again")
            self._prompts.give_up(why)

    def _check_limits(self, remote: RemoteSession) -> None:
        held = limits_of(remote.mirror.info, settings=remote.mirror.model.settings)
        if lacking := rights_of(held).exceeded(self._hosts.limits):
            raise Failure(
                f"that session is running without {' and '.join(lacking)}, which the flags of "
                "craze acp ask for"
            )

    async def _carry_out(self, attachment: "_Attachment", request: EditorRequest) -> None:
        match request:
            case ShowSession():
                self._opening = replace(request.opening, session_id=self._editor.session_id)
                await attachment.show(request)
            case SettingRequest():
                await attachment.change(request)
            case OpenPrompt():
                await attachment.send(request, self._opening.cwd)
            case _:
                assert_never(request)

    def _refuse(self, request: EditorRequest, error: ExpectedError) -> None:
        if isinstance(request, OpenPrompt):
            self._prompts.finish(request, error)
        else:
            refuse(self._editor.peer, request.request_id, error)


class _Attachment:
    """The session for as long as one host serves it."""

    def __init__(
        self,
        editor: EditorLink,
        hosts: EditorHosts,
        remote: RemoteSession,
        tasks: trio.Nursery,
        prompts: OpenPrompts,
        notes: tuple[str, ...],
    ) -> None:
        self._notes = notes
        self._editor, self._hosts, self._remote = editor, hosts, remote
        self._tasks, self._prompts = tasks, prompts
        self._target = f"{short_id(remote.row.session_id)}{locator_for(hosts.machine).flags}"
        attach = f"craze attach {self._target}"
        self._asks = AskRelay(editor, remote, tasks, attach)
        self._updates = UpdateWriter(remote.row.workspace)

    def begin(self) -> None:
        """Send the session's present state, and from now on its events."""
        notes, self._notes = self._notes, ()
        for note in notes:
            self._editor.say(note)
        self._editor.send_all(self._updates.of_state(self._remote.mirror))
        self._asks.ask_again()
        self._remote.mirror.observer = self._on_update

    async def show(self, request: ShowSession) -> None:
        """Send the history and reply. No `await` follows its reading, so no event is missed."""
        hold = (await self._remote.call(ListSessions())).sessions[0].hold
        self._updates = UpdateWriter(self._remote.row.workspace)
        history = list(self._updates.of_history(self._remote.mirror.model))
        reply = partial(self._editor.peer.respond, request.request_id)
        if request.opening.session_id:
            self._editor.send_all(history)
            self._say_state(hold)
            reply(offered_settings(self._remote.mirror))
            self._tasks.start_soon(self._mark_read)
        else:  # An editor drops the updates of a session whose id it has not been told.
            reply(offered_settings(self._remote.mirror, self._editor.session_id))
            self._editor.send_all(history)
        self.begin()

    def _say_state(self, hold: Hold | None) -> None:
        if hold and hold.state == "interrupted":
            self._editor.say("the last turn was interrupted; send /recover to go on with it")
        elif hold:
            self._editor.say(f"the session is {hold.state}: {hold.reason}")

    async def change(self, request: SettingRequest) -> None:
        shown = self._remote.mirror
        row = next((r for r in setting_rows(shown) if option_id(r) == request.option_id), None)
        if row is None:
            raise UsageError(f"this session has no setting {row_text(request.option_id, 64)}")
        if request.value != row.current:
            if all(choice.value != request.value for choice in row.choices):
                raise UsageError(f"{request.option_id} cannot be {row_text(request.value, 64)}")
            model = shown.model.settings.model or ""
            await self._remote.call(setting_call(row.kind, request.value, row.option_id, model))
        options = OfferedSettings(offered_settings(shown).config_options)
        self._editor.peer.respond(request.request_id, options if request.wants_options else {})

    async def send(self, prompt: OpenPrompt, cwd: str) -> None:
        takes_images = self._remote.mirror.info.capabilities.prompt_images
        is_local = self._hosts.machine.is_local
        build = partial(prompt_call, is_local=is_local, takes_images=takes_images)
        call = await trio.to_thread.run_sync(build, prompt.blocks, cwd)
        if not prompt.is_cancelled:
            self._prompts.being_sent = prompt
            try:
                if call.text.strip() == f"/{RECOVER.name}":
                    prompt.can_queue = False  # The rows that come back are earlier prompts.
                    await self._remote.call(commands.Recover())
                else:
                    result = await self._remote.call(call)
                    if not prompt.is_with_session:  # Its events were lost with the connection.
                        prompt.turn_id = result.turn
                        prompt.row_id = result.queued.id if result.queued else ""
                        self._give_up_lost_prompts()
            finally:
                self._prompts.being_sent = None
        if not prompt.is_with_session:
            self._prompts.finish(prompt, "cancelled" if prompt.is_cancelled else "end_turn")
        elif prompt.is_cancelled:
            self._tasks.start_soon(self._withdraw, prompt)

    def cancel(self) -> None:
        if not self._prompts.all:
            self._tasks.start_soon(self._cancel_turn, self._remote.mirror.model.turn.id)
        for prompt in self._prompts.all:
            self._tasks.start_soon(self._withdraw, prompt)

    async def _withdraw(self, prompt: OpenPrompt) -> None:
        if prompt.row_id and not prompt.turn_id:
            with suppress(ExpectedError):  # If it has begun meanwhile, its turn is known by now.
                await self._remote.call(commands.QueueRemove(prompt.row_id))
        if prompt.turn_id:
            await self._cancel_turn(prompt.turn_id)

    async def _cancel_turn(self, turn_id: str) -> None:
        with suppress(ExpectedError):  # The turn is over, or its host is.
            await self._remote.call(commands.Cancel(turn_id))

    async def _mark_read(self) -> None:
        await mark_read_on(self._hosts.machine, self._remote.row.session_id)

    def _on_update(self, update: mirror.Update) -> None:
        match update:
            case EventArrived(event=event):
                self._on_event(event)
            case mirror.Reseeded():
                self._editor.say("some output was missed; load the session again to see it")
                self._editor.send_all(self._updates.of_state(self._remote.mirror))
                self._asks.catch_up()
                self._give_up_lost_prompts()

    def _give_up_lost_prompts(self) -> None:
        why = f"lost track of this prompt; craze result {self._target} says how it ended"
        self._prompts.give_up(why, unless_in=self._remote.mirror.model)

    def _on_event(self, event: ev.Event) -> None:
        is_own = event.cause.partition("/")[0] == self._remote.welcome.client_id
        match event:
            case ev.PermissionEvent() | ev.QuestionEvent() | ev.PlanEvent():
                self._asks.catch_up()
            case ev.AskEndEvent(end):
                self._asks.on_end(end, is_own=is_own)
            case _ if event.agent or event.replayed:
                return  # A sub-agent shows as the tool call that runs it.
            case ev.MetaEvent() | ev.TodosEvent():
                self._editor.send_all(self._updates.of_state(self._remote.mirror))
            case ev.TurnEvent(turn) if turn.phase == "ended":
                self._tasks.start_soon(self._mark_read)
        self._editor.send_all(self._updates.of_event(event))
        self._prompts.on_event(event, is_own=is_own)
