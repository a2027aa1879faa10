"""`ViewUpdater`: changes the view's own state when the session's mirror reports an update."""

from dataclasses import dataclass, field

from craze.client.display.models import model_options, option_label, value_label
from craze.client.mirror import Reconnecting, Reseeded, Update
from craze.system.terminal_text import row_text
from craze.tui.state.local_log import LocalLog
from craze.tui.state.session_view import SessionView, mode_kind
from craze.tui.state.viewport import Viewport
from protocol.control import events as ev
from protocol.control.launch import PERMISSIONS
from protocol.control.notifications import AsideChunk, EventArrived, Ready, Synchronized
from protocol.control.snapshot import Entry, Settings
from protocol.transcript import shell_context


@dataclass
class ViewUpdater:
    """Reacts to updates that the mirror has already applied to the session's model.

    It keeps the previous settings, so that it can note each change in the transcript.
    """

    view: SessionView
    _settings: Settings = field(default_factory=Settings)
    _permissions: str = ""
    _incarnation: str = ""

    def handle(self, update: Update, now: float) -> None:
        view = self.view
        match update:
            case EventArrived(event=ev.TextEvent() | ev.ThoughtEvent()):
                pass
            case EventArrived(event=event):
                self._event(event, now)
            case Reseeded():
                self._reseeded()
            case Ready():
                view.provider = update.session.provider.name
            case Reconnecting() | Synchronized():
                view.reconnecting = isinstance(update, Reconnecting)
            case AsideChunk() if view.aside and view.aside.asking == update.aside_id:
                view.aside.extend(update.text)
        if view.phase != "ready":
            self._advance()

    def _advance(self) -> None:
        """Move `view.phase` on while the session starts."""
        view, mirror = self.view, self.view.mirror
        if mirror is None or view.phase == "failed":
            return
        if mirror.start_error is not None:
            fail_start(view, mirror.start_error)
        elif mirror.model.replaying:
            view.phase = "restoring"
        elif mirror.ready:
            view.phase = "ready"

    def _reseeded(self) -> None:
        """Handle the mirror's replacing its model with a fresh snapshot."""
        view, model = self.view, self.view.model
        if view.mirror:
            view.provider = view.mirror.info.provider.name
        if self._incarnation not in ("", model.incarnation):  # A new host renumbers entries.
            view.log, view.main_viewport, view.answered = LocalLog(), Viewport(), set()
        self._incarnation, self._settings = model.incarnation, model.settings
        self._permissions = view.limits.permissions
        view.cancelling &= model.running
        for entry in model.main.entries:
            if entry.tool:
                view.paths.learn(entry.tool)

    def _event(self, event: ev.Event, now: float) -> None:
        view = self.view
        match event:
            case ev.ToolEvent():
                view.paths.learn(event.tool)
            case ev.TurnEvent():
                self._turn(event.turn)
            case ev.ForeignTurnEvent():
                view.cancelling, view.offers_plan, view.last_stop = False, False, "end_turn"
            case ev.TodosEvent() if view.model.todo_done:
                view.tasks_done_at = now
            case ev.AskEndEvent():
                view.answered.discard(event.ask.id)
                view.card_scroll = 0
            case ev.MetaEvent():
                if view.phase == "ready" and not event.replayed:
                    self._note_changes(self._settings, view.model.settings)
                self._settings, self._permissions = view.model.settings, view.limits.permissions

    def _turn(self, turn: ev.Turn) -> None:
        view = self.view
        view.cancelling, view.confirming = False, None
        view.first_prompt = view.first_prompt or row_text(shell_context.strip(turn.text))
        view.error, view.last_stop = turn.err, turn.stop_reason
        is_planning = mode_kind(view.model.settings.mode or "") == "plan"
        view.offers_plan = is_planning and turn.stop_reason == "end_turn" and self._has_a_plan()

    def _has_a_plan(self) -> bool:
        """Return whether the last turn ended with a reply or a plan that was not rejected."""
        for entry in reversed(self.view.model.main.entries):
            if entry.kind == "user" or _is_a_rejected_plan(entry):
                break
            if entry.kind in ("assistant", "plan"):
                return True
        return False

    def _note_changes(self, old: Settings, new: Settings) -> None:
        view = self.view
        if new.permissions and (now := new.permissions.permissions) != self._permissions:
            view.note(f"permissions → {now} · {PERMISSIONS[now]}")
        if old.mode and new.mode and new.mode != old.mode:
            about = next((mode.description for mode in view.modes if mode.id == new.mode), "")
            view.note(f"mode → {new.mode}" + (f" · {about}" if about else ""))
            view.offers_plan = False
        if old.model and new.model and new.model != old.model:
            view.note(f"model → {view.model_name}")
            return
        before = {option.id: option.current for option in old.config.options} if old.config else {}
        for option in model_options(view.config):
            if before.get(option.id, option.current) != option.current:
                view.note(f"{option_label(view.config, option)} → {value_label(option.current)}")


def fail_start(view: SessionView, why: str) -> None:
    view.phase, view.error = "failed", why or "the session could not start"
    view.show_error(view.error)


def _is_a_rejected_plan(entry: Entry) -> bool:
    return entry.kind == "note" and entry.text.startswith("plan ") and " → rejected" in entry.text
