"""The screen before the first session, with the provider picker and the picker of `--resume`."""

from collections.abc import Callable, Sequence
from functools import partial

import trio

from actors import open_tasks
from craze.client.machines.remote_sessions import RemoteLauncher
from craze.client.prompting import remember_prompt
from craze.client.tui_launcher import Launcher
from craze.errors import Failure
from craze.store.index_rules import IndexRow
from craze.store.registry import HostEntry
from craze.system.terminal_text import cut_cells, row_text
from craze.system.units import age
from craze.tui.attached_session import SessionTarget, shares_files
from craze.tui.dialogs.connect import connect
from craze.tui.dialogs.picker import Picker
from craze.tui.events import Input, Key
from craze.tui.frame import Frame, RenderContext
from craze.tui.key_table import TABLE
from craze.tui.keymap import Keymap
from craze.tui.options import FirstScreen, PickProvider, PickSaved
from craze.tui.session_switcher import SessionSwitcher
from craze.tui.state.draft import Draft
from craze.tui.state.popups import MenuItem
from craze.tui.text.spans import DIM, HEADING, PLAIN, Line, clip
from craze.tui.text.wrap import wrap_text
from protocol.errors import ExpectedError

_KEPT_EVENTS = 4096
_EXIT_ACTIONS = tuple(row.action for row in TABLE["anywhere"])


class StartScreen:
    """The blank screen behind the pickers. It keeps what is typed, to replay in the session."""

    least_rows = 12

    def __init__(self, keys: Keymap, leave: Callable[[], None]) -> None:
        self._keys, self._leave = keys, leave
        self.typed_ahead: list[Input] = []
        self.note = ""

    def render(self, context: RenderContext) -> Frame:
        hint = self.note or f"{self._keys.label('quit')} quits"
        frame = Frame([()] * (context.height - 1))
        frame.lines.append(clip((HEADING("✦ craze"), PLAIN("  "), DIM(hint)), context.width))
        return frame

    def handle(self, event: Input) -> None:
        if isinstance(event, Key) and any(
            self._keys.means(event, action) for action in _EXIT_ACTIONS
        ):
            self._leave_or_clear(event)
        elif len(self.typed_ahead) < _KEPT_EVENTS:
            self.typed_ahead.append(event)

    def _leave_or_clear(self, key: Key) -> None:
        """Handle an exit key as the composer would: with text typed, Ctrl+C only clears it."""
        draft = Draft()
        for event in self.typed_ahead:
            draft.handle(Key("space") if event == Key("enter") else event, self._keys)
        if self._keys.means(key, "quit") and draft.text.strip():
            return
        self.typed_ahead.clear()
        if draft.text.strip():
            remember_prompt(draft.text.strip())
        if not (draft.text.strip() and self._keys.means(key, "interrupt")):
            self._leave()


async def open_first(switcher: SessionSwitcher, first_screen: FirstScreen) -> None:
    """Open the first session. Afterwards `switcher.current` is set, unless the user quit."""
    launcher = switcher.launcher
    with trio.CancelScope() as waiting:
        start_screen = StartScreen(switcher.screens.keys, waiting.cancel)
        switcher.screens.show(start_screen)
        if isinstance(first_screen, PickSaved):
            await _resume(switcher, start_screen)
        elif not isinstance(first_screen, PickProvider):
            await switcher.switch_to(_named(launcher))
        elif provider := await _pick_provider(switcher, start_screen):
            await switcher.switch_to(
                SessionTarget(partial(launcher.start, provider), launcher.workspace, provider)
            )
    if switcher.current:
        for event in start_screen.typed_ahead:
            switcher.current.screen.handle(event)


def _named(launcher: Launcher) -> SessionTarget:
    """Return the target for the session that the command line named."""
    named = launcher.named
    if isinstance(launcher, RemoteLauncher) and isinstance(named, HostEntry):
        there = launcher.machine.name
        return SessionTarget(launcher.first, named.workspace, named.provider, machine=there)
    if isinstance(named, HostEntry):
        is_ours = shares_files(named)
        return SessionTarget(launcher.first, named.workspace, named.provider, shares_files=is_ours)
    if named:
        return SessionTarget(launcher.first, named.cwd, named.provider, "restoring")
    return SessionTarget(launcher.first, launcher.workspace, launcher.spec.provider)


async def _pick_provider(switcher: SessionSwitcher, start_screen: StartScreen) -> str | None:
    """Return the chosen provider's id. One that needs setup opens `/connect` first."""
    screens = switcher.screens
    picker = ProviderPicker(screens.keys, switcher.launcher)
    while (choice := await screens.ask(picker)) and picker.needs_setup(choice):
        message, error = "", ""
        try:
            if outcome := await connect(screens):
                usable = f"connected {outcome.provider.id}: it can be picked now"
                message = usable if outcome.is_usable else " ".join(outcome.notes)
        except Failure as failure:
            error = f"/connect: {failure}"
        picker = ProviderPicker(screens.keys, switcher.launcher, choice.id, message)
        picker.error = error
        start_screen.typed_ahead.clear()
    return choice.id if choice else None


async def _resume(switcher: SessionSwitcher, start_screen: StartScreen) -> None:
    """Open a saved session. If that fails, show the picker again with the error."""
    screens, launcher = switcher.screens, switcher.launcher
    picker = ResumePicker(screens.keys, launcher.saved_rows, screens.now())

    async def add_importable() -> None:
        if launcher.find_importable and (found := await launcher.find_importable()):
            launcher.saved_rows = [*launcher.saved_rows, *found]
            picker.choices = [
                *picker.choices,
                *(_saved_session_item(r, screens.now()) for r in found),
            ]
            screens.invalidate()

    async with open_tasks() as tasks:
        tasks.start_soon(add_importable)
        while choice := await screens.ask(picker):
            row = next(row for row in launcher.saved_rows if row.id == choice.id)
            start_screen.note = f"opening {row_text(row.title)}…"
            try:
                load = partial(launcher.load, row)
                target = SessionTarget(load, row.cwd, row.provider, "restoring")
                await switcher.switch_to(target, only_if_connected=True)
                return
            except ExpectedError as refusal:
                picker = ResumePicker(screens.keys, launcher.saved_rows, screens.now(), row.id)
                picker.error, start_screen.note = str(refusal), ""
                start_screen.typed_ahead.clear()


class ResumePicker(Picker):
    """Picks a saved session."""

    width = 72

    def __init__(self, keys: Keymap, rows: Sequence[IndexRow], now: float, start: str = "") -> None:
        super().__init__(keys, "resume", [_saved_session_item(row, now) for row in rows], start)

    def actions(self) -> dict[str, Callable[[], object]]:
        return {**super().actions(), "menu_close": self.close}

    def click_outside(self) -> None:
        """Ignore the click, since closing this picker quits craze."""

    def footer(self) -> str:
        return f"{self.keys.label('menu_accept')} resume · {self.keys.label('menu_close')} quit"


def _saved_session_item(row: IndexRow, now: float) -> MenuItem:
    title = cut_cells(row_text(row.title) or "(untitled)", 40)
    label = f"{title} · {row.provider} · {age(now - row.updated)}"
    if row.saved_launch.imported and not row.craze_id:
        return MenuItem(row.id, label, tag="import")
    is_delegated = row.unattended is not None
    return MenuItem(row.id, label, tag="sub-agent" if is_delegated else "", dim=is_delegated)


class ProviderPicker(Picker):
    """Picks a provider that can start, or one that `/connect` can set up."""

    width = 64

    def __init__(
        self, keys: Keymap, launcher: Launcher, start: str = "", message: str = ""
    ) -> None:
        self._launcher, self._message = launcher, message
        self._states = {each.id: each for each in launcher.provider_choices()}
        start = start or launcher.ready_provider()
        super().__init__(keys, "provider", [self._choice(name) for name in self._states], start)

    def needs_setup(self, choice: MenuItem) -> bool:
        return self._states[choice.id].state == "needs_setup"

    def accept(self, choice: MenuItem) -> None:
        state = self._states[choice.id]
        try:
            self._launcher.check_provider(choice.id)
        except Failure as refusal:
            self.error = str(refusal)
            return
        if state.state == "unavailable":
            self.error = f"can't start {choice.id}: {state.reason}"
        else:
            self.close(choice)

    def click_outside(self) -> None:
        """Start the default provider. Esc does the same."""
        default = self._launcher.spec.provider
        self.index = next(
            (n for n, each in enumerate(self.choices) if each.id == default), self.index
        )
        self.accept(self.choices[self.index])

    def footer(self) -> str:
        return f"{self.keys.label('menu_accept')} start · {self.keys.label('menu_close')} default"

    def below(self, width: int) -> list[Line]:
        state = self._states[self.choices[self.index].id]
        note = self._message or state.note
        lines = super().below(width) or wrap_text(state.reason or note, DIM, width)
        lines += wrap_text(state.fix, PLAIN, width) if state.fix else []
        return lines + [()] * (3 - len(lines))

    def _choice(self, name: str) -> MenuItem:
        each = self._states[name]
        is_default = name == self._launcher.spec.provider
        ready_tag = "default" if is_default else ""
        tag = ready_tag if each.state == "ready" else each.state.replace("_", " ")
        detail = each.label.removeprefix(f"{name} ") if each.label.lower() != name else " "
        return MenuItem(name, name, detail, tag, dim=each.state != "ready")
