"""Before there is a session: the pickers that `craze` and `craze --resume` open with."""

from collections.abc import Callable
from functools import partial

import trio

from craze.client.launcher import Launcher
from craze.errors import Failure
from craze.store.history import add_to_history
from craze.store.registry import HostEntry
from craze.system.terminal_text import row_text
from craze.tui.dialogs.provider import ProviderPicker
from craze.tui.dialogs.resume import ResumePicker
from craze.tui.events import Input, Key
from craze.tui.frames import Frame, RenderContext
from craze.tui.key_table import TABLE
from craze.tui.keymap import Keymap
from craze.tui.open_session import SessionTarget, shares_files
from craze.tui.options import Opening, PickProvider, PickSaved
from craze.tui.session_switcher import SessionSwitcher
from craze.tui.state.draft import Draft
from craze.tui.text.spans import DIM, HEADING, PLAIN, clip
from protocol.errors import ExpectedError

_KEPT_EVENTS = 4096
_LEAVING = tuple(row.action for row in TABLE["anywhere"])


class StartScreen:
    """The scene behind the pickers. It keeps what is typed ahead for the session."""

    least_rows = 12

    def __init__(self, keys: Keymap, leave: Callable[[], None]) -> None:
        self._keys, self._leave = keys, leave
        self.typed_ahead: list[Input] = []
        self.remark = ""

    def paint(self, paint: RenderContext) -> Frame:
        hint = self.remark or f"{self._keys.label('quit')} quits"
        frame = Frame([()] * (paint.height - 1))
        frame.lines.append(clip((HEADING("✦ craze"), PLAIN("  "), DIM(hint)), paint.width))
        return frame

    def take(self, event: Input) -> None:
        if isinstance(event, Key) and any(self._keys.means(event, action) for action in _LEAVING):
            self._leave_or_clear(event)
        elif len(self.typed_ahead) < _KEPT_EVENTS:
            self.typed_ahead.append(event)

    def _leave_or_clear(self, key: Key) -> None:
        draft = Draft()
        for event in self.typed_ahead:
            draft.take(Key("space") if event == Key("enter") else event, self._keys)
        if self._keys.means(key, "quit") and draft.text.strip():
            return
        self.typed_ahead.clear()
        if draft.text.strip():
            add_to_history(draft.text.strip())
        if not (draft.text.strip() and self._keys.means(key, "interrupt")):
            self._leave()


async def open_first(visits: SessionSwitcher, opening: Opening) -> None:
    """Afterwards there is a current visit, unless the user quit instead."""
    launcher = visits.launcher
    with trio.CancelScope() as in_lobby:
        lobby = StartScreen(visits.stage.keys, in_lobby.cancel)
        visits.stage.show(lobby)
        if isinstance(opening, PickSaved):
            await _resume(visits, lobby)
        elif not isinstance(opening, PickProvider):
            await visits.go(_named(launcher))
        elif provider := await _pick_provider(visits, lobby):
            await visits.go(
                SessionTarget(partial(launcher.start, provider), launcher.workspace, provider)
            )
    if visits.current:
        for event in lobby.typed_ahead:
            visits.current.scene.take(event)


def _named(launcher: Launcher) -> SessionTarget:
    named = launcher.named
    if isinstance(named, HostEntry):
        is_ours = shares_files(named)
        return SessionTarget(launcher.first, named.workspace, named.provider, shares_files=is_ours)
    if named:
        return SessionTarget(launcher.first, named.cwd, named.provider, "restoring")
    return SessionTarget(launcher.first, launcher.workspace, launcher.spec.provider)


async def _pick_provider(visits: SessionSwitcher, lobby: StartScreen) -> str:
    """A provider that needs setting up opens `/connect`, and the picker comes back rechecked."""
    stage = visits.stage
    picker = ProviderPicker(stage.keys, visits.launcher)
    while (choice := await stage.ask(picker)) and picker.needs_setup(choice):
        from craze.tui.connect.flow import connect

        news, error = "", ""
        try:
            if outcome := await connect(stage):
                usable = f"connected {outcome.provider.id}: it can be picked now"
                news = usable if outcome.is_usable else " ".join(outcome.remarks)
        except Failure as failure:
            error = f"/connect: {failure}"
        picker = ProviderPicker(stage.keys, visits.launcher, choice.id, news)
        picker.error = error
        lobby.typed_ahead.clear()
    return choice.id if choice else ""


async def _resume(visits: SessionSwitcher, lobby: StartScreen) -> None:
    stage, launcher = visits.stage, visits.launcher
    picker = ResumePicker(stage.keys, launcher.saved_rows, stage.now())
    while choice := await stage.ask(picker):
        row = next(row for row in launcher.saved_rows if row.id == choice.id)
        lobby.remark = f"opening {row_text(row.title)}…"
        try:
            to = SessionTarget(partial(launcher.load, row), row.cwd, row.provider, "restoring")
            await visits.go(to, only_if_reached=True)
            return
        except ExpectedError as refusal:
            picker = ResumePicker(stage.keys, launcher.saved_rows, stage.now(), row.id)
            picker.error, lobby.remark = str(refusal), ""
            lobby.typed_ahead.clear()
