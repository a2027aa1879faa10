"""`SessionView`: all that the session screen shows, from the host's state to the user's draft."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from craze.client.display.models import model_name_of, models_of, modes_of
from craze.client.mirror import Mirror
from craze.client.permission_limits import limits_of
from craze.tui.state.aside import Aside
from craze.tui.state.card import CardState
from craze.tui.state.draft import Draft
from craze.tui.state.local_log import Folds, LocalLog, PathNames
from craze.tui.state.mentions import FileIndex
from craze.tui.state.popups import PopupCursor
from craze.tui.state.search import TranscriptSearch
from craze.tui.state.viewport import Viewport
from craze.tui.text.spans import ClickTarget
from protocol.control.events import Row
from protocol.control.launch import LaunchSpec
from protocol.control.session_info import Capabilities
from protocol.control.settings import ConfigSection, Mode, Model, UnsentRow
from protocol.control.snapshot import Entry, OpenAsk
from protocol.frozen import frozen
from protocol.transcript.model import SessionModel

Phase: TypeAlias = Literal["unstarted", "starting", "restoring", "ready", "failed"]
"""How far the session's start has got. An `unstarted` one starts with its first prompt."""
TasksShown: TypeAlias = Literal["compact", "expanded", "hidden"]
_TOAST_SECONDS = 2


@frozen
class RowEdit:
    """A queued prompt that is being edited in the composer, and the draft that it displaced."""

    row: Row
    displaced: Draft


@dataclass(kw_only=True)
class SessionView:
    """The state of one session on screen. Handlers and `ViewUpdater` change it."""

    # Known before the host answers.
    workspace: str
    provider: str = ""
    opened_at: float = 0.0
    has_list: bool = False
    is_local: bool = True
    """Whether the session is this machine's."""
    may_start_others: bool = False
    is_detached: bool = False
    """Whether the session keeps running when this TUI quits."""

    # The session.
    mirror: Mirror | None = None
    phase: Phase = "starting"
    reconnecting: bool = False
    error: str = ""
    """Why the last turn or the start failed, until the next send."""
    last_stop: str = ""
    """The stop reason of the last turn."""
    branch: str = ""
    first_prompt: str = ""
    others_need_you: int = 0
    """How many other sessions are waiting for the user."""
    list_was_opened: bool = False

    # The transcript, or what stands in its place.
    log: LocalLog = field(default_factory=LocalLog)
    folds: Folds = field(default_factory=Folds)
    paths: PathNames = field(default_factory=PathNames)
    main_viewport: Viewport = field(default_factory=Viewport)
    viewed_agent: str = ""
    """The id of the sub-agent whose transcript is shown, or `""`."""
    agent_viewport: Viewport = field(default_factory=Viewport)
    aside: Aside | None = None
    search: TranscriptSearch | None = None

    # The composer.
    draft: Draft = field(default_factory=Draft)
    questioned: str = ""
    """The last unknown command that was held back. Sent again unchanged, it goes through."""
    popup: PopupCursor = field(default_factory=PopupCursor)
    files: FileIndex | None = None
    listing_files: bool = False
    editing: RowEdit | None = None
    held: list[Draft] = field(default_factory=list)
    """Prompts that were sent before the session was ready, and wait for it."""
    attaching: int = 0
    """How many pastes of images are still being processed."""
    offers_plan: bool = False
    """Whether to offer "Implement this plan"."""
    confirming: ClickTarget | None = None
    """What will be sent if the user agrees to cancel the turn: the draft or a queued prompt."""

    # The panels, the card and the status rows.
    focus: ClickTarget | None = None
    """The panel row that has the keyboard, or None if the composer has it."""
    hovered_row: str = ""
    tasks: TasksShown = "compact"
    tasks_done_at: float = 0.0
    card_state: CardState | None = None
    card_scroll: int = 0
    card_page: int = 1
    answered: set[str] = field(default_factory=set)
    """The ids of asks whose answer has been sent and not yet confirmed."""
    cancelling: bool = False
    toast: str = ""
    toast_until: float = 0.0
    _blank: SessionModel = field(default_factory=SessionModel)

    @property
    def model(self) -> SessionModel:
        return self.mirror.model if self.mirror else self._blank

    @property
    def unsent(self) -> tuple[UnsentRow, ...]:
        return self.model.settings.unsent.rows if self.model.settings.unsent else ()

    @property
    def can(self) -> Capabilities:
        """The session's capabilities."""
        return self.mirror.info.capabilities if self.mirror else Capabilities()

    @property
    def config(self) -> ConfigSection:
        return self.model.settings.config or ConfigSection()

    @property
    def modes(self) -> tuple[Mode, ...]:
        return modes_of(self.mirror) if self.mirror else ()

    @property
    def limits(self) -> LaunchSpec:
        """The session's current permissions and sandbox."""
        if self.mirror is None:
            return LaunchSpec()
        return limits_of(self.mirror.info, settings=self.model.settings)

    @property
    def models(self) -> tuple[Model, ...]:
        return models_of(self.mirror) if self.mirror else ()

    @property
    def model_name(self) -> str:
        return model_name_of(self.mirror) if self.mirror else ""

    @property
    def title(self) -> str:
        return self.model.settings.title or ""

    @property
    def listed_title(self) -> str:
        """The session's name in the list: its title, or else its first prompt."""
        return self.title or self.first_prompt

    @property
    def card(self) -> OpenAsk | None:
        """The oldest ask that waits for a person."""
        waiting = (ask for ask in self.model.asks.values() if ask.id not in self.answered)
        return next((ask for ask in waiting if not ask.body.ask.auto), None)

    @property
    def viewport(self) -> Viewport:
        """The viewport of whichever transcript is on screen."""
        if self.aside:
            return self.aside.viewport
        return self.agent_viewport if self.viewed_agent else self.main_viewport

    @property
    def in_shell_mode(self) -> bool:
        return self.draft.text.startswith("!") and not (self.editing or self.aside)

    def note(self, text: str) -> None:
        """Add a line to this terminal's transcript."""
        self.log.add(Entry("", "note", text), self.model)

    def show_error(self, text: str) -> None:
        """Add an error to this terminal's transcript."""
        self.log.add(Entry("", "error", text), self.model)

    def flash(self, text: str, now: float) -> None:
        self.toast, self.toast_until = text, now + _TOAST_SECONDS


def mode_kind(mode_id: str) -> Literal["implement", "plan", "read-only"]:
    if mode_id in ("plan", "architect"):
        return "plan"
    return "read-only" if mode_id in ("ask", "read-only") else "implement"
