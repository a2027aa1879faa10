"""What one terminal knows of one session: its mirror, and what the user is in the middle of."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from craze.client.mirror import Mirror
from craze.client.session_limits import limits_of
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
TasksShown: TypeAlias = Literal["compact", "expanded", "hidden"]
_TOAST_SECONDS = 2


@frozen
class RowEdit:
    """A queued message in the composer, and the draft that it displaced."""

    row: Row
    displaced: Draft


@dataclass(kw_only=True)
class SessionView:
    # Known before the host answers.
    workspace: str
    provider: str = ""
    opened_at: float = 0.0
    has_list: bool = False
    may_start_others: bool = False
    is_detached: bool = False

    # The session.
    mirror: Mirror | None = None
    phase: Phase = "starting"
    reconnecting: bool = False
    error: str = ""
    """Why the last turn or the start failed, until the next send."""
    last_stop: str = ""
    branch: str = ""
    first_prompt: str = ""
    others_need_you: int = 0
    list_was_opened: bool = False

    # The transcript, or what stands in its place.
    log: LocalLog = field(default_factory=LocalLog)
    folds: Folds = field(default_factory=Folds)
    paths: PathNames = field(default_factory=PathNames)
    main_viewport: Viewport = field(default_factory=Viewport)
    viewed_agent: str = ""
    """The sub-agent that is being viewed."""
    agent_viewport: Viewport = field(default_factory=Viewport)
    aside: Aside | None = None
    search: TranscriptSearch | None = None

    # The composer.
    draft: Draft = field(default_factory=Draft)
    popup: PopupCursor = field(default_factory=PopupCursor)
    files: FileIndex | None = None
    listing_files: bool = False
    editing: RowEdit | None = None
    held: list[Draft] = field(default_factory=list)
    """Sent before the session was ready."""
    attaching: int = 0
    offers_plan: bool = False
    confirming: ClickTarget | None = None
    """What would be sent, at the cost of the running turn: the draft or a queue row."""

    # The bands.
    focus: ClickTarget | None = None
    hovered_row: str = ""
    tasks: TasksShown = "compact"
    tasks_done_at: float = 0.0
    card_state: CardState | None = None
    card_scroll: int = 0
    card_page: int = 1
    answered: set[str] = field(default_factory=set)
    """Asks whose answer is on its way."""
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
        return self.mirror.info.capabilities if self.mirror else Capabilities()

    @property
    def config(self) -> ConfigSection:
        return self.model.settings.config or ConfigSection()

    @property
    def modes(self) -> tuple[Mode, ...]:
        if changed := self.model.settings.permissions:
            return changed.modes
        return self.mirror.info.catalogs.modes if self.mirror else ()

    @property
    def limits(self) -> LaunchSpec:
        if self.mirror is None:
            return LaunchSpec()
        return limits_of(self.mirror.info, settings=self.model.settings)

    @property
    def models(self) -> tuple[Model, ...]:
        if self.mirror is None:
            return ()
        told, later = self.mirror.info.catalogs, self.model.settings.catalog
        return later.models if later and later.revision >= told.revision else told.models

    @property
    def model_name(self) -> str:
        current = self.model.settings.model or ""
        return next((model.name for model in self.models if model.id == current), "") or current

    @property
    def title(self) -> str:
        return self.model.settings.title or ""

    @property
    def listed_title(self) -> str:
        """Its name in the list, where the first prompt stands in for a missing title."""
        return self.title or self.first_prompt

    @property
    def card(self) -> OpenAsk | None:
        """The oldest ask that waits for a person."""
        waiting = (ask for ask in self.model.asks.values() if ask.id not in self.answered)
        return next((ask for ask in waiting if not getattr(ask.body.ask, "auto", False)), None)

    @property
    def viewport(self) -> Viewport:
        """The one on screen."""
        if self.aside:
            return self.aside.viewport
        return self.agent_viewport if self.viewed_agent else self.main_viewport

    @property
    def in_shell_mode(self) -> bool:
        return self.draft.text.startswith("!") and not (self.editing or self.aside)

    def note(self, text: str) -> None:
        self.log.add(Entry("", "note", text), self.model)

    def show_error(self, text: str) -> None:
        self.log.add(Entry("", "error", text), self.model)

    def flash(self, text: str, now: float) -> None:
        self.toast, self.toast_until = text, now + _TOAST_SECONDS


def mode_kind(mode_id: str) -> Literal["implement", "plan", "read-only"]:
    if mode_id in ("plan", "architect"):
        return "plan"
    return "read-only" if mode_id in ("ask", "read-only") else "implement"
