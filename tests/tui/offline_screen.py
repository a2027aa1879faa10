"""A session's screen with no host behind it: events go straight into its view."""

from dataclasses import replace

from craze.client.mirror import Mirror
from craze.tui.frame import RenderContext
from craze.tui.state.session_view import SessionView
from craze.tui.state.updates import ViewUpdater
from craze.tui.widgets.session_layout import session_frame
from protocol.control.events import MetaEvent, Turn, TurnEvent
from protocol.control.notifications import EventArrived
from protocol.control.session_info import Capabilities, Catalogs
from protocol.control.settings import Delta, Mode, Model
from protocol.times import format_time
from tests.support.scripted_host import INFO, NEW_YEAR

CATALOGS = Catalogs(
    (Model("ember", "Ember"),), (Mode("agent", "Agent"), Mode("plan", "Plan", "Think"))
)


class OfflineScreen:
    def __init__(self, **capabilities):
        self.now = NEW_YEAR
        info = replace(
            INFO,
            catalogs=CATALOGS,
            capabilities=Capabilities(**capabilities),
            started_at=format_time(NEW_YEAR),
        )
        self.view = SessionView(workspace="/work/shop", provider="native", mirror=Mirror(info))
        self._updater = ViewUpdater(self.view)
        self.feed(MetaEvent(Delta(model="ember", mode="agent")))
        self.view.phase = "ready"

    def feed(self, *events):
        for event in events:
            event, seq = (
                replace(event, at=event.at or format_time(self.now)),
                self.view.model.seq + 1,
            )
            self.view.model.fold(seq, event)
            self._updater.handle(EventArrived("", seq, event), self.now)
        return self

    def prompt(self, text="go"):
        return self.feed(TurnEvent(Turn("turn-1", "started", text)))

    def frame(self, width=100, height=30):
        self.render = RenderContext(width, height, self.now)
        return session_frame(self.view, self.render)

    def rows(self, width=100, height=30):
        return self.frame(width, height).text.split("\n")

    def text(self, width=100, height=30):
        return self.frame(width, height).text

    def transcript(self, width=100, height=60):
        self.frame(width, height)
        return "\n".join(self.rows(width, height)[: self.view.viewport.height]).rstrip()
